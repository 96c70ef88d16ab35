import json
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from corpora import Utterance, read_manifest
from decoder import DecoderError, Model, Recognizer, evaluate, train, tune
from decoder.acoustic.tying import UNKNOWN_STATE
from decoder.features.segment_features import SegmentFeatures
from decoder.model.combination import ScorerCombination
from decoder.recognition.demo import DEMO_MANIFEST
from decoder.recognition.scores import ScoreCache
from decoder.training.balance import balance_clips
from decoder.training.corpus import TrainingCorpus, TrainingUtterance
from decoder.training.plan import ScorerSpec
from decoder.training.selection import _select_held_out_speakers
from decoder.training.trap_forms import TRAP_CONFIGS
from lexicon import Variant

pytestmark = pytest.mark.usefixtures("few_tuning_trials")


def measure_digit_error(manifest, **options):
    return evaluate(manifest, Recognizer(reject=False, **options)).digit_error


def test_flat_start_learns_digits_and_counts_variants(toy_model, toy_test_manifest):
    assert measure_digit_error(toy_test_manifest, model=toy_model.directory) == 0
    assert sum(toy_model.lexicon.sum_counts()) == pytest.approx(6 * 20 * 3, abs=0.1)
    assert "| train | 120 | 6 |" in (toy_model.directory / "CARD.md").read_text()


def test_unusable_utterances_are_reported_and_skipped(toy_manifest, toy_test_manifest, tmp_path, run_cli):
    utterances = read_manifest(toy_manifest)[:40]
    lines = [f"{utterance.path}\t{utterance.text}" for utterance in utterances[2:]]
    lines += ["gone.wav\tone", f"{utterances[0].path}\t{'seven ' * 40}", f"{utterances[1].path}\tone zzyzzx"]
    (tmp_path / "m.tsv").write_text("\n".join(["path\ttext", *lines]))
    status, _, messages = run_cli("train", tmp_path / "m.tsv", "--out", tmp_path / "model", "--scorer", "gmm")
    assert status == 1
    assert all(part in messages for part in ("gone.wav: No such file", f"{utterances[0].path}: too short", "zzyzzx"))
    assert measure_digit_error(toy_test_manifest, model=tmp_path / "model") < 10


def test_gmm_refit_keeps_base_model_tying(toy_manifest, toy_model, toy_test_manifest, tmp_path):
    with pytest.raises(DecoderError, match="name `gmm` among the scorers"):
        train([toy_manifest], tmp_path / "model", features="plp", base=toy_model.directory)
    model = train([toy_manifest], tmp_path / "model", scorers=["gmm"], features="plp", base=toy_model.directory).model
    assert model.scorer("gmm").front_end_name == "plp"
    assert np.array_equal(model.tying.table, toy_model.tying.table)
    assert measure_digit_error(toy_test_manifest, model=model) < 5


def test_balancing_oversamples_small_corpora_and_numbers():
    def build_utterances(source, count, numbers=0):
        entries = [Utterance(Path(source), "word", f"{source}{index}") for index in range(count)]
        return [
            TrainingUtterance(entry, ["word"], np.zeros((112, 1)), index < numbers, source)
            for index, entry in enumerate(entries)
        ]

    rng, only_numbers = np.random.default_rng(0), build_utterances("digits", 50, numbers=50)
    counts = Counter(
        (utterance.source, utterance.mostly_numerals)
        for utterance in balance_clips(build_utterances("a", 4800) + build_utterances("b", 300, 100), rng)
    )
    # 16 times the hours get twice the weight; a corpus repeats at most 5 times, and a number 9 times more.
    assert counts == pytest.approx({("a", False): 3400, ("b", False): 1000, ("b", True): 4500}, rel=0.05)
    assert balance_clips(only_numbers, rng) == only_numbers


def test_filler_score_is_computed_per_scorer(toy_model):
    mel, gmm = np.random.default_rng(0).uniform(-18, 0, (40, 80)).astype("f"), toy_model.scorer("gmm")
    raised = replace(gmm, components=gmm.components._replace(log_weights=gmm.components.log_weights + 500))
    combination = ScorerCombination({"plain": 0.5, "raised": 0.5}, filler_penalty=0.4)
    cache = ScoreCache(SegmentFeatures("", 0.4, mel), {"plain": gmm, "raised": raised}.get)
    scores = cache.get_search_scores(combination, toy_model.tying)
    for matrix in scores.by_scorer.values():
        assert matrix[:, UNKNOWN_STATE] == pytest.approx(matrix[:, UNKNOWN_STATE + 1 :].max(axis=1) - 0.2, abs=1e-3)
    assert scores.total == pytest.approx(sum(scores.by_scorer.values()), abs=1e-3)


