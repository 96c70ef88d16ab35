import tempfile
from pathlib import Path

import numpy as np
import pynini
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lexicon import (
    Count,
    Lexicon,
    LexiconError,
    Rule,
    Variant,
    compute_variant_log_weights,
    estimate_variant_probabilities,
    load_language,
)
from lexicon.editing import plan_import
from lexicon.formats import FORMATS, format_dictionary, read_dictionary
from lexicon.formats.openfst import build_openfst_files

PLS = """<?xml version="1.0"?><lexicon xmlns="http://www.w3.org/2005/01/pronunciation-lexicon" alphabet="ipa">
<lexeme><grapheme>Twenty</grapheme><phoneme>\u02c8tw\u025b.ni</phoneme>
<phoneme prefer="true">\u02c8tw\u025bnti\u02d0</phoneme>
</lexeme></lexicon>"""
SAMPLES = {
    "cmudict 0.7": (";;; notes\nTWENTY  T W EH1 N T IY0\nTWENTY(1)  T W EH1 N IY0\n", None),
    "cmudict": ("twenty T W EH1 N T IY0 # slow\ntwenty(2) T W EH1 N IY0\n", None),
    "kaldi": ("\ufeff<unk> SPN\r\n!SIL SIL\r\n\r\ntwenty t w eh n t iy\r\ntwenty\tt w eh n iy", None),
    "kaldi-prob": ("twenty 1.0 T W EH N T IY\ntwenty 5e-1 T W EH N IY\n", 0.5),
    "kaldi-silprob": ("twenty 1 0.2 1.1 0.9 T W EH N T IY\ntwenty 0.5 0.2 1 1 T W EH N IY\n", 0.5),
    "mfa": (
        "twenty\t0.99\t0.1\t1.0\t1.0\tt\u02b0 w \u025b n t i\ntwenty\t0.5\t0.1\t1.0\t1.0\tt w \u025b \u0272 i\n",
        0.5,
    ),
    "mfa, 2 or 3 numbers": ("twenty\t1.0\t0.1\tT W EH N T IY\ntwenty\t0.5\t0.1\t1.0\tT W EH N IY\n", 0.5),
    "htk": ("SENT-END [] sil\nTWENTY [20] 0.5 t w eh n t iy sp\nTWENTY [20] 0.5 t w eh n iy sp\n", 0.5),
    "pls": (PLS, None),
    "spreadsheet": (
        "Ours\n\nWord;Pronunciation;Probability\ntwenty;T W EH N T IY;1\n;;\ntwenty;T W EH N IY;0,5\n",
        0.5,
    ),
}


@pytest.mark.parametrize(("content", "probability"), SAMPLES.values(), ids=SAMPLES)
def test_every_format_is_read(tmp_path, english, content, probability):
    (tmp_path / "d").write_bytes(content.encode())
    entries = read_dictionary(tmp_path / "d", english)
    assert [(entry.variant.word, entry.variant.pronunciation) for entry in entries] == [
        ("twenty", "T W EH N T IY"),
        ("twenty", "T W EH N IY"),
    ]
    assert entries[1].probability == probability


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("one W AH N\ntwo T QQ", "d:2: the language has no phone 'QQ'"),
        ("one W AH N\ntwo", "d:2: expected a word and then its phones"),
        ("one -1 W AH N", "d:1: the probability must be"),
        ("one 1 1 1 1 1 W AH N", "d:1: expected at most 4 numbers"),
        ("word;phones;count\none;W AH N;1,234", "d:2: the count 1,234 is ambiguous"),
        ("word;phones;count\none;W AH N;2,5\noh;OW;1.200", "d:3: the count 1.200 is ambiguous"),
        ("word,phones,count\none,W AH N,nan", "d:2: the count must be"),
        ("<lexicon><lexeme>", "not a well-formed PLS file .*line 1"),
        ('<!DOCTYPE l [<!ENTITY a "aa">]><lexicon>&a;</lexicon>', "EntitiesForbidden"),
        ("\n", "no pronunciations"),
    ],
)
def test_invalid_dictionary_error_names_the_line(tmp_path, english, content, message):
    (tmp_path / "d").write_text(content)
    with pytest.raises(LexiconError, match=message):
        read_dictionary(tmp_path / "d", english)


