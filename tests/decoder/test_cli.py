import io
import json
import shutil

import pytest

from corpora import read_audio
from decoder.recognition.demo import DEMO_MANIFEST

FIELDS = ["path", "status", "accepted", "text", "digits", "confidence", "numbers", "words", "alternatives", "error"]
FIELDS += ["reason", "answer", "mode", "refused", "field", "parts", "transcript"]


def test_batch_continues_after_unreadable_files(run_cli, pin_path, tmp_path):
    (tmp_path / "empty.wav").touch()
    (tmp_path / "junk.wav").write_text("junk" * 100)
    bad_paths = [tmp_path / name for name in ("missing.wav", "empty.wav", "junk.wav", "missing.tsv")]
    status, stdout, stderr = run_cli("recognize", *bad_paths, pin_path, "--format", "jsonl", "--jobs", 2)
    results = list(map(json.loads, stdout.splitlines()))
    assert status == 1
    assert [result["path"] for result in results] == list(map(str, [*bad_paths, pin_path]))
    assert all(list(result) == FIELDS for result in results)
    assert [f"error: {result['error']}" for result in results[:-1]] == stderr.splitlines()
    assert all(str(path) in line for path, line in zip(bad_paths, stderr.splitlines(), strict=True))
    assert results[-1]["digits"] == "0742"


def test_grammar_option_overrides_manifest_column(run_cli, pin_path, tmp_path):
    (tmp_path / "m.csv").write_text(f"path,grammar\n{pin_path},digits\n{pin_path},\n{pin_path},nonsense\n")
    status, stdout, stderr = run_cli("recognize", tmp_path / "m.csv", "--no-reject")
    assert (status, ["forty" in line for line in stdout.splitlines()]) == (1, [False, True])
    assert "m.csv:4: there is no grammar 'nonsense'" in stderr
    assert (
        run_cli("recognize", tmp_path / "m.csv", "--grammar", "numbers")[1].count("\t0742\toh seven forty two\t") == 3
    )


@pytest.mark.parametrize("raw", [False, True])
def test_standard_input(run_cli, pin_path, monkeypatch, raw):
    content = (read_audio(pin_path).samples * 32767).astype("<i2").tobytes() if raw else pin_path.read_bytes()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert run_cli("recognize", "-", *(["--rate", 16000] if raw else []))[1].startswith("-\t0742\t")


def test_demo_says_that_its_clips_are_synthesised(run_cli):
    status, stdout, stderr = run_cli("demo")
    assert (status, "0742" in stdout, "synthesised" in stderr) == (0, True, True)


def test_evaluate(run_cli):
    [report] = json.loads(run_cli("evaluate", DEMO_MANIFEST, "--format", "json")[1])
    assert (report["set"], report["digit_error"], report["accepted"], report["digits"]) == ("demo-synthetic", 0, 80, 21)
    assert "mean" in run_cli("evaluate", DEMO_MANIFEST, DEMO_MANIFEST, "--by", "speaker")[1]


def test_align_reports_oov_word_and_continues(run_cli, pin_path, tmp_path):
    (tmp_path / "m.tsv").write_text(f"path\ttext\n{pin_path}\toh zzyzzx\n{pin_path}\toh seven forty two\n")
    status, stdout, stderr = run_cli("align", tmp_path / "m.tsv")
    assert (status, stderr) == (1, f"error: {tmp_path / 'm.tsv'}:2: the lexicon has no 'zzyzzx'\n")
    assert [line.split("\t")[3] for line in stdout.splitlines()] == ["oh", "seven", "forty", "two"]


def test_compare(run_cli, tmp_path):
    options = "--scorer", "gmm", "--scorer", "small", "--prune", 0, "--prune", 0.5
    assert run_cli("compare", DEMO_MANIFEST, "--out", tmp_path, *options)[0] == 0
    records = json.loads((tmp_path / "results.json").read_text())
    assert [(record["scorer"], record["label"]) for record in records] == [
        (scorer, label) for scorer in ("gmm", "small") for label in ("R0", "R1", "R2", "R3 at 0", "R3 at 0.5")
    ]


