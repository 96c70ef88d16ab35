"""No command destroys an input, loses earlier results, or leaves transcripts readable by other users."""

import os
import shutil
import signal
import stat
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest

from corpora.atomic_write import open_atomic
from corpora.labels import Label, write_textgrid

requires_posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX's permissions and signals")
TEXT = "oh seven forty two"


@pytest.fixture
def directory(pin_path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("calls", "kaldi"):
        Path(name).mkdir()
    for name in ("pin.opus", "calls/pin.opus", "audio.slf"):
        shutil.copy(pin_path, name)
    for name in ("m.tsv", "train.tsv"):
        Path(name).write_text(f"path\ttext\tspeaker\npin.opus\t{TEXT}\ta\ncalls/pin.opus\t{TEXT}\tb\n")
    Path("results.json").write_text(f'{{"audio_filepath": "pin.opus", "text": "{TEXT}"}}\n')
    Path("pins.txt").write_text("0742\n1111\n")
    Path("by-row.tsv").write_text("path\tgrammar\npin.opus\tpins.txt\n")
    Path("kaldi/wav.scp").write_text(f"pin {tmp_path / 'pin.opus'}\n")
    Path("kaldi/text").write_text(f"pin {TEXT}\n")
    tiers = {"words": [Label(0, 1.5, TEXT)], "phones": [Label(0.1, 0.3, "OW"), Label(1, 1.1, "T")]}
    write_textgrid(Path("calls/pin.TextGrid"), tiers, 1.5)
    os.link("pin.opus", "linked")
    return tmp_path


def read_all_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "command",
    [
        "recognize pin.opus --out pin.opus",
        "recognize pin.opus --out calls/../pin.opus",
        "recognize pin.opus --out linked",
        "recognize m.tsv --out m.tsv",
        "recognize m.tsv --out calls/pin.opus",
        "recognize pin.opus --grammar pins.txt --out pins.txt",
        "recognize by-row.tsv --out pins.txt",
        "recognize pin.opus --lexicon sqlite:///pins.txt --out pins.txt",
        "recognize kaldi --out kaldi/text",
        "recognize calls --format textgrid --out calls",
        "align calls --format textgrid --out calls",
        "phones recognize calls/pin.opus --out calls",
        "stops measure calls/pin.opus --format textgrid --out calls",
        "stops fit m.tsv --out m.tsv",
        "stops draw pin.opus pin.opus",
        "phones classify --test m.tsv --draw pin.opus",
        "lattice audio.slf audio.slf",
        "corpus convert m.tsv m.tsv",
        "corpus convert kaldi kaldi/wav.scp",
        "corpus split train.tsv --out .",
        "compare results.json --out .",
    ],
)
def test_an_input_is_never_replaced(run_cli, directory, command):
    before = read_all_files(directory)
    status, _, stderr = run_cli(*command.split(), "--overwrite")
    assert (status, "one of the command's inputs" in stderr, read_all_files(directory)) == (1, True, before), stderr


def test_neither_standard_input_nor_the_lexicon_is_replaced(run_cli, directory, monkeypatch):
    run_cli("lexicon", "add", "two", "CH UW", "--lexicon", "l.db")
    before = read_all_files(directory)
    with Path("pin.opus").open() as redirected:
        monkeypatch.setattr("sys.stdin", redirected)
        assert "inputs" in run_cli("recognize", "-", "--out", "pin.opus", "--overwrite")[2]
    assert "inputs" in run_cli("lexicon", "export", "l.db", "--lexicon", "l.db", "--overwrite")[2]
    assert read_all_files(directory) == before


@requires_posix
@pytest.mark.parametrize(
    ("command", "out"),
    [
        ("recognize calls --out calls/out.tsv", "calls/out.tsv"),
        ("recognize pin.opus --rule R2 --out R2", "R2"),
        ("recognize pin.opus --grammar numbers --out numbers", "numbers"),
        ("recognize pin.opus --format srt --out .", "pin.srt"),
        ("recognize pin.opus --format textgrid --out .", "pin.TextGrid"),
        ("lattice pin.opus a.slf", "a.slf"),
        ("lattice pin.opus a.svg", "a.svg"),
        ("corpus convert kaldi new.tsv", "new.tsv"),
        ("lexicon export all.tsv", "all.tsv"),
    ],
)
def test_a_replaced_file_keeps_its_permissions(run_cli, directory, command, out):
    Path(out).write_text("old")
    Path(out).chmod(0o600)
    before = read_all_files(directory)
    assert "it exists" in run_cli(*command.split())[2]
    assert run_cli(*command.split(), "--overwrite")[0] == 0
    assert (stat.S_IMODE(Path(out).stat().st_mode), read_all_files(directory).keys()) == (0o600, before.keys())
    assert Path(out).stat().st_size > 20


