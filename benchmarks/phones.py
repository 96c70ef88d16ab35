"""Phone error rate of free phone recognition against the dictionary, with each word in its closest variant.

python benchmarks/phones.py MANIFEST [SCORERS [MODEL]]

Pauses are excluded, and so are utterances with a word that has no pronunciation.
"""

import sys
from collections.abc import Sequence

import numpy as np

from corpora import read_corpus
from decoder import Model
from decoder.cli.output import print_table
from decoder.evaluation.scoring import ErrorCounts, estimate_rate
from decoder.features.segment_features import SegmentFeatures
from decoder.phonetics.recognition import PhoneRecognizer
from decoder.phonetics.symbols import PAUSE
from decoder.recognition.scores import ScoreCache
from lexicon import Variant


def count_min_errors(reference: Sequence[Sequence[Variant]], hypothesis: Sequence[str]) -> ErrorCounts:
    """Return the minimum edit distance over each reference word's variants, and the number of canonical phones."""
    positions = np.arange(len(hypothesis) + 1)
    distances = positions
    for variants in reference:
        distances_by_variant = []
        for variant in variants:
            costs = distances
            for phone in variant.phones:
                substitutions = costs[:-1] + [phone != decoded for decoded in hypothesis]
                costs = np.minimum(costs + 1, np.append(costs[0] + 1, substitutions))
                costs = np.minimum.accumulate(costs - positions) + positions  # Insertions.
            distances_by_variant.append(costs)
        distances = np.min(distances_by_variant, axis=0)
    return ErrorCounts(int(distances[-1]), sum(len(variants[0].phones) for variants in reference))


def main(manifest: str, scorers: str = "base,large", model_name: str = "en") -> None:
    """Print the phone error rate of each of the comma-separated `scorers`."""
    model = Model.load(model_name)
    language, recognizers = model.language, [PhoneRecognizer(model, scorer) for scorer in scorers.split(",")]
    error_counts, speakers = [], []
    for utterance in read_corpus(manifest, need_text=True):
        words = language.verbalize(language.tokenize(utterance.text or ""))
        reference = [language.look_up_variants([word]) for word in words]
        if all(reference):
            score_cache = ScoreCache(SegmentFeatures.from_source(utterance), model.scorer)
            hypotheses = [
                [segment.phone for segment in recognizer.recognize(score_cache) if segment.phone != PAUSE]
                for recognizer in recognizers
            ]
            error_counts.append([count_min_errors(reference, hypothesis) for hypothesis in hypotheses])
            speakers.append(utterance.speaker_id)
    rates = [str(estimate_rate(counts, speakers)) for counts in zip(*error_counts, strict=True)]
    print_table(["scorer", "phone error %"], list(zip(scorers.split(","), rates, strict=True)))
    print(f"{len(speakers)} clips, {sum(counts[0].total for counts in error_counts)} phones.")


if __name__ == "__main__":
    main(*sys.argv[1:])
