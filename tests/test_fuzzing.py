"""For any file content, a reader returns a result or raises an actionable error.

Each test also requires correct results, so that a reader cannot pass by rejecting everything.
"""

import json
import re
import shutil
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corpora import read_audio, read_corpus
from corpora.labels import read_ctm, read_timit
from decoder import DecoderError, Model, Recognizer
from decoder.graph import compiled
from decoder.runtime.errors import USER_ERRORS
from lexicon import LexiconError, load_language
from lexicon.formats import FORMATS, format_dictionary, read_dictionary
from lexicon.grammar.arpa import estimate_bigram
from lexicon.grammar.loader import build_grammar
from lexicon.rewriting import read_rewrite_rules
from tests.recordings import encode_wav, load_clip, write_with_ffmpeg

ENGLISH = load_language("en")
EDGE_CASE_TOKENS = [
    *"\0\n\r\t \"'\\,;|=<>[](){}/*+#-._0²٣é\ufeff\u2028",
    *("", "nan", "inf", "-1", "1e999", "1e-400", "9" * 5000, "null", "[]", "{}", "true", "../", "x" * 300),
]


def read_grammar_words(path):
    return build_grammar(str(path), ENGLISH).words


def read_english_dictionary(path):
    return read_dictionary(path, ENGLISH)


def read_kaldi_directory(path):
    (path.parent / "a.wav").touch()
    (path.parent / "wav.scp").write_text("a a.wav\n")
    return read_corpus(path.parent)


CUT = {
    "id": "c", "start": 0.5, "duration": 1, "channel": 0, "type": "MonoCut",
    "supervisions": [{"id": "s", "recording_id": "a", "start": 0, "duration": 1, "channel": 0, "text": "one", "speaker": "x"}],
    "recording": {"id": "a", "sources": [{"type": "file", "channels": [0], "source": "a.wav"}]},
}  # fmt: skip
SAMPLES = {
    "g.jsgf": (read_grammar_words, "#JSGF V1.0;\ngrammar g;\npublic <a> = [please] (/9/ pay | /1.5/ <b>)+ {x} | 911;\n<b> = <digit>* [<b>];"),
    "g.arpa": (read_grammar_words, estimate_bigram([["go", "stop"], ["stop"]])),
    "g.txt": (read_grammar_words, "Accounts\n0742\n(555) 12-34 # a note\n"),
    "m.tsv": (read_corpus, 'path\ttext\tstart\tend\tchannel\tgrammar\na.wav\t"one, two"\t0.5\t2\t1\tdigits\n'),
    "nemo.jsonl": (read_corpus, '{"audio_filepath": "a.wav", "text": "one", "offset": 1.0, "duration": 2}\n'),
    "cuts.jsonl": (read_corpus, json.dumps(CUT)),
    "segments": (read_kaldi_directory, "u a 0.5 1.5\nv a 2 -1\n"),
    "a.ctm": (read_ctm, "a 1 0.5 0.25 one 0.9\n"),
    "a.phn": (read_timit, "0 100 h#\n100 200 t\n"),
    "rewrites.txt": (lambda path: read_rewrite_rules(path, ENGLISH.phones), "v = AA IY\nR -> 0 / v _ # // x\n0 -> AH / T _\n"),
    "l.toml": (lambda path: load_language(path).numerals.variants, 'name = "E"\n[digits]\nnul = 0\nunu = 1\n[words]\nnul = { standard = "n u l" }\nunu = ["u n u"]\n[weights]\nnul = 0.5\n'),
    **{f"{name}.dict": (read_english_dictionary, format_dictionary(ENGLISH.numerals.select_words({"oh", "two"}), ENGLISH, name)) for name in FORMATS},
}  # fmt: skip


@pytest.mark.parametrize("name", SAMPLES)
def test_encoding_and_line_endings_do_not_change_the_result(name, tmp_path):
    read, sample = SAMPLES[name]
    path = tmp_path / name
    path.write_text(sample, encoding="utf-8")
    expected = read(path)
    assert expected
    for encoding, newline in (("utf-8-sig", "\r\n"), ("utf-16", "\n")):
        path.write_text(sample + "\n\n", encoding=encoding, newline=newline)
        assert read(path) == expected


