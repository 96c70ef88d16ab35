"""Accuracy of the fields on real callers with default options, and their speed relative to `numbers`.

python benchmarks/fields.py DATA [MODEL]
"""

import re
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from corpora import Utterance, read_corpus
from decoder import Recognizer
from decoder.cli.output import print_table
from decoder.recognition.pipeline import extract_segment_features, recognize_segments
from lexicon import Language
from lexicon.grammar.fields.files import FIELDS
from lexicon.grammar.interpretation import parse_transcript

YES_NO_ANSWERS = {"yes": "yes", "yeah": "yes", "yep": "yes", "no": "no", "nope": "no"}
# Utterances are selected by keywords, not by the fields' rules, so that a phrase which the rules lack is an error.
TIME_PATTERN = re.compile(r"\b([ap] m|o'clock|noon|midnight)\b")
YES_NO_PATTERN = re.compile(r"\b(yes|yeah|yep|yup|no|nope|not|right|correct|wrong|okay|ok|sure|exactly|alright)\b")

type Case = tuple[Utterance, str | None]
"""An utterance and its reference answer, or None if the field cannot parse its transcript."""


def parse_reference(recognizer: Recognizer, utterance: Utterance) -> Case:
    """Pair an utterance with the last valid answer in its transcript."""
    grammar = recognizer.build_context().grammar
    parses = parse_transcript(grammar, grammar.language.tokenize(utterance.text or ""))
    return utterance, next((parse.answer for parse in reversed(parses) if not grammar.find_violation(parse)), None)


def iter_code_cases(an4: Sequence[Utterance], language: Language) -> Iterator[Case]:
    """Yield AN4's random strings of letters followed by a number, some of them after "rubout" or "erase"."""
    for utterance in an4:
        match = re.search(r"\b((?:[a-z] )+)(\w\w.*)", utterance.text or "")
        if match and utterance.path.name.startswith("an"):
            yield utterance, match[1].replace(" ", "").upper() + language.extract_digits(match[2])


def build_tasks(
    calls: Sequence[Utterance], an4: Sequence[Utterance], baseline: Recognizer
) -> dict[str, tuple[str, list[Case]]]:
    """Return the field and the test cases of each task, by the task's name."""
    language = baseline.build_context().grammar.language
    time_recognizer, date_recognizer = (baseline.with_options(grammar=field) for field in ("time", "date"))
    yes_no = [(utterance, YES_NO_ANSWERS[utterance.text]) for utterance in calls if utterance.text in YES_NO_ANSWERS]
    times = [utterance for utterance in calls if TIME_PATTERN.search(utterance.text or "")]
    # AN4's eighth census question is the date of birth. Speakers who spell the month, like their name, are excluded.
    dates = [utterance for utterance in an4 if utterance.path.name.startswith("cen8")]
    dates = [utterance for utterance in dates if not re.search(r"\b\w \w\b", utterance.text or "")]
    phones = [utterance for utterance in an4 if "cen7" in utterance.path.name]
    return {
        "plain yes and no": ("yesno", yes_no),
        "times": ("time", [parse_reference(time_recognizer, utterance) for utterance in times]),
        "dates": ("date", [parse_reference(date_recognizer, utterance) for utterance in dates]),
        "codes": ("code", list(iter_code_cases(an4, language))),
        "phone numbers": ("phone", [(phone, language.extract_digits(phone.text or "")) for phone in phones]),
    }


def is_unrelated(text: str, field: str, language: Language) -> bool:
    """Return whether a transcript contains nothing that could be an answer for `field`."""
    if field == "yesno":
        return not YES_NO_PATTERN.search(text)
    return not (language.extract_digits(text) or TIME_PATTERN.search(text))


def main(data_directory: Path, model: str = "en") -> None:
    """Print each task's accuracy, and each field's false acceptance rate and speed."""
    calls, an4 = (list(read_corpus(data_directory / f"dev-{name}.tsv")) for name in ("calls", "an4"))
    baseline = Recognizer(model=model)
    language, get_scorer = baseline.build_context().grammar.language, baseline.build_context().get_scorer
    segments = {utterance: list(extract_segment_features(utterance, get_scorer)) for utterance in calls + an4}

    def recognize_answers(field: str, utterances: Sequence[Utterance]) -> list[str | None]:
        context = baseline.with_options(grammar=field).build_context()
        return [recognize_segments(segments[utterance], context).result.answer for utterance in utterances]

    # Each field is timed on utterances that contain its answers, of which the training sets have more. Amounts and
    # expiries have none, and are timed on the dates.
    train_calls, train_an4 = (list(read_corpus(data_directory / f"train-{name}.tsv")) for name in ("calls", "an4"))
    train_tasks = build_tasks(train_calls, train_an4, baseline)
    timed = {field: [utterance for utterance, _ in cases][:60] for field, cases in train_tasks.values()}
    speeds = {field: measure_relative_speed(baseline, field, timed.get(field, timed["date"])) for field in FIELDS}

    table = []
    for name, (field, cases) in build_tasks(calls, an4, baseline).items():
        answers = recognize_answers(field, [utterance for utterance, _ in cases])
        is_correct = Counter(
            answer == expected for answer, (_, expected) in zip(answers, cases, strict=True) if answer is not None
        )
        counts = is_correct[True], is_correct[False], answers.count(None)
        table.append((name, len(cases), *(100 * count / len(cases) for count in counts)))
    print_table(["answers", "clips", "right %", "wrong %", "refused %"], table)

    table = []
    for field in FIELDS:
        answers = recognize_answers(field, [call for call in calls if is_unrelated(call.text or "", field, language)])
        start_time = time.process_time()
        for _ in range(100):
            baseline.with_options(grammar=field)
        switch_ms = 10 * (time.process_time() - start_time)
        table.append((field, len(answers), 100 * sum(map(bool, answers)) / len(answers), speeds[field], switch_ms))
    print_table(["field", "unrelated turns", "accepted %", "speed beside numbers", "ms to change to it"], table)


def measure_relative_speed(baseline: Recognizer, field: str, utterances: Sequence[Utterance]) -> float:
    """Return the speed of `field` relative to `baseline`, on two thirds of `utterances` after a warm-up on the rest."""
    seconds = []
    for recognizer in (baseline, baseline.with_options(grammar=field)):
        measure_cpu_seconds(recognizer, utterances[::3])
        seconds.append(measure_cpu_seconds(recognizer, [*utterances[1::3], *utterances[2::3]]))
    return seconds[0] / seconds[1]


def measure_cpu_seconds(recognizer: Recognizer, utterances: Sequence[Utterance]) -> float:
    """Return the CPU time of recognizing `utterances`, excluding the time to read their audio."""
    recordings = [utterance.read_audio() for utterance in utterances]
    start_time = time.process_time()
    for audio in recordings:
        recognizer.recognize(audio)
    return time.process_time() - start_time


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
