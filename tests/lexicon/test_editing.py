import numpy as np
import pytest

from lexicon import (
    Count,
    Lexicon,
    LexiconError,
    Rule,
    Variant,
    compute_variant_log_weights,
    estimate_variant_probabilities,
)
from lexicon.editing import limit_variant_count, plan_addition, plan_import, plan_pruning, validate_lexicon
from lexicon.formats import DictionaryEntry, read_dictionary

THREE, TREE, FREE = (Variant("three", (onset, "R", "IY")) for onset in ("TH", "T", "F"))
LEXICON = Lexicon((THREE, TREE), (Count(THREE, 5000),))


def test_added_variant_survives_pruning_despite_large_counts():
    lexicon = LEXICON.with_variants(plan_addition(LEXICON, "three", FREE.phones).added)
    keep_mask = np.isfinite(
        compute_variant_log_weights(Rule.R3, lexicon, estimate_variant_probabilities(lexicon), prune=0.1)
    )
    assert keep_mask.tolist() == [True, False, True]
    with pytest.raises(LexiconError, match="already"):
        plan_addition(lexicon, "three", THREE.phones)


def test_pruning_keeps_a_variant_that_one_speaker_needs():
    assert plan_pruning(LEXICON, 0.1).removed == [TREE]
    assert plan_pruning(LEXICON.with_counts([Count(TREE, 5, "sean")]), 0.1).removed == []


SMALL_COUNTS = Lexicon((THREE, TREE), (Count(THREE, 59), Count(TREE, 19)))
EMPTY = Lexicon(())


@pytest.mark.parametrize(
    ("before", "lines", "expected"),
    [
        (EMPTY, "three TH R IY\nthree 0.1 T R IY", [1 / 1.1, 0.1 / 1.1]),
        (EMPTY, "three 0.99 0.1 1 1 TH R IY\nthree T R IY", [0.99 / 1.99, 1 / 1.99]),
        (LEXICON, "three 0.2 TH R IY\nthree 0.8 T R IY", [0.2, 0.8]),
        (SMALL_COUNTS, "three 0.05 F R IY", np.array([1, 1 / 3, 0.05]) / (1.05 + 1 / 3)),
        (SMALL_COUNTS, "three 1.0 F R IY", np.array([1, 1 / 3, 1]) / (2 + 1 / 3)),
        (SMALL_COUNTS, "three 0.05 TH R IY", [0.05 / 1.05, 1 / 1.05]),
        (SMALL_COUNTS, "three 1 TH R IY\nthree 0.5 F R IY", np.array([1, 1 / 3, 0.5]) / (1.5 + 1 / 3)),
        (SMALL_COUNTS, "three [3] 0.2 F R IY", [0.6, 0.2, 0.2]),
        (SMALL_COUNTS, "word,phones,probability\nthree,F R IY,0.2\nthree,T R IY,", [0.6, 0.2, 0.2]),
        (SMALL_COUNTS, "three F R IY", np.array([60, 20, 15]) / 95),
    ],
)
def test_imported_probabilities_follow_the_format_convention(tmp_path, english, before, lines, expected):
    (tmp_path / "d").write_text(lines)
    entries = read_dictionary(tmp_path / "d", english)
    changeset = plan_import(before, entries, "d")
    after = Lexicon(
        tuple({variant: variant for variant in [*before.variants, *changeset.added]}.values()), before.counts
    )
    assert estimate_variant_probabilities(after) == pytest.approx(expected, abs=1e-4)
    assert not changeset.counts
    assert not plan_import(after, entries, "d").added


def test_imported_counts_are_not_counted_twice():
    entries = [DictionaryEntry(THREE, count=Count(THREE, 5000)), DictionaryEntry(TREE, count=Count(TREE, 7, "sean"))]
    assert plan_import(LEXICON, entries, "file").counts == [Count(TREE, 7, "sean")]


def test_smaller_variant_limits_give_subsets(english):
    small, middle, large = (limit_variant_count(english.numerals, target) for target in (1.3, 1.9, 3.1))
    assert [round(lexicon.variability, 1) for lexicon in (small, middle, large)] == [1.3, 1.9, 3.1]
    assert set(small.variants) < set(middle.variants) < set(large.variants)
    assert all(small.get_variants(word)[0] == english.numerals.get_variants(word)[0] for word in english.numerals.words)


def test_validation_reports_unknown_phones_and_homophones(english):
    assert list(validate_lexicon(english.numerals, english)) == []
    invalid = english.numerals.with_variants([Variant("two", THREE.phones), Variant("one", ("Q",))])
    assert list(validate_lexicon(invalid, english)) == [
        "'one' has the phone 'Q', which the language lacks",
        "'two' and 'three' share the pronunciation TH R IY",
    ]