def test_train_protects_existing_files(toy_manifest, toy_model, tmp_path):
    copy = shutil.copytree(toy_model.directory, tmp_path / "model")
    with pytest.raises(DecoderError, match="a model is there already"):
        train([toy_manifest], copy)
    (copy / "thesis.npz").touch()
    with pytest.raises(DecoderError, match=r"would delete thesis\.npz"):
        train([toy_manifest], copy, overwrite=True)
    with pytest.raises(DecoderError, match="neither a model nor an empty directory"):
        train([toy_manifest], tmp_path, overwrite=True)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("model.json", "{", "model.json: the file is damaged"),
        ("model.json", json.dumps({"format": 99}), "needs a newer soundscheme"),
        ("gmm.npz", "junk", "gmm.npz: the file is damaged"),
    ],
)
def test_damaged_model_error_names_file(toy_model, tmp_path, file, content, message):
    copy = shutil.copytree(toy_model.directory, tmp_path / "model")
    (copy / file).write_text(content)
    with pytest.raises(DecoderError, match=message):
        Recognizer(model=copy)


def test_held_out_speakers_favor_small_corpora_and_exclude_synthetic():
    def build_utterances(source, speakers, frames, group=None):
        utterances = [Utterance(Path(source), "word", f"{source}{index}", group) for index in range(speakers)]
        return [
            TrainingUtterance(utterance, ["word"], np.zeros((frames, 1)), False, source) for utterance in utterances
        ]

    speech = (
        build_utterances("read", 40, 9000)
        + build_utterances("calls", 40, 100)
        + build_utterances("voices", 40, 100, "synthetic")
    )
    held_out = Counter(name.rstrip("0123456789") for name in _select_held_out_speakers(speech, small_hours=0.1))
    assert held_out == {"read": 3, "calls": 6}


def test_accent_variants_cover_all_words_except_numeral_homophones(toy_manifest, toy_model):
    utterances = [replace(utterance, text="think four fifteen") for utterance in read_manifest(toy_manifest)[:5]]
    corpus = TrainingCorpus.load(utterances, toy_model.language)
    corpus.reset_counts(Model.load().lexicon)
    corpus.add_accent_variants()
    weights = corpus.compute_log_weights(all_variants=True)
    assert -8 < weights[Variant("think", ("S", "IH", "NG", "K"))] < -4
    assert -8 < weights[Variant("four", ("F", "OW", "R"))] < -4
    assert weights[Variant("four", ("F", "AO"))] > np.log(0.1)
    assert Variant("fifteen", ("F", "IH", "F", "T", "IY")) not in weights


def test_missing_parent_scorer_is_an_error(toy_manifest, toy_model, tmp_path):
    with pytest.raises(DecoderError, match="new-conversation requires the scorer 'base'"):
        train([toy_manifest], tmp_path / "model", scorers=["new-conversation"], base=toy_model.directory)


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch", reason="needs the extra `train`")


@pytest.mark.slow
@pytest.mark.usefixtures("small_example_sample")
def test_networks_are_added_to_a_model_and_combined(toy_manifest, toy_model, toy_test_manifest, tmp_path):
    model = train(
        [toy_manifest], tmp_path / "model", scorers=["new-small=0.4", "trap=0.5"], base=toy_model.directory
    ).model
    assert model.default_scorer_name == "small"
    for scorer in ("small", "trap", "gmm,trap", "trap+gmm", "gmm,small,trap"):
        assert measure_digit_error(toy_test_manifest, model=model, scorer=scorer) < 15, scorer
    lattice = Recognizer(model=model, scorer="gmm,trap").decode(read_manifest(toy_test_manifest)[0]).lattice
    assert set(lattice.acoustic) == {"gmm", "trap"}

    with pytest.raises(DecoderError, match="no learned merger"):
        Recognizer(model=model, scorer="gmm+small")
    tune([toy_test_manifest], tmp_path / "tuned", scorer="gmm+small", model=model.directory)
    assert np.shape(Model.load(tmp_path / "tuned").get_combination("gmm+small").merger["small"]) == (
        len(model.tying.phones),
    )


