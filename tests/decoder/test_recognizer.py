"""The shipped model through the Python API."""

import json
import subprocess
import sys
from dataclasses import FrozenInstanceError

import numpy as np
import pytest
import soxr

from corpora import SAMPLE_RATE, Audio, read_audio
from decoder import Aligner, DecoderError, Recognizer, Result, demo
from lexicon import LexiconChangeset, LexiconError, Rule, Variant
from lexicon.text import is_numeric_literal
from tests.recordings import build_call, load_clip


@pytest.fixture(scope="module")
def recognizer():
    return Recognizer()


def test_demo_digits_are_correct():
    assert [result.digits for _, result in demo()] == ["0742", "12305", "9144682", "", "-3.25"]


def test_a_result_has_numbers_words_and_times(recognizer, pin_path):
    result = recognizer.recognize(pin_path)
    assert (result.accepted, result.text) == (True, "oh seven forty two")
    assert (result.status, result.reason, result.answer, result.mode) == ("match", None, "0742", "voice")
    assert Result.from_json(json.loads(json.dumps(result.to_json()))) == result
    assert [(number.digits, number.value) for number in result.numbers] == [("0742", 742)]
    times = [time for word in result.words for time in (word.start, word.end)]
    assert times == sorted(times)
    assert (result.numbers[0].start, result.numbers[0].end) == (times[0], times[-1])
    assert times[-1] <= read_audio(pin_path).duration + 0.01
    assert result.confidence + sum(other.confidence for other in result.alternatives) <= 1.001


def test_out_of_grammar_speech_is_rejected_without_a_candidate(recognizer, pin_path):
    rejected = recognizer.recognize(pin_path.with_name("greeting.opus"))
    forced = Recognizer(reject=False).recognize(pin_path.with_name("greeting.opus"))
    assert (rejected.accepted, rejected.text, rejected.digits) == (False, "", "")
    assert rejected.numbers == rejected.words == ()
    assert (rejected.status, rejected.reason, rejected.answer) == ("no-match", "other-speech", None)
    assert (rejected.alternatives, forced.answer, forced.reason) == ((), None, "other-speech")


@pytest.mark.parametrize(
    "samples", [[], np.zeros(1), np.zeros(16000), np.full(16000, 0.3)], ids=["none", "one", "zeros", "offset"]
)
@pytest.mark.parametrize("rate", [8000, 16000])
def test_silence_gives_no_number_with_rejection_disabled(samples, rate):
    result = Recognizer(reject=False).recognize(Audio.from_samples(samples, rate))
    assert (result.accepted, result.digits, result.error) == (False, "", None)
    assert (result.status, result.reason) == ("no-input", None)


@pytest.mark.parametrize(
    "change",
    [
        lambda samples: Audio.from_samples(soxr.resample(samples, SAMPLE_RATE, 8000), 8000),
        lambda samples: Audio.from_samples(samples * 1e-4, SAMPLE_RATE),
        lambda samples: Audio.from_samples(np.column_stack([0 * samples, samples]) + 0.2, SAMPLE_RATE),
        lambda samples: Audio.from_samples(np.clip(samples * 5, -1, 1), SAMPLE_RATE),
        lambda samples: Audio.from_samples(np.pad(samples, 20 * SAMPLE_RATE), SAMPLE_RATE),
    ],
    ids=["8 kHz", "quiet", "dead channel and offset", "clipped", "long silence"],
)
def test_common_distortions_do_not_change_the_result(recognizer, pin_path, change):
    assert recognizer.recognize(change(read_audio(pin_path).samples)).digits == "0742"