def test_lexicon_subcommands_end_to_end(run_cli, database_location, tmp_path):
    def run_lexicon(*arguments):
        status, stdout, stderr = run_cli("lexicon", *arguments, "--lexicon", database_location)
        assert status == 0, stderr
        return stdout

    run_lexicon("add", "Seven", "s", "eh1", "v", "uw", "n")
    assert "S EH V UW N" in run_lexicon("show", "seven")
    assert (
        "Run 3 learned from 5 recordings"
        in run_cli("adapt", DEMO_MANIFEST, "--lexicon", database_location, "--speaker", "[cori]")[1]
    )
    assert (
        "5 recordings had been learned from already"
        in run_cli("adapt", DEMO_MANIFEST, "--lexicon", database_location)[1]
    )
    assert "[cori]" in run_lexicon("export")
    run_lexicon("forget", "[cori]")
    assert "cori" not in run_lexicon("export") + run_lexicon("history")

    full_dictionary = run_lexicon("export", "--format", "sphinx")
    run_lexicon("export", tmp_path / "all.dict", "--format", "sphinx")
    run_lexicon("prune")
    assert len(run_lexicon("export", "--format", "sphinx")) < len(full_dictionary) / 1.5
    run_lexicon("undo")
    run_lexicon("remove", "seven", "S EH V UW N")
    assert "S EH V UW N" not in run_lexicon("show", "seven")
    run_lexicon("import", tmp_path / "all.dict")
    assert run_lexicon("export", "--format", "sphinx") == full_dictionary
    assert "nothing to change" in run_lexicon("import", tmp_path / "all.dict")
    assert "No faults" in run_lexicon("validate")
    run_lexicon("export", tmp_path / "fst", "--format", "fst")
    assert {path.name for path in (tmp_path / "fst").iterdir()} == {"L.fst", "G.fst", "phones.txt", "words.txt"}


def test_lexicon_show_reads_a_dictionary_file(run_cli, tmp_path):
    (tmp_path / "variants.tsv").write_text("word\tphones\nseven\tS EH V UW N\n")
    status, stdout, stderr = run_cli("lexicon", "show", "--lexicon", tmp_path / "variants.tsv")
    assert (status, stdout.count("seven"), "S EH V UW N" in stdout) == (0, 1, True), stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["lexicon", "add", "one", "W", "QQ", "--lexicon", "l.db"], "no phone 'QQ'"),
        (["lexicon", "remove", "one", "--lexicon", "l.db"], "leave 'one' without a pronunciation"),
        (["lexicon", "show", "--speaker", "nobody"], "no speaker 'nobody'"),
        (["lexicon", "export", "pin.opus"], "pin.opus: it exists"),
        (["lexicon", "export", "--format", "doc"], "no format 'doc'"),
        (["lexicon", "history", "--lexicon", "l.db"], "l.db: no such lexicon"),
        (["adapt", DEMO_MANIFEST, "--lexicon", "no/such/l.db"], "no/such/l.db: No such file"),
        (["compare", DEMO_MANIFEST, "--out", "pin.opus"], "pin.opus: File exists"),
        (["evaluate", "pin.opus"], "has no transcript"),
        (["recognize", "pin.opus", "--length", "four"], "written like 4 or 10-11"),
        (["lattice", "pin.opus", "a.doc"], "must end in .png"),
        (["corpus", "download", "timit"], "no corpus 'timit'"),
        (["train", DEMO_MANIFEST, "--out", "m", "--language", "xx"], "no language 'xx'"),
        (["train", DEMO_MANIFEST, "--out", "m", "--scorer", "small=lots"], "positive number"),
    ],
)
def test_user_error_prints_one_line(run_cli, pin_path, tmp_path, monkeypatch, arguments, cause):
    monkeypatch.chdir(tmp_path)
    shutil.copy(pin_path, tmp_path)
    status, _, stderr = run_cli(*arguments)
    assert (status, stderr.count("\n"), cause in stderr) == (1, 1, True), stderr
