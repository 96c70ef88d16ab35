"""Random caller phrases for speech synthesis."""

# ruff: noqa: SIM905

import random
import re
from collections.abc import Callable

from num2words import num2words

DIGITS = ["zero", "oh", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
LETTERS = [*"ABCDEFGHIJKLMNOPQRSTUVWXY", "zee", "zed"]
MONTHS = "january february march april may june july august september october november december".split()
SPELLING_ALPHABET = """alpha bravo charlie delta echo foxtrot golf hotel india juliet kilo lima mike november oscar papa
quebec romeo sierra tango uniform victor whiskey x-ray yankee zulu""".split()
CARRIERS = """my number is|it is|it's|the code is|my account number is|that's|i think it's|the card number is|uh|um|
okay|yes it's|no sorry|the pin is|extension|i said|let me see|about|er""".replace("\n", "").split("|")
REPLIES = """yes|no|yeah|yep|nope|correct|that's right|wrong|okay|sure|not really|please|thank you|thanks|sorry|hello|
good morning|operator|agent|help|go back|repeat that|hold on|i don't know|main menu|cancel|goodbye|pound|hash|star|
dash|what was that|can you hear me|wait a moment|speak to someone|uh|um""".replace("\n", "").split("|")
NEAR_NUMERALS = """want when won't once on run none tea do true tree free through for more door far fall fourth fine
fire life fight sick sex fix sticks seats seventh heaven several send even late wait hate ate age it night line mine
nice name time then tell hero zebra go know so all thirsty dirty party fourteenth plenty city bed bird cat dog happy
house wow learn follow forward backward visual off money phone very really early today people water""".split()

SCALE_WORDS = ["hundred", "thousand", "million", "billion"]


def _verbalize(value: int, form: str = "cardinal") -> str:
    return re.sub(r"[-,] ?", " ", num2words(value, to=form))


def sample_cardinal(rng: random.Random) -> str:
    """Return a number below a billion, often a round one, with or without "and"."""
    digit_count = rng.choice([2, 3, 3, 4, 4, 5, 5, 6, 7, 8, 9])
    value = rng.randrange(10 ** (digit_count - 1), 10**digit_count)
    if rng.random() < 0.4:
        value -= value % 10 ** rng.randrange(digit_count)
    text = _verbalize(value)
    if rng.random() < 0.5:
        text = text.replace(" and ", " ")
    if rng.random() < 0.5:
        text = re.sub(r"^one (?=hundred|thousand|million)", "a ", text)
    return " ".join(text.split())


def sample_chunk(rng: random.Random) -> str:
    """Return a digit, a repeated digit, or a number below 100."""
    kind = rng.choices(["digit", "run", "repeat", "teen", "ten", "pair"], [8, 1, 1.5, 4, 3, 2])[0]
    digit = rng.choice(["zero", *DIGITS])
    if kind == "digit":
        return digit
    if kind == "run":
        return " ".join([digit] * rng.choice([2, 3]))
    if kind == "repeat":
        return f"{rng.choice(['double', 'triple'])} {digit}"
    value = {"teen": rng.randrange(10, 20), "ten": rng.randrange(20, 100, 10), "pair": rng.randrange(21, 100)}[kind]
    return _verbalize(value)


def sample_digit_string(rng: random.Random) -> str:
    """Return a string of digits, in which consecutive repeats are oversampled."""
    digits = [rng.choice(["zero", *DIGITS])]
    for _ in range(rng.choice([0, 2, 3, 4, 6, 8])):
        digits.append(digits[-1] if rng.random() < 0.1 else rng.choice(["zero", *DIGITS]))
    return " ".join(digits)


def sample_chunks(rng: random.Random) -> str:
    """Return one to four chunks of a digit string."""
    return " ".join(sample_chunk(rng) for _ in range(rng.choice([1, 1, 2, 3, 4])))


def sample_scarce_numerals(rng: random.Random) -> list[str]:
    """Return teen/ten minimal pairs and scale words, shuffled so that no counting order predicts them."""
    units = rng.sample(range(3, 10), 4)
    values = [*(10 + unit for unit in units), *(10 * unit for unit in units), rng.choice([11, 12, 20])]
    words = [*map(_verbalize, values), *rng.sample(SCALE_WORDS, 3)]
    return rng.sample(words, len(words))


def sample_rare_number(rng: random.Random) -> str:
    """Return a number with a rare word, such as "lakh", "minus", "point" or "niner"."""
    small, digit = _verbalize(rng.randrange(1, 30)), rng.choice(DIGITS)
    scale = rng.choice(["billion", "billion", "million", "lakh", "crore", "dozen"])
    return rng.choice(
        [
            f"{small} {scale}",
            f"{small} {scale} {_verbalize(rng.randrange(1, 99))} thousand",
            f"{rng.choice(['minus', 'negative', 'plus'])} {small}",
            f"{rng.choice([small, 'nought'])} point {digit} {rng.choice(DIGITS)}",
            f"{small} and a half {rng.choice(['thousand', 'million', 'percent'])}",
            f"{digit} {rng.choice(['niner', 'nought'])} {rng.choice(DIGITS)}",
        ]
    )


def sample_date(rng: random.Random) -> str:
    """Return a date, with or without a year."""
    day, month = _verbalize(rng.randrange(1, 32), "ordinal"), rng.choice(MONTHS)
    year = rng.choice(["", _verbalize(rng.randrange(1930, 2040), "year")])
    return rng.choice([f"{month} {day} {year}", f"the {day} of {month} {year}"]).strip()


def sample_time(rng: random.Random) -> str:
    """Return a time of day."""
    hour, minute = _verbalize(rng.randrange(1, 13)), _verbalize(rng.randrange(10, 60))
    period = rng.choice(["A M", "P M", "in the morning", "in the evening", "tonight"])
    past = rng.choice(["half past", "quarter past", "quarter to", "ten to"])
    return rng.choice([f"{hour} o'clock", f"{hour} {period}", f"{hour} {minute} {period}", f"{past} {hour}", "noon"])


def sample_amount(rng: random.Random) -> str:
    """Return an amount of money."""
    unit, subunit = rng.choice([("dollars", "cents")] * 3 + [("pounds", "pence"), ("euros", "cents"), ("rupees", "")])
    text = f"{_verbalize(rng.randrange(2, rng.choice([20, 100, 1000])))} {unit}"
    return f"{text} and {_verbalize(rng.randrange(2, 100))} {subunit}" if subunit and rng.random() < 0.5 else text


def sample_code(rng: random.Random) -> str:
    """Return two to five letters and digits."""
    letters = rng.choice([LETTERS, LETTERS, SPELLING_ALPHABET])
    return " ".join(rng.choice(DIGITS if rng.random() < 0.25 else letters) for _ in range(rng.randint(2, 5)))


_SAMPLER_WEIGHTS: dict[Callable[[random.Random], str], float] = {
    sample_digit_string: 30,
    sample_chunks: 14,
    sample_cardinal: 9,
    sample_rare_number: 8,
    sample_date: 6,
    sample_time: 4,
    sample_amount: 4,
    sample_code: 7,
    lambda rng: f"{rng.choice(CARRIERS)} {sample_chunks(rng)}": 5,
    lambda rng: rng.choice(REPLIES): 10,
    lambda rng: " ".join(rng.sample(NEAR_NUMERALS, rng.randint(1, 3))): 10,
}


def sample_phrase(rng: random.Random) -> str:
    """Return a phrase of a random kind."""
    return rng.choices(list(_SAMPLER_WEIGHTS), list(_SAMPLER_WEIGHTS.values()))[0](rng)


def insert_pauses(text: str, probability: float, rng: random.Random) -> str:
    """Append a comma to each word, except "a" and "and", with the given `probability`."""
    words = text.split()
    return " ".join(f"{word}," if word not in ("a", "and") and rng.random() < probability else word for word in words)
