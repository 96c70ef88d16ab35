"""`DecoderConfig` reaches the stages that it configures."""

import pytest

from decoder import DecoderConfig, DecoderError, Recognizer
from decoder.recognition import pipeline


def test_config_sets_the_lattice_and_nbest_sizes(pin_path):
    def decode_pin(**options):
        return Recognizer(scorer="small", config=DecoderConfig(**options)).decode(pin_path)

    default = decode_pin()
    assert len(decode_pin(lattice_beam=1).lattice.source) < len(default.lattice.source)
    assert len(default.to_result().alternatives) > 1
    assert len(decode_pin(max_alternatives=1).to_result().alternatives) == 1
    assert len({id(hypothesis.path) for hypothesis in decode_pin(nbest_size=1).decision.hypotheses}) == 1


@pytest.mark.parametrize("value", [0, -1, float("nan")])
def test_values_must_be_positive(value):
    with pytest.raises(DecoderError, match=f"beam must be positive, got {value}"):
        DecoderConfig(beam=value)


def test_beam_grows_with_the_grammars_acoustic_scale(pin_path, monkeypatch):
    """At a fixed beam, the sharper scores of `code` pruned "bravo" in favour of "romeo"."""
    beams, run_beam_search = [], pipeline.run_beam_search

    def record_beam(*arguments, **options):
        beams.append(options["beam"])
        return run_beam_search(*arguments, **options)

    monkeypatch.setattr(pipeline, "run_beam_search", record_beam)
    for grammar in ("numbers", "code"):
        Recognizer(grammar=grammar, config=DecoderConfig(beam=10)).recognize(pin_path)
    assert beams == pytest.approx([10, 21])
