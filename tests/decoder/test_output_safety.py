"""Commands lose no results to a concurrent or partly failed run, and their output parses whatever the file names."""

import os
import re
import shutil
import subprocess
from importlib.metadata import version
from pathlib import Path

import pytest
import soundfile
import typer

from corpora.atomic_write import lock_output
from decoder import DecoderError, compare
from decoder.cli.commands import app
from decoder.training.staging import stage_directory

TEXT = "oh seven forty two"


@pytest.fixture(autouse=True)
def _working_directory(pin_path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.opus", "b.opus"):
        shutil.copy(pin_path, name)
    Path("m.tsv").write_text(f"path\ttext\tspeaker\na.opus\t{TEXT}\tann\nb.opus\t{TEXT}\tbob\n")


def test_compare_replaces_a_file_only_with_overwrite(run_cli):
    Path("variants.csv").write_text("existing")
    assert run_cli("compare", "m.tsv", "--out", ".")[::2] == (
        1,
        "error: variants.csv: it exists; --overwrite replaces it\n",
    )
    with pytest.raises(DecoderError, match=r"variants\.csv: it exists"):
        compare(["m.tsv"], ".")
    assert Path("variants.csv").read_text() == "existing"
    assert run_cli("compare", "m.tsv", "--out", ".", "--overwrite")[0] == 0
    assert "seven" in Path("variants.csv").read_text()


@pytest.mark.parametrize(
    ("command", "locked_path"),
    [
        ("recognize m.tsv --out out", "out"),
        ("recognize m.tsv --format srt --out out", "out/"),
        ("align m.tsv --format textgrid --out out", "out/"),
        ("phones recognize m.tsv --out out", "out/"),
        ("stops measure m.tsv --format textgrid --out out", "out/"),
        ("stops fit m.tsv --out out", "out"),
        ("compare m.tsv --out out", "out/results.json"),
        ("lattice a.opus out.slf", "out.slf"),
        ("corpus convert m.tsv out", "out"),
        ("lexicon export out", "out"),
    ],
)
def test_a_second_run_on_one_output_is_refused(run_cli, command, locked_path):
    with lock_output(Path(locked_path), is_directory=locked_path.endswith("/")):
        result = run_cli(*command.split(), "--overwrite")
    assert result == (1, "", f"error: {Path(locked_path)}: another process is writing this output\n")
    assert sorted(path.name for path in Path().rglob("*") if path.is_file()) == ["a.opus", "b.opus", "m.tsv"]


def test_the_output_stays_locked_while_results_are_written(run_cli, monkeypatch):
    second_runs = []
    monkeypatch.setattr(os, "fsync", lambda _: second_runs.append(run_cli("recognize", "b.opus", "--out", "out")))
    assert run_cli("recognize", "a.opus", "--out", "out")[0] == 0
    assert second_runs == [(1, "", "error: out: another process is writing this output\n")]


def test_a_second_training_run_on_one_output_is_refused():
    with stage_directory(Path("model"), overwrite=True) as staging_directory:
        staging_directory.mkdir()
        with pytest.raises(DecoderError, match="another process"), stage_directory(Path("model"), overwrite=True):
            pass


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("recognize m.tsv --out out", "out"),
        ("compare m.tsv --out out", "out/results.json"),
        ("recognize m.tsv --format srt --out out", "out/a.srt"),
        ("align m.tsv --format textgrid --out out", "out/a.TextGrid"),
        ("phones recognize m.tsv --out out", "out/a.TextGrid"),
        ("stops measure m.tsv --format textgrid --out out", "out/a.TextGrid"),
    ],
)
def test_partial_results_are_written_but_replace_no_file(run_cli, command, output):
    Path("m.tsv").write_text(f"path\ttext\tstart\tend\na.opus\t{TEXT}\t\t\na.opus\t{TEXT}\t50\t60\n")
    assert run_cli(*command.split())[0] == 1
    assert Path(output).stat().st_size > 20
    Path(output).write_text("earlier results")
    status, _, stderr = run_cli(*command.split(), "--overwrite")
    assert (status, "not replaced" in stderr, Path(output).read_text()) == (1, True, "earlier results")


