"""No cache returns a stale value, and none that is damaged or unwritable stops recognition."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from corpora import Utterance
from decoder import DecoderError, Model, Recognizer
from decoder.features.store import load_log_mel
from decoder.runtime.fingerprint import compute_fingerprint
from decoder.runtime.parallel import map_in_order
from lexicon import CustomRule

ROOT = Path(__file__).parents[2]
TAGGED_JSGF = "public <pin> = oh seven forty two {account=%s};"


@pytest.fixture(scope="module")
def recognizer():
    return Recognizer()


@pytest.fixture
def model_directory(tmp_path):
    """A copy of the shipped model with two small networks."""
    directory = tmp_path / "model"
    directory.mkdir()
    for name in ("model.json", "lexicon.json", "tying.npz", "small.npz", "small.onnx", "medium.npz", "medium.onnx"):
        shutil.copy(Model.load().directory / name, directory)
    return directory


@pytest.fixture
def recognized_sources(monkeypatch):
    sources, recognize = [], Recognizer.recognize
    monkeypatch.setattr(
        Recognizer, "recognize", lambda self, source, **_: sources.append(source) or recognize(self, source)
    )
    return sources


def change_network(path):
    """Append an ONNX `doc_string` field, which leaves the network valid."""
    path.write_bytes(path.read_bytes() + b"\x32\x01x")


def test_fingerprint_follows_content_and_not_timestamps(tmp_path, monkeypatch):
    first, second = tmp_path / "a", tmp_path / "b"
    first.write_text("0742")
    second.write_text("0742")
    assert compute_fingerprint(first) == compute_fingerprint(second)
    status = first.stat()
    first.write_text("0743")
    os.utime(first, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert compute_fingerprint(first) != compute_fingerprint(second)
    changed = np.zeros(10_000)
    changed[5000] = 1
    assert compute_fingerprint(changed) != compute_fingerprint(np.zeros(10_000))


def test_account_removed_from_list_file_is_rejected(recognizer, pin_path, tmp_path):
    (accounts := tmp_path / "accounts.txt").write_text("0742\n1111\n")
    list_recognizer = recognizer.with_options(grammar=accounts)
    assert list_recognizer.recognize(pin_path).digits == "0742"
    graph = list_recognizer.build_context().weighted_graph.graph
    assert list_recognizer.build_context().weighted_graph.graph is graph
    accounts.write_text("9999\n1111\n")
    assert not list_recognizer.recognize(pin_path).accepted
    assert not recognizer.with_options(grammar=accounts).recognize(pin_path).accepted


@pytest.mark.parametrize("from_manifest", [False, True])
def test_journal_is_invalidated_by_edited_tag(recognizer, pin_path, tmp_path, from_manifest):
    grammar = tmp_path / "pin.jsgf"
    utterance = Utterance(pin_path, grammar="pin.jsgf" if from_manifest else None, base_directory=tmp_path)
    for value in ("old", "new"):
        grammar.write_text(TAGGED_JSGF % value)
        tagged = recognizer if from_manifest else recognizer.with_options(grammar=grammar)
        [result] = tagged.recognize_all([utterance], journal=tmp_path / "journal")
        assert result.parts == {"account": value}


def test_edited_import_takes_effect(recognizer, pin_path, tmp_path):
    (grammar := tmp_path / "main.jsgf").write_text("grammar main;\nimport <pins.pin>;\npublic <answer> = <pin>;")
    imported = tmp_path / "pins.jsgf"
    imported.write_text("grammar pins;\n" + TAGGED_JSGF % "old")
    importing = recognizer.with_options(grammar=grammar)
    for value in ("old", "new"):
        imported.write_text("grammar pins;\n" + TAGGED_JSGF % value)
        [result] = importing.recognize_all([pin_path], journal=tmp_path / "journal")
        assert result.parts == {"account": value}


def test_journal_is_invalidated_by_changed_network_or_rule(model_directory, pin_path, tmp_path, recognized_sources):
    def count_recognitions(**options):
        recognizer = Recognizer(model=model_directory, scorer="small", **options)
        list(recognizer.recognize_all([pin_path], journal=tmp_path / "journal"))
        return len(recognized_sources)

    assert [count_recognitions(), count_recognitions()] == [1, 1]
    change_network(model_directory / "small.onnx")
    assert count_recognitions() == 2
    rules = [CustomRule("custom", function) for function in (np.sqrt, np.sqrt, np.square)]
    assert [count_recognitions(rule=rule) for rule in rules] == [3, 3, 4]


@pytest.mark.parametrize(
    ("damage", "repeat_count"),
    [
        (lambda content: content.replace(b'"digits": "0742"', b'"digits": "0743"', 1), 1),
        (lambda content: content.replace(b'{"path"', b"\xff\0", 1), 1),
        (lambda content: content[:-20], 1),
        (lambda content: content[:10], 2),
        (lambda content: b"\0" * len(content), 2),
        (lambda content: b"x" + content[1:], 0),
    ],
    ids=["changed digit", "invalid JSON", "truncated line", "truncated header", "NUL bytes", "changed header"],
)
def test_damaged_journal_is_repaired(recognizer, pin_path, tmp_path, recognized_sources, damage, repeat_count):
    sources, journal = [pin_path, pin_path.with_name("amount.opus")], tmp_path / "journal"
    expected = list(recognizer.recognize_all(sources, journal=journal))
    journal.write_bytes(damage(journal.read_bytes()))
    for _ in range(2):
        assert list(recognizer.recognize_all(sources, journal=journal)) == expected
        assert len(recognized_sources) == 2 + repeat_count


def test_file_that_is_not_a_journal_is_left_unchanged(run_cli, pin_path, tmp_path):
    (notes := tmp_path / "out.tsv.partial").write_text("my notes\n")
    assert run_cli("recognize", pin_path, "--out", tmp_path / "out.tsv")[0] == 0
    assert "0742" in (tmp_path / "out.tsv").read_text()
    assert notes.read_text() == "my notes\n"


def test_with_options_replaces_the_model(recognizer, model_directory):
    changed = recognizer.with_options(grammar="digits", scorer="medium").with_options(model=model_directory)
    assert changed.snapshot.model.directory == model_directory
    assert changed.build_context().get_scorer("medium") is changed.model.scorer("medium")
    assert changed.with_options(length=4).resources is changed.resources


def test_model_fingerprint_covers_the_network(model_directory):
    released = Model.load(model_directory).get_fingerprint("small")
    assert released == Model.load().get_fingerprint("small")
    change_network(model_directory / "small.onnx")
    changed = Model.load(model_directory).get_fingerprint("small")
    change_network(model_directory / "small.onnx")
    assert len({released, changed, Model.load(model_directory).get_fingerprint("small")}) == 3


def test_format_2_migrates_with_its_roles_and_fingerprints(model_directory):
    stored = json.loads((model_directory / "model.json").read_text())
    for key in ("streaming", "alignment", "released_networks"):
        del stored[key]
    stored |= {"format": 2, "scorers": {"small": "neural", "medium": "neural"}, "default": "small", "combinations": {}}
    (model_directory / "model.json").write_text(json.dumps(stored))
    for _ in range(2):
        model = Model.load(model_directory)
        assert (model.default_scorer_name, model.alignment_scorer_name) == ("small", "small")
        assert model.streaming_scorer_name == "medium"
        assert model.get_fingerprint("small") == Model.load().get_fingerprint("small")
        model.save()
    change_network(model_directory / "small.onnx")
    assert Model.load(model_directory).get_fingerprint("small") != model.get_fingerprint("small")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"streaming": "absent"}, "'absent' is not in `scorers`"),
        ({"defualt": "small"}, "defualt"),
        ({"scorers": {"small": "forest"}}, "scorers.small"),
        ({"combinations": {"small": {"shares": {"small": float("nan")}}}}, "combinations.small.shares.small"),
    ],
)
def test_invalid_model_json_is_named_in_one_line(model_directory, change, message):
    path = model_directory / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(DecoderError, match=rf"^[^\n]*model\.json[^\n]*{message}[^\n]*$"):
        Model.load(model_directory)


def test_damaged_or_unwritable_array_caches_are_rebuilt_or_skipped(recognizer, pin_path, tmp_path, monkeypatch):
    (grammar := tmp_path / "pin.jsgf").write_text(TAGGED_JSGF % "a")

    def use_caches():
        digits = Recognizer(model=recognizer.model, grammar=grammar).recognize(pin_path).digits
        return digits, load_log_mel(Utterance(pin_path)).tolist()

    monkeypatch.setenv("SOUNDSCHEME_CACHE", str(tmp_path / "cache"))
    expected = use_caches()
    sizes = {path: path.stat().st_size for path in (tmp_path / "cache").glob("*/*")}
    assert (expected[0], sorted(path.parent.name for path in sizes)) == ("0742", ["features", "graphs"])
    for path in sizes:
        path.write_bytes(path.read_bytes()[:100])
    assert use_caches() == expected
    assert {path: path.stat().st_size for path in sizes} == sizes
    monkeypatch.setenv("SOUNDSCHEME_CACHE", str(grammar))  # A file, in which nothing can be created.
    assert use_caches() == expected


KERNELS = """
from decoder.runtime.jit import jit_compile