def test_every_invalid_entry_is_reported(tmp_path, english):
    (tmp_path / "d").write_text("a AH\nb B OX\nc S IY\nd TT\ne\n")
    with pytest.raises(LexiconError, match=r"d:2: .*'OX'.*d:4: .*'TT'.*d:5: expected"):
        read_dictionary(tmp_path / "d", english)


@pytest.mark.parametrize(
    ("ipa", "expected"),
    [
        ("\u02c8k\u0254t.\u0283\u026ap", "K AO T SH IH P"),
        ("\u0259\u02c8w\u025b\u0279", "AH W EH R"),
        ("\u02c8s\u0254.\u026a\u014b", "S AO IH NG"),
        ("\u02c8s\u0254\u02d0\u026a\u014b", "S AO IH NG"),
        ("\u02c8t\u0283\u0254\u026as", "CH OY S"),
    ],
)
def test_no_phone_spans_two_syllables(english, ipa, expected):
    assert " ".join(english.phone_set.parse(ipa, ipa=True)) == expected


@pytest.mark.parametrize(
    ("transcription", "expected"),
    [
        ("eː ʈ", "EY T"),
        ("f ɒː", "F AO"),
        ("ʋ ə n", "V AH N"),
        ("h ə n ɖ ɹ ɛ ɖ", "HH AH N D R EH D"),
        ("tʷ ɛ ɫ v", "T W EH L V"),
        ("h aː f", "HH AA F"),
        ("h a ʃ", "HH AE SH"),
        ("s ɛ v n̩", "S EH V AH N"),
        ("ˈdʌbl̩", "D AH B AH L"),
        ("t̠͡ʃeɪ̯nd͡ʒ", "CH EY N JH"),
        ("s eh v ax n", "S EH V AH N"),
        ("s eh v en", "S EH V AH N"),
        ("z ia r ow", "Z IH AH R OW"),
    ],
)
def test_mfa_ipa_and_extended_arpabet_map_to_cmudict_phones(english, transcription, expected):
    assert " ".join(english.phone_set.parse(transcription)) == expected


def test_every_phone_of_the_mfa_english_dictionary_is_known(english):
    inventory = """a aj aw aː b bʲ c cʰ cʷ d dʒ dʲ d̪ e ej eː f fʲ h i iː j k kp kʰ kʷ l m mʲ m̩ n o ow oː p pʰ pʲ pʷ
    s t tʃ tʰ tʲ tʷ t̪ u uː v vʲ w z æ ç ð ŋ ɐ ɑ ɑː ɒ ɒː ɔ ɔj ɖ ə əw ɚ ɛ ɛː ɜ ɜː ɝ ɟ ɟʷ ɡ ɡʷ ɪ ɫ ɲ ɹ ɾ
    ʃ ʈ ʈʲ ʈʷ ʉ ʉː ʊ ʋ ʎ ʒ θ"""
    phones = {phone for symbol in inventory.split() for phone in english.phone_set.parse(symbol, ipa=True)}
    assert phones == set(english.phones)


def test_segment_label_names_one_phone(english):
    labels = ["n̩", "tʷ", "ax", "uw1", "ts", "?"]
    assert list(map(english.phone_set.find_phone, labels)) == ["N", "T", "AH", "UW", None, None]


def test_ascii_line_in_an_ipa_dictionary_is_ipa(tmp_path, english):
    (tmp_path / "d").write_text("two\tʈ ʉː\nfive\tf aj v\n")
    assert [entry.variant.pronunciation for entry in read_dictionary(tmp_path / "d", english)] == ["T UW", "F AY V"]


