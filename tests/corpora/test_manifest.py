import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpora import CorpusError, ManifestError, Utterance, read_corpus, read_manifest, write_manifest

VARIATIONS = {
    "clean": "path\ttext\tspeaker\nin/a.wav\tone two\tann\nb.wav\t\t\n",
    "commas and quotes": '"path","text","speaker"\n"in/a.wav", "one two",ann\nb.wav,,\n',
    "semicolons from a spreadsheet": "\ufeffPath;Text;Speaker;;\r\nin\\a.wav;one two;ann;;\r\n;;;;\r\nb.wav;;;;\r\n",
    "a title and blank lines": "Calls, March\n\n PATH \ttext\tspeaker\n\nin/a.wav\t one two \tann\nb.wav\n\n",
    "other columns and order": "speaker|age|text|path\rann|40|one two|in/a.wav\r|||b.wav",
    "concatenated": "path,text,speaker\nin/a.wav,one two,ann\npath,text,speaker\nb.wav,,\n",
}


@pytest.mark.parametrize("content", VARIATIONS.values(), ids=VARIATIONS)
def test_format_variations_give_equal_utterances(tmp_path, content):
    (tmp_path / "m.tsv").write_bytes(content.encode())
    utterances = [replace(utterance, origin="") for utterance in read_manifest(tmp_path / "m.tsv")]
    assert utterances == [Utterance(tmp_path / "in/a.wav", "one two", "ann"), Utterance(tmp_path / "b.wav", "")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no header"),
        (b"path\ttext\n", "no recordings"),
        (b"path\nx.wav", "m.tsv:1: the header has no 'text'"),
        (b"path,text\na.wav,one\nb.wav,one, two", "m.tsv:3: more cells"),
        (b"path\ttext\na.wav one", "m.tsv:2: the cells are not separated"),
        (b"path\ttext\n\tone", "m.tsv:2: the path is empty"),
        (b"path\ttext\ttext\na\tb\tc", "m.tsv:1: the column 'text' appears twice"),
        (bytes(range(256)) * 4, "m.tsv: not a text file"),
        (b"path\ttext\na\0.wav\tone" + b"\nb.wav\ttwo" * 50, "m.tsv:2: .*NUL"),
    ],
)
def test_malformed_manifest_error_names_line_and_cause(tmp_path, content, message):
    (tmp_path / "m.tsv").write_bytes(content)
    with pytest.raises(ManifestError, match=message):
        read_manifest(tmp_path / "m.tsv", need_text=True)


@pytest.mark.parametrize("separator", "\t,")
@pytest.mark.parametrize("last_cell", ["six", 'six"', '"six"'])
def test_unmatched_quote_consumes_no_rows_or_cells(tmp_path, separator, last_cell):
    content = f'path,text,speaker\na.wav,"one,ann\nb.wav,two,bob\nc.wav,{last_cell},cy'
    (tmp_path / "m.tsv").write_text(content.replace(",", separator))
    actual = [(utterance.text.strip('"'), utterance.speaker) for utterance in read_manifest(tmp_path / "m.tsv")]
    assert actual == [("one", "ann"), ("two", "bob"), ("six", "cy")]


@pytest.mark.parametrize(
    ("encoding", "speaker"),
    [("utf-16", "Zo\u00eb"), ("utf-16-be", "Ann"), ("cp1252", "Jos\u00e9"), ("cp1251", "Олена"), ("utf-8", "\u20ac")],
)
def test_excel_encodings_are_detected(tmp_path, encoding, speaker):
    (tmp_path / "m.txt").write_bytes(f"path\ttext\tspeaker\r\na.wav\tone two\t{speaker}\r\n".encode(encoding))
    assert [(utterance.text, utterance.speaker) for utterance in read_corpus(tmp_path / "m.txt")] == [
        ("one two", speaker)
    ]


def test_channel_may_be_written_as_float(tmp_path):
    (tmp_path / "m.csv").write_text("path,channel\na.wav,1.0\nb.wav,\n")
    assert [utterance.channel for utterance in read_manifest(tmp_path / "m.csv")] == [1, None]


def test_quoted_cell_may_contain_a_newline(tmp_path):
    (tmp_path / "m.tsv").write_text('path\ttext\na.wav\t"one\ntwo"\nb.wav\tsix\n')
    assert [(utterance.text, utterance.origin[-1]) for utterance in read_manifest(tmp_path / "m.tsv")] == [
        ("one\ntwo", "2"),
        ("six", "4"),
    ]


cells = st.text("ab ,;|\t\"'\u0436", min_size=1).filter(lambda text: text == text.strip())


@given(st.lists(st.tuples(cells, cells), min_size=1, max_size=4))
def test_write_and_read_round_trip(pairs):
    with tempfile.TemporaryDirectory() as directory:
        utterances = [Utterance(Path(directory) / "a.wav", text, speaker) for text, speaker in pairs]
        write_manifest(Path(directory) / "m.tsv", utterances)
        assert [replace(utterance, origin="") for utterance in read_manifest(Path(directory) / "m.tsv")] == utterances


def test_directory_is_read_as_its_audio_files(tmp_path):
    (tmp_path / "deep").mkdir()
    with pytest.raises(CorpusError, match="no audio files"):
        read_corpus(tmp_path)
    for name in ("b.WAV", "deep/a.flac", "notes.md", "._b.wav"):
        (tmp_path / name).touch()
    assert [utterance.path.name for utterance in read_corpus(tmp_path)] == ["b.WAV", "a.flac"]
