"""Output formats of results and lattices, and the corpus commands."""

import csv
import shutil
from collections import defaultdict
from pathlib import Path

import networkx
import numpy as np
import pynini
import pytest
import soundfile
from matplotlib.image import imread
from praatio import textgrid

from corpora import SAMPLE_RATE, Utterance, read_audio, read_corpus
from corpora.labels import TimedWord, read_textgrid
from decoder import Recognizer
from decoder.cli.destination import format_answer
from decoder.output.formats import CSV_HEADER, CtmFormatter, format_csv_result
from decoder.recognition.demo import DEMO_MANIFEST
from decoder.recognition.result import Number, Refusal, Result
from tests.recordings import build_call


@pytest.fixture(scope="module")
def expected(pin_path):
    return Recognizer().recognize(pin_path)


def test_ctm_and_srt_formats(run_cli, pin_path, expected):
    rows = [line.split() for line in run_cli("recognize", pin_path, "--format", "ctm")[1].splitlines()]
    assert [(row[0], float(row[2]), row[4]) for row in rows] == [
        ("pin", word.start, word.word) for word in expected.words
    ]
    start, end = (
        f"00:00:0{time:.3f}".replace(".", ",") for time in (expected.numbers[0].start, expected.numbers[0].end)
    )
    assert run_cli("recognize", pin_path, "--format", "SRT")[1] == f"1\n{start} --> {end}\n0742\n\n"