def test_unusable_pls_entries_are_skipped_with_a_warning(tmp_path, english, caplog):
    unusable = """<lexeme><grapheme>twenty one</grapheme><phoneme>twɛnti wʌn</phoneme></lexeme>
    <lexeme><grapheme>k</grapheme><alias>thousand</alias></lexeme>
    <lexeme><grapheme>nil</grapheme><phoneme alphabet="x-sampa">nIl</phoneme></lexeme></lexicon>"""
    (tmp_path / "d").write_text(PLS.replace("</lexicon>", unusable))
    assert [entry.variant.word for entry in read_dictionary(tmp_path / "d", english)] == ["twenty"] * 2
    assert "3 of its entries: 'twenty one' (several words), 'k' (no phoneme), 'nil' (SAMPA" in caplog.text


phones = st.lists(st.sampled_from(load_language("en").phones), min_size=1, max_size=4).map(tuple)
variants = st.builds(Variant, st.sampled_from(["a", "'em", "o'k", "=sum", "<b>&", "3d", "\u00e9"]), phones)
lexicons = st.dictionaries(variants, st.integers(0, 50), min_size=1, max_size=6).map(
    lambda counts: Lexicon(tuple(counts), tuple(Count(v, n / 4, "=ann", "g") for v, n in counts.items() if n))
)


@pytest.mark.parametrize("format", FORMATS)
@settings(max_examples=25)
@given(lexicon=lexicons)
def test_export_import_round_trip(english, format, lexicon):
    with tempfile.TemporaryDirectory() as directory:
        (Path(directory) / "d").write_bytes(format_dictionary(lexicon, english, format).encode())
        changeset = plan_import(Lexicon(()), read_dictionary(Path(directory) / "d", english), "d")
    imported = Lexicon(tuple(changeset.added), tuple(changeset.counts)).select_words(lexicon.words)
    original = lexicon.select_words(lexicon.words)
    assert imported.variants == original.variants
    if format in ("kaldi-prob", "kaldi-silprob", "mfa", "htk", "table"):
        assert estimate_variant_probabilities(imported) == pytest.approx(
            estimate_variant_probabilities(original), abs=1e-4
        )
    if format == "table":
        assert set(imported.counts) == set(original.counts)


def test_table_export_escapes_spreadsheet_formulas(english):
    variant = Variant("=cmd", ("AH",), "@x")
    table = format_dictionary(Lexicon((variant,), (Count(variant, 1, "+1", "-1"),)), english, "table")
    assert table.splitlines()[1].split("\t") == ["'=cmd", "AH", "1", "'+1", "'-1", "'@x", "1"]


@pytest.mark.parametrize("rule", Rule)
def test_exported_transducers_compose_with_the_weights_of_the_rule(english, rule):
    word_fst = english.get_fst("digits")
    lexicon = english.numerals.select_words(word_fst.words)
    weights = compute_variant_log_weights(rule, lexicon, estimate_variant_probabilities(lexicon), prune=0.1)
    files = build_openfst_files(rule, lexicon, weights, word_fst, english.phones)
    graph = pynini.compose(*(pynini.Fst.read_from_string(files[name]) for name in ("L.fst", "G.fst")))
    labels = dict(line.split() for line in files["phones.txt"].decode().splitlines())
    phone_acceptor = pynini.accep(
        "".join(f"[{labels[phone]}]" for phone in ["T", "R", "IY", "<sil>", "T", "UW"]), arc_type=graph.arc_type()
    )
    paths = pynini.compose(phone_acceptor, graph)
    expected = (
        weights[lexicon.ids[Variant("three", ("T", "R", "IY"))]] + weights[lexicon.ids[Variant("two", ("T", "UW"))]]
    )
    actual = -float(pynini.shortestdistance(paths, reverse=True)[paths.start()]) if paths.num_states() else -np.inf
    assert actual == pytest.approx(expected, abs=1e-4)
    assert np.isfinite(actual) == (rule is not Rule.R0)