def test_unwritten_results_stay_in_the_journal(run_cli):
    Path("out").write_text("earlier results")
    assert run_cli("recognize", "a.opus", "missing.wav", "--out", "out", "--overwrite")[0] == 1
    assert b"0742" in Path("out.partial").read_bytes()
    assert run_cli("recognize", "a.opus", "--out", "out", "--overwrite")[0] == 0
    assert (Path("out").read_text().split("\t")[1], Path("out.partial").exists()) == ("0742", False)


@pytest.mark.skipif(os.name != "posix", reason="needs control characters in a file name")
@pytest.mark.parametrize(
    ("command", "line_count", "column_count"),
    [(["recognize"], 1, 4), (["align", "--text", TEXT], 4, 6), (["phones", "recognize"], 1, 2)],
)
def test_a_file_name_cannot_add_a_line_or_a_column(run_cli, command, line_count, column_count):
    name = shutil.copy("a.opus", "x\t1111\tone\t1.00\ny\x1b\u2028.opus")
    rows = [line.split("\t") for line in run_cli(*command, name)[1].splitlines()]
    assert [(row[0], len(row)) for row in rows] == [
        (r"x\t1111\tone\t1.00\ny\x1b\u2028.opus", column_count)
    ] * line_count


@pytest.mark.skipif(os.name != "posix", reason="needs control characters in a file name")
def test_a_file_name_cannot_add_a_line_to_a_table_or_an_error(run_cli):
    assert r"x\ny " in run_cli("evaluate", shutil.copy("m.tsv", "x\ny.tsv"))[1]
    assert re.fullmatch(r"error: x\\t\\x1b\\ny\.wav: .*\n", run_cli("recognize", "x\t\x1b\ny.wav")[2])


@pytest.mark.parametrize("command", ["recognize", "align"])
def test_ctm_is_sorted_and_sclite_scores_it(run_cli, command):
    samples, rate = soundfile.read("a.opus")
    duration, rows = len(samples) / rate, ["path\ttext\tstart\tend"]
    for name in ("b/call.wav", "a_call.wav", "a/call.wav"):
        Path(name).parent.mkdir(exist_ok=True)
        soundfile.write(name, [*samples, *samples], rate)
        rows += [f"{name}\t{TEXT}\t{start}\t{start + duration}" for start in (duration, 0)]
    Path("m.tsv").write_text("\n".join(rows))
    Path("h.ctm").write_text(ctm := run_cli(command, "m.tsv", "--format", "ctm")[1])
    keys = [(fields[0], float(fields[2])) for fields in map(str.split, ctm.splitlines())]
    names = ["a_call", "a_call-2", "b_call"]
    assert (keys, sorted(dict(keys))) == (sorted(keys), names)
    Path("reversed.ctm").write_text("\n".join(reversed(ctm.splitlines())))
    assert run_cli("rover", "reversed.ctm", "reversed.ctm")[1].split()[::6] == [name for name, _ in keys]
    if not shutil.which("sctk"):
        pytest.skip("needs NIST's SCTK")
    Path("r.stm").write_text("".join(f"{name} 1 ann 0 10 {TEXT} {TEXT}\n" for name in names))
    subprocess.run(["sctk", "ctmValidator", "-i", "h.ctm"], check=True)
    report = subprocess.check_output("sctk sclite -r r.stm stm -h h.ctm ctm -o sum stdout".split(), text=True)  # noqa: SIM905
    assert re.search(r"Sum/Avg *\| +3 +24 \|100\.0 ", report)


def test_text_output_gives_the_reason_for_no_number(run_cli):
    soundfile.write("silence.wav", [0.0] * 8000, 8000)
    lines = run_cli("recognize", "a.opus", "silence.wav", "--length", 7)[1].splitlines()
    assert [line.split("\t")[1] for line in lines] == ["(no number: too-short)", "(no number: no-input)"]


def test_help_lists_each_command_once_under_a_heading(run_cli):
    sections = run_cli("--help")[1].split("\n\n")[3:]
    commands = {section.partition(":")[0]: re.findall(r"^  (\w+)", section, re.MULTILINE) for section in sections}
    assert commands["Evaluation"] == ["evaluate", "compare"]
    assert sorted(name for names in commands.values() for name in names) == sorted(typer.main.get_command(app).commands)


def test_version(run_cli):
    assert run_cli("--version") == (0, f"soundscheme {version('soundscheme')}\n", "")