@jit_compile
def double(x): return 2 * x

@jit_compile
def divide(x, y): return double(x) // y
"""


@pytest.mark.skipif(os.name != "posix", reason="needs RLIMIT_FSIZE")
def test_damaged_or_unwritable_kernel_cache_is_rebuilt_or_skipped(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)

    def call_kernel(setup=""):
        """Return whether the machine code came from the cache."""
        program = f"{setup}\nimport kernels\nprint(kernels.divide(42, 2))"
        environment = os.environ | {"PYTHONPATH": str(ROOT), "NUMBA_DEBUG_CACHE": "1", "NUMBA_CACHE_DIR": ""}
        output = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=environment, text=True)
        assert output.splitlines()[-1] == "42"
        return "data loaded" in output

    assert not call_kernel("import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))")
    assert not call_kernel()
    for path in tmp_path.glob("__pycache__/*.nb?"):
        path.write_bytes(b"damaged")
    assert [call_kernel() for _ in range(3)] == [False, False, True]


def test_custom_rule_may_import_scipy(pin_path, tmp_path):
    rule = "import scipy.stats\nfrom lexicon import CustomRule\nflat = CustomRule('flat', lambda p: p * 0 + 1)\n"
    (tmp_path / "scipy_rule.py").write_text(rule)
    command = [sys.executable, "-m", "decoder", "recognize", pin_path, "--rule", "scipy_rule:flat"]
    assert "0742" in subprocess.check_output(
        command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(ROOT)}, text=True
    )


def count_blas_threads(*_):
    return min(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")


def test_blas_limit_ends_with_each_call():
    first_entered, second_entered = Event(), Event()
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as pool:
        unfinished = map_in_order(count_blas_threads, range(3), 1)
        assert (next(unfinished), count_blas_threads()) == (1, 2)
        # Two overlapping calls, of which the first to enter is the first to exit.
        first = pool.submit(list, map_in_order(lambda _: first_entered.set() or second_entered.wait(5), [0], 1))
        first_entered.wait(5)
        list(map_in_order(lambda _: second_entered.set() or first.result(), [0], 1))
        assert count_blas_threads() == 2
