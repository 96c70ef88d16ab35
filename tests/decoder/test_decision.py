"""The decision on given posteriors, which enter the pipeline as a lattice with one path for each word sequence."""

import math

import pytest

from decoder import Recognizer, rescore

VIOLATION_PRIOR = math.exp(-3.5)
"""Of a path that breaks a constraint, relative to a valid one."""


def approx(probability):
    return pytest.approx(probability, abs=0.002)


@pytest.fixture
def decode_posteriors(tmp_path):
    """Return a function from {word sequence: posterior} and `Recognizer`'s options to the result."""

    def rescore_posteriors(posteriors, **options):
        nodes, arcs = ["t=0", "t=9"], []
        for text, posterior in posteriors.items():
            source = 0
            for index, word in enumerate(text.split(), start=1):
                arcs.append(f"S={source} E={len(nodes)} W={word}")
                source = len(nodes)
                nodes.append(f"t={0.4 * index:.1f}")
            arcs.append(f"S={source} E=1 W=!NULL l={math.log(posterior) - 1}")
        lines = [f"I={index} {node}" for index, node in enumerate(nodes)]
        lines += [f"J={index} {link}" for index, link in enumerate(arcs)]
        (tmp_path / "stated.slf").write_text("\n".join(["lmscale=1", *lines]))
        [result] = rescore(tmp_path / "stated.slf", Recognizer(rule="R1", **options))
        assert result.error is None
        return result

    return rescore_posteriors


@pytest.mark.parametrize(
    ("posterior", "options", "answer"),
    [
        (0.91, {}, "15"),
        (0.89, {}, None),
        (0.61, {"threshold": 0.6}, "15"),
        (0.59, {"threshold": 0.6}, None),
        (0.51, {"reject": False}, "15"),
        (0.49, {"reject": False}, "19"),
    ],
)
def test_answer_is_accepted_from_the_threshold_up(decode_posteriors, posterior, options, answer):
    result = decode_posteriors({"one five": posterior, "one nine": 1 - posterior}, **options)
    assert (result.answer, result.reason) == (answer, None if answer else "unsure")
    assert result.confidence == approx(max(posterior, 1 - posterior))


def test_verbalizations_of_one_answer_add_up(decode_posteriors):
    result = decode_posteriors({"three two": 0.4, "forty two": 0.35, "four two": 0.25}, threshold=0.55)
    assert (result.answer, result.text, result.confidence) == ("42", "forty two", approx(0.6))
    assert (result.alternatives[0].answer, result.alternatives[0].confidence) == ("32", approx(0.4))


def test_word_confidence_sums_the_paths_that_have_the_word(decode_posteriors):
    result = decode_posteriors({"one five three": 0.6, "one nine three": 0.3, "one five eight": 0.1}, reject=False)
    assert [word.confidence for word in result.words] == approx([1.0, 0.7, 0.9])


@pytest.mark.parametrize(
    ("competitors", "expected"),
    [
        ({"one nine three": 0.4}, (1,)),
        ({"one nine three": 0.2, "two five three": 0.2}, (0, 1)),
        ({"one nine three": 0.39, "two five three": 0.01}, (1,)),
        ({"one five": 0.4}, (2,)),
        ({"one five eight three": 0.4}, (2,)),
    ],
    ids=["substitution", "two positions", "negligible competitor", "deletion", "insertion"],
)
def test_doubtful_digits_are_where_competitors_differ(decode_posteriors, competitors, expected):
    result = decode_posteriors({"one five three": 0.6, **competitors})
    [refusal] = result.refused
    assert (refusal.reason, refusal.digits, refusal.doubtful) == ("unsure", "153", expected)
    assert [candidate.confidence for candidate in result.alternatives] == approx([0.6, *competitors.values()])


@pytest.mark.parametrize(
    ("constraint", "competitor"),
    [
        ({"values": ["59", "77"]}, "five five"),
        ({"luhn": True}, "five five"),
        ({"range": "56-60"}, "five five"),
        ({"length": 2}, "five nine one"),
    ],
)
def test_constraint_overrides_a_small_margin_but_not_a_large_one(decode_posteriors, constraint, competitor):
    ambiguous = {competitor: 0.6, "five nine": 0.4}
    assert decode_posteriors(ambiguous).reason == "unsure"
    result = decode_posteriors(ambiguous, **constraint)
    assert (result.answer, result.confidence) == ("59", approx(0.4 / (0.4 + 0.6 * VIOLATION_PRIOR)))

    unambiguous = {competitor: 0.99, "five nine": 0.01}
    result = decode_posteriors(unambiguous, **constraint)
    assert result.answer is None
    assert result.reason in ("not-allowed", "check-digit", "too-long")
    assert decode_posteriors(unambiguous, reject=False, **constraint).answer == "59"


def test_spotting_accepts_each_number_independently(decode_posteriors):
    prefix = "hello seven six hello hello"
    result = decode_posteriors(
        {f"{prefix} five eight": 0.6, f"{prefix} nine eight": 0.4}, grammar="spot", threshold=0.7
    )
    assert [(number.digits, number.confidence) for number in result.numbers] == [("76", approx(1.0))]
    assert [(refusal.digits, refusal.confidence) for refusal in result.refused] == [("58", approx(0.6))]
