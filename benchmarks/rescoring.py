"""Error rates of rescored PocketSphinx lattices, and the fidelity of an SLF round trip of soundscheme's lattices.

    python benchmarks/rescoring.py DATA/dev-native.tsv --scorer large

PocketSphinx decodes as in peer_pocketsphinx.py. The first table uses no rejection, and the default acoustic scale.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import peer_pocketsphinx
from recognition import get_word_weights

from corpora import Utterance, read_manifest
from decoder import Recognizer, Result, rescore
from decoder.cli.output import print_table
from decoder.evaluation.scoring import ErrorCounts, compute_percent, score_utterance
from decoder.lattice.acceptor import EPSILON
from decoder.lattice.oracle import compute_oracle_distance
from decoder.output.lattices import ExportedLattice, format_slf
from decoder.recognition.pipeline import decode, extract_utterance_features
from decoder.rescoring.rescorer import Rescorer
from lexicon import Rule


def measure_pocketsphinx(manifest: Path, utterances: list[Utterance], recognizer: Recognizer, directory: Path) -> None:
    """Print PocketSphinx's error rates, those of its lattices under each rule, and the lattices' oracle rate."""
    transcribe = peer_pocketsphinx.load_transcriber(get_word_weights(), lattices=directory)
    language = recognizer.build_context().grammar.language
    texts = [transcribe(utterance.path, utterance.grammar or "numbers") for utterance in utterances]
    files = [directory / f"{utterance.path.stem}.slf" for utterance in utterances]

    def compute_error_rates(results: list[Result]) -> list[float | None]:
        pairs = zip(utterances, results, strict=True)
        scores = [score_utterance(item, result, recognizer.build_context(item).grammar) for item, result in pairs]
        digit_error = compute_percent(score.digit_errors for score in scores)
        return [digit_error, compute_percent(score.word_errors for score in scores)]

    results = [Result("", accepted=True, text=text, digits=language.extract_digits(text)) for text in texts]
    table = [("PocketSphinx itself", *compute_error_rates(results), None)]
    for audio in (None, Path(os.path.commonpath([utterance.path.parent for utterance in utterances]))):
        reader = Rescorer(recognizer, audio, manifest=manifest)
        inputs = [(stored, reader.load_score_cache(stored)) for stored in reader.read_lattices(files)]
        for rule in Rule:
            rescorer = Rescorer(recognizer.with_options(rule=rule), audio, manifest=manifest)
            start_time = time.process_time()
            outputs = [rescorer.rescore_lattice(stored, score_cache) for stored, score_cache in inputs]
            seconds = time.process_time() - start_time
            label = rule + (" with audio" if audio else "")
            table.append((label, *compute_error_rates([output.result for output in outputs]), seconds))
    oracle_errors = []
    for utterance, output in zip(utterances, outputs, strict=True):
        lattice, word_ids = output.lattice.timed.lattice, output.lattice.lexicon.word_ids
        reference = np.array([word_ids.get(word, EPSILON - 1) for word in language.tokenize(utterance.text)])
        distance = compute_oracle_distance(lattice.to_acceptor()._replace(label=lattice.word), reference)
        oracle_errors.append(ErrorCounts(distance, len(reference)))
    table.append(("the lattices' oracle", None, compute_percent(oracle_errors), None))
    print_table(["", "digit error %", "word error %", "seconds"], table)


def measure_round_trip(utterances: list[Utterance], recognizer: Recognizer, directory: Path) -> None:
    """Write each lattice once, under the default rule, and compare its rescoring with decoding under each rule."""
    caches = [extract_utterance_features(item, recognizer.build_context(item).get_scorer) for item in utterances]
    files = [directory / f"{index}.slf" for index in range(len(utterances))]
    for utterance, score_cache, file in zip(utterances, caches, files, strict=True):
        exporter = recognizer.with_options(grammar=utterance.grammar)
        decoding = decode(score_cache, exporter.build_context())
        file.write_text(format_slf(ExportedLattice.from_decoding(decoding, exporter)), encoding="utf-8")
    table = []
    for rule in Rule:
        with_rule = recognizer.with_options(rule=rule, reject=True)
        expected = [
            decode(score_cache, with_rule.build_context(utterance)).to_result(with_rule.build_context().threshold)
            for utterance, score_cache in zip(utterances, caches, strict=True)
        ]
        pairs = list(zip(expected, rescore(files, with_rule), strict=True))
        same_answers = sum((old.status, old.answer) == (new.status, new.answer) for old, new in pairs)
        same_words = sum(list_words(old) == list_words(new) for old, new in pairs)
        max_difference = max(abs(old.confidence - new.confidence) for old, new in pairs)
        table.append((rule.value, len(pairs), same_answers, same_words, f"{max_difference:.4f}"))
    print_table(["rule", "clips", "same status and answer", "same variants and times", "confidence differs by"], table)


def list_words(result: Result) -> list[tuple[str, str, float, float]]:
    """Return each word of `result` with its variant and times."""
    return [(word.word, word.variant, word.start, word.end) for word in result.words]


def main() -> None:
    """Print both tables."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--scorer")
    arguments = parser.parse_args()
    utterances, recognizer = read_manifest(arguments.manifest), Recognizer(scorer=arguments.scorer, reject=False)
    with tempfile.TemporaryDirectory() as directory:
        measure_pocketsphinx(arguments.manifest, utterances, recognizer, Path(directory))
        measure_round_trip(utterances, recognizer, Path(directory))


if __name__ == "__main__":
    main()
