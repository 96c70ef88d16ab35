"""Answers in callers' whole sentences, beside Parakeet, and numbers spotted in whole calls.

    python benchmarks/calls.py DATA [--model MODEL] [--scorer SCORER] [--bigram FILE] [--parakeet]

--bigram replaces the language model, as with that of `recipes/build_bigram.py --without-bank`. Speed is processor time
from decoded audio to answer.
"""

import argparse
import csv
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import kaldialign

from corpora import Audio, Utterance, read_manifest
from decoder import Model, Recognizer
from decoder.cli.output import print_table
from decoder.evaluation.scoring import compute_percent, count_edit_errors
from lexicon import Grammar
from lexicon.bigram import Bigram
from lexicon.grammar.interpretation import parse_transcript

type System = Callable[[Audio, str], tuple[str | None, str]]
"""Maps a recording and a grammar's name to the answer, or None, and the transcript."""
type Case = tuple[Utterance, str]
"""A turn and its expected answer."""


def wrap_recognizer(recognizer: Recognizer) -> System:
    """Return `recognizer` as a system."""

    def recognize(audio: Audio, grammar: str) -> tuple[str | None, str]:
        result = recognizer.with_options(grammar=grammar).recognize(audio)
        return result.answer, result.transcript

    return recognize


def load_parakeet(recognizer: Recognizer) -> System:
    """Return Parakeet as a system. Our grammar reads its transcript, and the longest valid parse is its answer."""
    from peer_parakeet import load_transcriber

    transcribe = load_transcriber()

    def recognize(audio: Audio, grammar_name: str) -> tuple[str | None, str]:
        grammar, text = recognizer.with_options(grammar=grammar_name).build_context().grammar, transcribe(audio.samples)
        parses = parse_transcript(grammar, grammar.language.verbalize(grammar.language.tokenize(text)))
        valid = [parse for parse in parses if not grammar.find_violation(parse)]
        return max(valid, key=lambda parse: parse.end_index - parse.start_index).answer if valid else None, text

    return recognize


def measure_answers(system: System, cases: Sequence[Case]) -> list[float | None]:
    """Return the percentages of right, wrong and refused answers, the word error rate, and the speed."""
    recordings = [utterance.read_audio() for utterance, _ in cases]
    inputs = [(audio, utterance.grammar or "numbers") for audio, (utterance, _) in zip(recordings, cases, strict=True)]
    for grammar in {grammar for _, grammar in inputs}:
        system(recordings[0], grammar)
    start_time = time.process_time()
    outputs = [system(audio, grammar) for audio, grammar in inputs]
    speed = sum(audio.duration for audio in recordings) / (time.process_time() - start_time)
    outcomes, word_errors = Counter[str](), []
    for (utterance, expected), (answer, transcript) in zip(cases, outputs, strict=True):
        outcomes["refused" if answer is None else "right" if answer == expected else "wrong"] += 1
        word_errors.append(count_edit_errors((utterance.text or "").split(), transcript.replace(".", " ").split()))
    percents = [100 * outcomes[outcome] / len(cases) for outcome in ("right", "wrong", "refused")]
    return [*percents, compute_percent(word_errors), speed]


def count_spotted_numbers(recognizer: Recognizer, grammar: Grammar, calls: Sequence[Utterance]) -> Counter[str]:
    """Align each call's spotted digits with its transcript's, and count the spotted numbers by outcome.

    A number is invented if all its digits are insertions. Where pauses divide the digits makes no difference.
    """
    outcomes = Counter[str]()
    for call in calls:
        reference = grammar.get_reference_answer(grammar.language.tokenize(call.text or ""))
        spotted = [number.digits for number in recognizer.recognize(call).numbers]
        aligned = (pair for pair in kaldialign.align(reference, "".join(spotted), "") if pair[1])
        for digits in spotted:
            reference_digits = "".join(reference_digit for reference_digit, _ in islice(aligned, len(digits)))
            outcomes["right" if reference_digits == digits else "wrong" if reference_digits else "invented"] += 1
    return outcomes


def main() -> None:
    """Print the tables."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="en")
    parser.add_argument("--scorer")
    parser.add_argument("--bigram", type=Path)
    parser.add_argument("--parakeet", action="store_true", help="measure it too, on the bank's answers")
    parser.add_argument("--answers-only", action="store_true", help="measure only the bank's answers")
    arguments = parser.parse_args()
    model = Model.load(arguments.model)
    if arguments.bigram:
        model.language = replace(model.language, bigram=Bigram.load(arguments.bigram))
    recognizer, manifest = Recognizer(model=model, scorer=arguments.scorer), arguments.data / "dev-bank.tsv"
    with manifest.open(encoding="utf-8") as file:
        expected = [row["answer"] for row in csv.DictReader(file, delimiter="\t")]
    turns = list(zip(read_manifest(manifest), expected, strict=True))
    sets = {"dev-bank answers": [(utterance, answer) for utterance, answer in turns if answer]}
    if not arguments.answers_only:
        sets["dev-bank talk"] = [(utterance, "") for utterance, _ in turns if utterance.group == "talk"]
        grammar, numerals = recognizer.build_context().grammar, read_manifest(arguments.data / "dev-numerals.tsv")
        sets["dev-numerals"] = [(item, grammar.get_reference_answer([item.text or ""])) for item in numerals]
    table = [(name, len(cases), *measure_answers(wrap_recognizer(recognizer), cases)) for name, cases in sets.items()]
    if arguments.parakeet:
        cases = sets["dev-bank answers"]
        table.append(("Parakeet: dev-bank answers", len(cases), *measure_answers(load_parakeet(recognizer), cases)))
    print_table(["set", "turns", "right %", "wrong %", "refused %", "word error %", "x real time"], table)
    if not arguments.answers_only:
        spotter, calls = recognizer.with_options(grammar="spot"), read_manifest(arguments.data / "dev-bank-calls.tsv")
        outcomes = count_spotted_numbers(spotter, spotter.build_context().grammar, calls)
        print(f"Of the {outcomes.total()} numbers spotted in dev-bank-calls: {dict(outcomes)}")


if __name__ == "__main__":
    main()