def test_thirty_words_with_pauses_make_separate_numbers(recognizer, pin_path):
    samples = np.tile(np.pad(read_audio(pin_path.with_name("amount.opus")).samples, (0, 3 * SAMPLE_RATE // 2)), 5)
    result = recognizer.recognize(Audio(samples))
    assert [number.digits for number in result.numbers] == ["12305"] * 5
    assert np.diff([number.start for number in result.numbers]) == pytest.approx(
        len(samples) / 5 / SAMPLE_RATE, abs=0.1
    )


@pytest.mark.parametrize("grammar", ["digits", "cardinal", "numbers"])
@pytest.mark.parametrize("rule", Rule)
def test_every_result_is_in_its_grammar(pin_path, grammar, rule):
    recognizer = Recognizer(grammar=grammar, rule=rule, reject=False)
    noise = Audio.from_samples(np.random.default_rng(0).normal(size=SAMPLE_RATE), SAMPLE_RATE)
    for result in recognizer.recognize_all([*pin_path.parent.glob("*.opus"), noise]):
        assert result.accepted or not result.path.endswith("pin.opus")
        for candidate in (result, *result.alternatives) if result.accepted else result.alternatives:
            assert set(candidate.text.split()) <= recognizer.build_context().grammar.words
            assert is_numeric_literal(candidate.digits)


def test_threads_give_the_same_results(recognizer, pin_path):
    paths = sorted(pin_path.parent.glob("*.opus")) * 3
    assert list(recognizer.recognize_all(paths, jobs=3)) == [recognizer.recognize(path) for path in paths]


def test_recognition_imports_no_compiler_and_no_training_code(pin_path):
    program = f"""
import sys
sys.modules.update(pynini=None, torch=None, sqlalchemy=None, networkx=None)
from decoder import Recognizer
for grammar in ("digits", "cardinal", "numbers"):
    for rule in ("R0", "R1", "R2", "R3"):
        result = Recognizer(grammar=grammar, rule=rule).recognize({str(pin_path)!r})
print(Recognizer(length=4, values=["0742", "0752"]).recognize({str(pin_path)!r}).digits)
"""
    output = subprocess.check_output([sys.executable, "-c", program], env={"SOUNDSCHEME_CACHE": "/nonexistent"})
    assert output == b"0742\n"


def test_missing_phone_is_named_in_the_error(recognizer):
    lexicon = recognizer.model.lexicon
    with pytest.raises(DecoderError, match="the model has no phone 'QQ', which 'one' needs"):
        Recognizer(lexicon=lexicon.with_variants([Variant("one", ("W", "QQ"))]))


@pytest.mark.parametrize("option", ["grammar", "rule", "scorer", "model", "lexicon"])
def test_invalid_option_raises_at_construction(option):
    with pytest.raises((DecoderError, LexiconError), match="nonsense"):
        Recognizer(**{option: "nonsense"})


def test_a_change_to_the_lexicon_takes_effect_at_the_next_recognition(recognizer, pin_path, database_location):
    with recognizer.model.open_lexicon(database_location, create=True) as store:
        database_recognizer = Recognizer(lexicon=database_location, reject=False)
        assert database_recognizer.recognize(pin_path).digits == "0742"
        store.apply(
            LexiconChangeset(
                "swap", [Variant("nine", ("T", "UW"), prior=1e4)], recognizer.model.lexicon.get_variants("two")[:1]
            )
        )
        assert database_recognizer.recognize(pin_path).digits == "0749"


def test_alignment_times_words_and_phones(pin_path):
    [good, morning] = Aligner().align(pin_path.with_name("greeting.opus"), "Good morning!").words
    assert [phone.phone for phone in morning.phones] == morning.variant.split() == ["M", "AO", "R", "N", "IH", "NG"]
    assert good.start < good.end <= morning.start == morning.phones[0].start < morning.end == morning.phones[-1].end


def test_alignment_flags_a_mismatched_transcript(pin_path):
    matching, mismatched = (
        Aligner().align(pin_path.with_name("phone.opus"), text) for text in ("9144682", "good morning everybody")
    )
    assert (matching.fits, mismatched.fits) == (True, False)
    assert max(word.fit for word in mismatched.words) < min(word.fit for word in matching.words) <= 1


def test_alignment_skips_untranscribed_speech(pin_path):
    aligned = Aligner().align(Audio(build_call("greeting", 0.2, "amount")), "12305")
    assert aligned.fits
    assert aligned.words[0].start == pytest.approx(len(load_clip("greeting")) / SAMPLE_RATE + 0.2, abs=0.15)


@pytest.mark.parametrize("option", ["speaker", "group"])
def test_unknown_speaker_or_group_is_a_cli_error_and_backs_off_in_python(run_cli, recognizer, pin_path, option):
    status, _, message = run_cli("recognize", pin_path, f"--{option}", "nonsense")
    assert (status, message) == (1, f"error: the lexicon knows no {option} 'nonsense'\n")
    assert recognizer.with_options(**{option: "nonsense"}).recognize(pin_path) == recognizer.recognize(pin_path)


def test_recognizer_is_immutable(recognizer):
    with pytest.raises(FrozenInstanceError):
        recognizer.length = 4
