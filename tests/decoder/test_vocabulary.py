"""Every word of the grammar can be recognised. Synthesised speech shows no more than that."""

import pytest

from decoder import Recognizer

PHRASES = [
    "zero one two three, four five six seven",
    "eight nine oh five",
    "ten, eleven, twelve, thirteen, thirty, fourteen, forty, fifteen, fifty",
    "sixteen, sixty, seventeen, seventy, eighteen, eighty, nineteen, ninety",
    "a thousand and twenty",
    "double two, triple five",
    "four four four",
    "nine one four three three seven one eight six nine, two five eight eight three six one zero seven two",
]
CONFUSABLE_PHRASES = ["six million three hundred twenty", "seven billion"]
"""In espeak-ng's voices the model hardly tells "million" from "billion"."""


def test_phrases_cover_the_vocabulary(english):
    assert {
        word for phrase in PHRASES + CONFUSABLE_PHRASES for word in english.tokenize(phrase)
    } == english.number_fst.words


@pytest.fixture
def recognize_phrase(synthesize_phrase):
    return lambda phrase: Recognizer().recognize(synthesize_phrase(phrase, words_per_minute=130))


@pytest.mark.parametrize("phrase", PHRASES)
def test_phrase_is_accepted_at_the_default_threshold(english, recognize_phrase, phrase):
    assert recognize_phrase(phrase).text.split() == english.tokenize(phrase)


@pytest.mark.parametrize("phrase", CONFUSABLE_PHRASES)
def test_confusable_phrase_is_the_best_candidate(recognize_phrase, phrase):
    result = recognize_phrase(phrase)
    best_candidate = result if result.accepted else result.alternatives[0]
    assert best_candidate.text == phrase
    assert best_candidate.confidence > 0.6