def test_csv_escapes_spreadsheet_formulas(run_cli, pin_path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(pin_path, "=1+1,x.opus")
    recognized, missing = csv.DictReader(
        run_cli("recognize", "=1+1,x.opus", "missing.wav", "--format", "csv")[1].splitlines()
    )
    assert (recognized["path"], recognized["digits"], recognized["accepted"]) == ("'=1+1,x.opus", "'0742", "true")
    assert "No such file" in missing["error"]


def test_segments_of_one_file_share_a_textgrid(run_cli, pin_path, expected, tmp_path):
    samples = read_audio(pin_path).samples
    duration = len(samples) / SAMPLE_RATE
    soundfile.write(tmp_path / "twice.wav", [*samples, *samples], SAMPLE_RATE)
    (tmp_path / "m.tsv").write_text(f"path,start,end,text\ntwice.wav,0,{duration},0742\ntwice.wav,{duration},,0742\n")
    for command, tier in (("recognize", "variants"), ("align", "phones")):
        arguments = (command, tmp_path / "m.tsv", "--format", "textgrid", "--out", tmp_path / command)
        assert run_cli(*arguments)[0] == 0
        grid = textgrid.openTextgrid(str(tmp_path / command / "twice.TextGrid"), includeEmptyIntervals=False)
        assert [entry.label for entry in grid.getTier("words").entries] == expected.text.split() * 2
        assert grid.getTier("words").entries[5].start == pytest.approx(duration + expected.words[1].start, abs=0.05)
        assert (grid.maxTimestamp, tier in grid.tierNames) == (pytest.approx(2 * duration, abs=0.01), True)
        assert "it exists" in run_cli(*arguments)[2]


def test_recordings_with_same_stem_get_separate_files(run_cli, pin_path, tmp_path):
    for name in ("in/a/x.opus", "in/b/x.opus", "in/b/x.ogg"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(pin_path, tmp_path / name)
    run_cli("recognize", tmp_path / "in", "--format", "srt", "--out", tmp_path / "out")
    assert {path.relative_to(tmp_path / "out").as_posix() for path in tmp_path.rglob("*.srt")} == {
        "a/x.srt",
        "b/x.opus.srt",
        "b/x.ogg.srt",
    }


@pytest.fixture
def stereo_path(tmp_path):
    """Return the path of a stereo call with overlapping speech in its channels."""
    samples = np.column_stack([build_call(0.3, "phone", 4)[:80000], build_call(0.5, "amount", 4)[:80000]])
    soundfile.write(tmp_path / "call.wav", samples, SAMPLE_RATE)
    return tmp_path / "call.wav"


def parse_first_words(ctm_text):
    words_by_channel = defaultdict(list)
    for recording, channel, _, _, word, _ in map(str.split, ctm_text.splitlines()):
        words_by_channel[recording, channel].append(word)
    return {key: words[0] for key, words in words_by_channel.items()}


def test_each_format_separates_channels(run_cli, stereo_path, tmp_path):
    assert parse_first_words(run_cli("recognize", stereo_path, "--format", "ctm")[1]) == {
        ("call", "1"): "nine",
        ("call", "2"): "twelve",
    }
    assert parse_first_words(run_cli("recognize", stereo_path, "--format", "ctm", "--channel", 1)[1]) == {
        ("call", "2"): "twelve"
    }
    assert run_cli("recognize", stereo_path, "--format", "srt")[1].splitlines()[2::4] == [
        "[channel 0] 9144682",
        "[channel 1] 12305",
    ]
    [row] = csv.DictReader(run_cli("recognize", stereo_path, "--format", "csv")[1].splitlines())
    assert [row[column] for column in ("digits", "answer", "channels", "status")] == ["9144682 12305"] * 2 + [
        "0 1",
        "match",
    ]
    run_cli("recognize", stereo_path, "--format", "textgrid", "--out", tmp_path / "out")
    tiers = read_textgrid(tmp_path / "out/call.TextGrid")
    assert [label.text for index in (0, 1) for label in tiers[f"channel {index} - numbers"]] == ["9144682", "12305"]


@pytest.mark.parametrize("command", ["recognize", "align"])
def test_kaldi_directory_provides_channel_and_speaker_names(run_cli, stereo_path, tmp_path, command):
    tables = {
        "wav.scp": "a call.wav\nb call.wav",
        "segments": "u a 0 5 0\nv b 0 5 1",
        "text": "u 9144682\nv 12305",
        "utt2spk": "u ann\nv bob",
        "reco2file_and_channel": "a sw7 A\nb sw7 B",
    }
    for name, text in tables.items():
        (tmp_path / name).write_text(text)
    assert parse_first_words(run_cli(command, tmp_path, "--format", "ctm")[1]) == {
        ("sw7", "A"): "nine",
        ("sw7", "B"): "twelve",
    }
    assert run_cli(command, tmp_path, "--format", "textgrid", "--out", tmp_path / "out")[0] == 0
    shutil.copy(stereo_path, tmp_path / "out")
    first_words = [(utterance.speaker, utterance.text.split()[0]) for utterance in read_corpus(tmp_path / "out")]
    assert first_words == [("ann", "nine"), ("bob", "twelve")]


def test_ctm_names_are_unique_for_same_stem():
    paths = "in/a/x.wav", "in/b/x.wav", "in/b/x.mp3", "in/b/y.wav", "in/a/../b/y.wav"
    utterances = [Utterance(Path(path)) for path in paths]
    formatter, words = CtmFormatter(utterances), [TimedWord("one", 0, 1)]
    names = [formatter.format_words(utterance, words, 0)[0].split()[0] for utterance in utterances]
    assert names == ["a_x", "b_x_wav", "b_x_mp3", "y", "y"]


def test_rejected_segment_is_listed_among_numbers():
    numbers = Number("-5", -5, 0, 1, 1.0), Number("12", 12, 8, 9, 1.0)
    refused = (Refusal("unsure", "six", "6", (0,), 4, 5, 0.4),)
    result = Result("a", accepted=True, digits="-512", confidence=1.0, numbers=numbers, answer="-512", refused=refused)
    assert format_answer(result) == "-5 ? 12"
    [row] = csv.DictReader([CSV_HEADER, format_csv_result(result)])
    assert (row["digits"], row["refused"]) == ("'-5 12", "4.00-5.00 unsure")


def test_exported_lattices_have_the_same_best_path(run_cli, pin_path, expected, tmp_path):
    assert run_cli("lattice", pin_path, *(tmp_path / f"l.{suffix}" for suffix in ("slf", "fst", "png")))[0] == 0
    lattice = pynini.Fst.read(str(tmp_path / "l.fst"))
    assert pynini.shortestpath(lattice).project("output").rmepsilon().string(lattice.output_symbols()) == expected.text

    lines = [dict(field.split("=") for field in line.split()) for line in (tmp_path / "l.slf").read_text().splitlines()]
    graph = networkx.DiGraph()
    for link in (line for line in lines if "J" in line):
        cost = -sum(float(link.get(score, 0)) for score in "alr")
        link_node = "link", link["J"], link["W"]
        graph.add_weighted_edges_from([(link["S"], link_node, cost), (link_node, link["E"], 0)])
    path = networkx.bellman_ford_path(graph, "0", str(int(lines[1]["N"]) - 1))
    assert [word for _, _, word in path[1::2] if word != "!NULL"] == expected.text.split()
    assert imread(tmp_path / "l.png").std() > 0.05


def test_corpus_commands(run_cli, toy_manifest, pin_path, tmp_path):
    assert "toys 120 6" in " ".join(run_cli("corpus", "summary", toy_manifest)[1].split())
    assert run_cli("corpus", "validate", DEMO_MANIFEST)[0] == 0
    (tmp_path / "m.tsv").write_text(f"path\ttext\n{pin_path}\tzzyzzx\n{pin_path}\t42\nmissing.wav\tone\n")
    status, _, messages = run_cli("corpus", "validate", tmp_path / "m.tsv")
    assert (status, len(messages.splitlines())) == (1, 3)
    assert all(cause in messages for cause in ("m.tsv:3: the same audio as", "missing.wav", "no 'zzyzzx'"))
    assert "100 recordings of 5 named speakers" in run_cli("corpus", "split", toy_manifest, "--out", tmp_path)[1]
    assert run_cli("corpus", "convert", tmp_path / "test.tsv", tmp_path / "copy.tsv")[0] == 0
    assert (tmp_path / "copy.tsv").read_text() == (tmp_path / "test.tsv").read_text()
    assert "good morning" in run_cli("corpus", "bigram", DEMO_MANIFEST)[1]