@pytest.mark.parametrize("name", SAMPLES)
def test_damaged_text(name, tmp_path):
    read, sample = SAMPLES[name]
    path, tokens = tmp_path / name, re.findall(r"[\w.]+|\W", sample)
    outcomes = {}

    @settings(max_examples=200)
    @given(
        st.lists(
            st.tuples(st.integers(0, len(tokens) - 1), st.sampled_from(EDGE_CASE_TOKENS + tokens), st.booleans()),
            max_size=4,
        )
    )
    def check_mutation(mutations):
        mutated = list(tokens)
        for index, text, inserted in mutations:
            mutated[index] = text + tokens[index] if inserted else text
        path.write_text("".join(mutated), encoding="utf-8", newline="")
        try:
            read(path)
            outcome = "read"
        except USER_ERRORS as error:
            outcome = "rejected" if str(tmp_path) in str(error) or name in str(error) else f"names no file: {error}"
        outcomes["".join(mutated)] = outcome

    check_mutation()
    assert outcomes.pop(sample) == "read"
    assert set(outcomes.values()) == {"read", "rejected"}


@pytest.mark.parametrize("kind", ["WAV", "FLAC", "OGG", "MP3", "NIST", "m4a", "webm"])
def test_damaged_audio(kind, tmp_path):
    samples, rng = load_clip("pin")[:6000], np.random.default_rng(0)
    if kind.isupper():
        content = encode_wav(samples, format=kind)
    else:
        content = write_with_ffmpeg(tmp_path / f"a.{kind}", samples, "aac" if kind == "m4a" else "libopus").read_bytes()
    path = tmp_path / "damaged"
    path.write_bytes(content)
    expected = read_audio(path).samples
    assert len(expected) == pytest.approx(len(samples), abs=1200)  # Lossy codecs pad to whole frames.
    assert np.correlate(expected, samples, "same").max() > 0.9 * np.linalg.norm(expected) * np.linalg.norm(samples)

    outcomes = Counter()
    for _ in range(60):
        damaged = np.frombuffer(content, np.uint8).copy()
        damaged[rng.integers(rng.choice([60, len(content)]), size=3)] = rng.integers(256, size=3)
        path.write_bytes(damaged.tobytes())
        try:
            actual = read_audio(path).samples
        except USER_ERRORS as error:
            outcomes["rejected" if str(path) in str(error) else f"names no file: {error}"] += 1
            continue
        assert np.isfinite(actual).all()
        outcomes["complete" if len(actual) == len(expected) else "resized"] += 1
    assert outcomes.keys() <= {"rejected", "complete", "resized"}
    # Every page of Ogg and every frame of FLAC has a checksum, so almost any damage to them is detected.
    assert outcomes["rejected" if kind in ("OGG", "FLAC") else "complete"] >= 15


@pytest.mark.parametrize(
    "rules",
    [
        "(one | two)* one " + "(one | two) " * 40,
        "[one] " * 20_000,
        "(/1/ one | /9/ two)* three | (/9/ one | /1/ two)* four",
        "<b> " * 3000 + "; <b> = " + " | ".join(["<VOID>"] * 3000),
        " | ".join(map(str, range(10**9, 10**9 + 5000))),
    ],
    ids=["exponential", "quadratic", "not determinizable", "empty alternatives", "numeric literals"],
)
def test_exploding_grammar_is_rejected(rules, tmp_path, monkeypatch):
    monkeypatch.setattr(compiled, "MAX_COMPILE_SECONDS", 2)
    (tmp_path / "g.jsgf").write_text(f"public <a> = {rules};")
    with pytest.raises(LexiconError, match=r"g\.jsgf(:1)?: .*(limit|past|exceed)"):
        Recognizer(grammar=tmp_path / "g.jsgf")


class FileCreatingPickle:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (self.path, "w")


@pytest.mark.parametrize(
    ("pattern", "array", "change"),
    [
        ("tying.npz", "table", lambda table, _: table - 1),
        ("tying.npz", "table", lambda table, _: table // 2),
        ("gmm.npz", "sizes", lambda sizes, _: sizes * 2),
        ("gmm.npz", "means", lambda means, _: means * np.nan),
        ("small.npz", "weight", lambda weight, _: weight[1:]),
        ("gmm.npz", "sizes", lambda _, path: np.array([FileCreatingPickle(path)])),
    ],
)
def test_untrusted_model_cannot_run_code_or_index_out_of_bounds(tmp_path, pattern, array, change):
    model = shutil.copytree(
        Model.load().directory, tmp_path / "model", ignore=shutil.ignore_patterns("base*", "large*", "trap*")
    )
    for path in model.glob(pattern):
        with np.load(path) as stored:
            arrays = dict(stored)
        np.savez(path, **arrays | {array: change(arrays[array], tmp_path / "ran")})
    with pytest.raises(DecoderError, match="damaged"):
        Recognizer(model=model, scorer="gmm,small")
    assert not (tmp_path / "ran").exists()