@pytest.mark.parametrize("name", ["small", "medium", "large", "base", "conversation-fast", *TRAP_CONFIGS])
def test_exported_network_matches_torch_at_any_length(torch, toy_model, name):
    from decoder.training.neural.catalogue import NETWORKS
    from decoder.training.neural.export import to_scorer
    from decoder.training.neural.network import Batch
    from decoder.training.neural.trap import create_trap_network

    torch.manual_seed(0)
    tying = toy_model.tying
    network = create_trap_network(tying, TRAP_CONFIGS[name]) if name in TRAP_CONFIGS else NETWORKS[name](tying)
    shape = (8, 400) if name in TRAP_CONFIGS else (2, 100)  # A TRAP fits its normalization or PCA to these frames.
    silence = np.zeros(shape, np.int64)
    for fraction_done in (0.0, 0.9):  # Both of a TRAP's stages.
        network.compute_loss(
            Batch(-18 * torch.rand(*shape, 80), torch.from_numpy(silence), silence), fraction_done
        ).backward()
    scorer = to_scorer(network, np.zeros(tying.state_count, np.float32))
    for frames in (14, 232):
        mel = -18 * torch.rand(1, frames, 80)
        expected = network(mel)[0].detach().numpy()
        assert np.linalg.norm(scorer.embed(mel[0].numpy()) - expected) < 0.15 * np.linalg.norm(expected)
    assert scorer.compute_frame_scores(np.zeros((1235, 80), np.float32)).shape == (1235, tying.state_count)


@pytest.mark.slow
@pytest.mark.usefixtures("small_example_sample")
def test_interrupted_training_resumes_from_checkpoint(toy_manifest, toy_model, monkeypatch):
    from decoder.training.neural import fitting
    from decoder.training.neural.catalogue import train_network

    corpus = TrainingCorpus.load(read_manifest(toy_manifest)[:20], toy_model.language)
    log_weights = corpus.compute_log_weights(all_variants=True)
    list(corpus.realign(corpus.speech, toy_model.scorer("gmm"), toy_model.tying, log_weights, jobs=1))
    monkeypatch.setattr(fitting, "_CHECKPOINT_STEPS", 2)
    steps = []

    def interrupt_once(items, *_):
        for step in items:
            steps.append(step)
            if steps == [0, 1, 2, 3]:
                raise KeyboardInterrupt
            yield step

    arguments = (ScorerSpec("small", 5 / 90), corpus.speech, [], toy_model.tying, toy_model.language)
    with pytest.raises(KeyboardInterrupt):
        train_network(*arguments, parents={}, jobs=1, progress=interrupt_once)
    train_network(*arguments, parents={}, jobs=1, progress=interrupt_once)
    assert steps == [0, 1, 2, 3, 2, 3, 4]


@pytest.mark.parametrize("name", ["small", "medium", "large", "base"])
def test_shipped_weights_load_into_torch(torch, name):
    from decoder.training.neural.catalogue import create_network

    shipped = Model.load()
    mel = SegmentFeatures.from_source(DEMO_MANIFEST.with_name("pin.opus")).mel[:100]
    restored = (
        create_network(name, shipped.tying, shipped.scorer(name))(torch.from_numpy(mel)[None])[0].detach().numpy()
    )
    assert np.linalg.norm(restored - shipped.scorer(name).embed(mel)) < 0.1 * np.linalg.norm(restored)


@pytest.mark.slow
def test_pruning_from_large_halves_medium_loss(torch):
    from decoder.training.neural.export import load_weights
    from decoder.training.neural.large import Large
    from decoder.training.neural.medium import Medium
    from decoder.training.neural.network import Batch

    shipped = Model.load()
    mels = [
        torch.from_numpy(SegmentFeatures.from_source(utterance).mel[None, :120])
        for utterance in read_manifest(DEMO_MANIFEST)[:3]
    ]
    large, medium = Large(shipped.tying), Medium(shipped.tying)
    load_weights(large, shipped.scorer("large"), with_output=True)
    posteriors = large.compute_posteriors(mels[0])
    batch = Batch(mels[0], posteriors.argmax(-1).repeat_interleave(2, 1), np.zeros(0), posteriors)
    initial_loss = medium.compute_loss(batch, 0).item()
    medium.prune_from(large, mels)
    assert medium.compute_loss(batch, 0).item() < initial_loss / 2