def test_failed_run_keeps_earlier_results(run_cli, directory):
    run_cli("recognize", "pin.opus", "--out", "out.tsv")
    Path("out.tsv.partial").write_text("soundscheme journal\n")
    Path("missing.tsv").write_text("path\ttext\nmissing.wav\tone\n")
    before = read_all_files(directory)
    for bad_arguments in (["missing.wav"], ["missing.tsv"], ["pin.opus", "--scorer", "none"]):
        assert run_cli("recognize", *bad_arguments, "--out", "out.tsv", "--overwrite")[0] == 1
    assert run_cli("compare", "missing.tsv", "--out", ".", "--overwrite")[0] == 1
    assert read_all_files(directory) == before


def test_a_full_disk_leaves_the_old_file_and_names_it(run_cli, directory, monkeypatch):
    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    before = read_all_files(directory)
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    assert run_cli("corpus", "convert", "kaldi", "m.tsv", "--overwrite")[2] == "error: m.tsv: No space left on device\n"
    assert read_all_files(directory) == before


def test_no_open_file_is_deleted_or_moved(run_cli, directory, monkeypatch):
    """Windows refuses both."""
    operations = []

    def wrap_operation(operation):
        def record_call(path, *arguments, **options):
            operations.append(
                (path.name, str(path.absolute()) in [file.path for file in psutil.Process().open_files()])
            )
            return operation(path, *arguments, **options)

        return record_call

    for name in ("unlink", "replace"):
        monkeypatch.setattr(Path, name, wrap_operation(getattr(Path, name)))
    assert run_cli("recognize", "m.tsv", "--out", "out.tsv")[0] == 0
    assert ("out.tsv.partial", False) in operations
    assert {name for name, is_open in operations if is_open} == {".out.tsv.lock"}  # filelock deletes it on Windows.


@requires_posix
def test_links_are_followed_and_pipes_are_written_to(run_cli, directory):
    Path("link.tsv").symlink_to("pins.txt")
    with open_atomic(Path("link.tsv")) as file:
        file.write(b"new")
    assert (Path("link.tsv").is_symlink(), Path("pins.txt").read_text()) == (True, "new")
    os.mkfifo("pipe")
    received = []
    reader = threading.Thread(target=lambda: received.append(Path("pipe").read_text()), daemon=True)
    reader.start()
    assert run_cli("recognize", "pin.opus", "--out", "pipe")[0] == 0
    reader.join(10)
    assert ("\t0742\t" in received[0], Path("pipe").is_fifo()) == (True, True)


@requires_posix
@pytest.mark.parametrize(("signal_number", "jobs"), [("SIGINT", "2"), ("SIGTERM", "1"), ("SIGKILL", "2")])
def test_interrupted_batch_leaves_private_journal_and_resumes(run_cli, directory, signal_number, jobs):
    Path("many.tsv").write_text("path\n" + "pin.opus\n" * 300)
    before, journal, signal_number = (
        read_all_files(directory),
        directory / "all.csv.partial",
        signal.Signals[signal_number],
    )
    arguments = ["recognize", "many.tsv", "--format", "csv", "--out", "all.csv"]
    command = [sys.executable, "-m", "decoder", *arguments, "--jobs", jobs]
    with subprocess.Popen(command, stderr=subprocess.PIPE, process_group=0, preexec_fn=restore_sigint) as process:
        while process.poll() is None and not (journal.exists() and journal.read_bytes().count(b"\n") > 3):
            time.sleep(0.005)
        send_signal = os.killpg if signal_number is signal.SIGINT else os.kill  # A terminal signals the workers too.
        send_signal(process.pid, signal_number)
        stderr = process.communicate()[1]  # Returns only when the workers, which share the pipe, have exited.
    assert (process.returncode, stderr) == (
        -signal_number if signal_number is signal.SIGKILL else 128 + signal_number,
        b"",
    )
    expected = {journal, directory / ".all.csv.lock"} if signal_number is signal.SIGKILL else {journal}
    assert (read_all_files(directory).keys() - before.keys(), stat.S_IMODE(journal.stat().st_mode)) == (expected, 0o600)
    assert "Resuming from" in run_cli(*arguments)[2]
    header, row = run_cli("recognize", "pin.opus", "--format", "csv")[1].splitlines()
    assert (Path("all.csv").read_text().splitlines(), journal.exists()) == ([header, *[row] * 300], False)


def restore_sigint():
    """The tests may be a shell's background job, whose children ignore Ctrl-C."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@requires_posix
@pytest.mark.parametrize(
    "statement",
    [
        "interrupt()",
        "ctypes.CFUNCTYPE(None)(interrupt)()",
        "try: interrupt()\n    except KeyboardInterrupt: raise SystemError",
        "try: interrupt()\n    except KeyboardInterrupt: time.sleep(60)",
    ],
    ids=["in Python", "in a callback from C", "turned into another error", "swallowed"],
)
def test_sigint_exits_silently_from_any_context(statement):
    program = (
        "import ctypes, signal, time\nfrom decoder.cli.interruption import handle_signals\n"
        "def interrupt(): signal.raise_signal(signal.SIGINT)\n"
        f"with handle_signals():\n    {statement}\n    print('continued')"
    )
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, preexec_fn=restore_sigint)
    assert (process.returncode, process.stdout, process.stderr) == (130, b"", b"")
