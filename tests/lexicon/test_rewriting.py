import pytest

from lexicon import LexiconError
from lexicon.rewriting import read_rewrite_rules
from lexicon.transducers import apply_rewrite_rules


@pytest.mark.parametrize(
    ("rules", "pronunciation", "expected"),
    [
        ("TH -> T", "TH R IY", {"T R IY"}),
        ("s \u2192 sh // as people type it", "S IH K S", {"SH IH K S", "S IH K SH", "SH IH K SH"}),
        ("S -> 0 / _ #", "S IH K S", {"S IH K"}),
        ("N -> L / # _", "N AY N", {"L AY N"}),
        ("vowel = EY IY\nT -> D / vowel _ vowel", "T EY T IY", {"T EY D IY"}),
        ("stop = T K\n0 -> AH / stop _ #", "EY T", {"EY T AH"}),
        ("N T -> N\nEH -> AH", "T W EH N T IY", {"T W EH N IY", "T W AH N T IY"}),
        ("OW -> 0", "OW", set()),
    ],
)
def test_rules_propose_variants(tmp_path, english, rules, pronunciation, expected):
    (tmp_path / "rules").write_text(rules, encoding="utf-8-sig")
    [rewrites] = apply_rewrite_rules(
        [tuple(pronunciation.split())], read_rewrite_rules(tmp_path / "rules", english.phones), english.phones
    )
    assert {" ".join(phones) for phones in rewrites} == expected


@pytest.mark.parametrize(
    ("line", "message"),
    [("TH -> Q", "'Q' is neither"), ("TH T", "expected OLD"), ("T -> v", "not a class"), ("0 -> 0", "changes nothing")],
)
def test_invalid_rule_error_names_the_line(tmp_path, english, line, message):
    (tmp_path / "rules").write_text(f"v = IY EY\n{line}")
    with pytest.raises(LexiconError, match=f"rules:2: .*{message}"):
        read_rewrite_rules(tmp_path / "rules", english.phones)
