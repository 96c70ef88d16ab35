"""Learn a model's lexicon from its training speech: the variants that reduce errors, and raw counts by group.

    python recipes/learn_lexicon.py DATA MODEL

A network fits its training speakers too well to show how new speakers differ. So each numeral is also cut from its
sentence, often truncated, speed-perturbed, and scored in isolation through a simulated telephone line or room.
"""

import json
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import soxr

from corpora import SAMPLE_RATE, Audio, Utterance, read_manifest
from corpora.atomic_write import open_atomic
from decoder import Model, Recognizer
from decoder.adaptation import discovery
from decoder.adaptation.aligned_utterances import AlignedUtterance, StatisticsCollector
from decoder.adaptation.config import DEFAULT_CONFIG
from decoder.adaptation.likelihoods import LikelihoodTable, SpeakerKey, WordToken, estimate_responsibilities
from decoder.adaptation.selection import prune_by_error_reduction
from decoder.cli.output import track_progress
from decoder.features.logmel import Frames
from decoder.training.channel import ChannelSimulator, read_impulse_responses
from lexicon import Count, Lexicon, Variant, estimate_variant_probabilities
from lexicon.estimation import MAP_PRIOR_COUNT
from lexicon.rewriting import read_rewrite_rules

SETS = ("calls", "learners", "an4", "read")
GROUPS = {"caller": "telephone", "mandarin-child": "children", "mandarin-adult": "learners"}
TOKENS_PER_WORD = 50
"""The target number of tokens of each numeral in each group."""
COPY_COUNT = 3
OTHER_WORD_INTERVAL = 8
"""One in this many tokens of other words is scored."""
SPEED_RANGE = (0.85, 1.25)
MAX_TRUNCATION_SECONDS = 0.12
MAX_ADDED_ERRORS = 1.0
"""A variant that the language lists is kept, for speakers who may use it, unless it causes this many errors."""


def select_utterances(data_directory: Path, model: Model) -> Iterator[Utterance]:
    """Yield, in random order, the utterances that contain a numeral of which their group has too few tokens."""
    counts: Counter[tuple[str | None, str]] = Counter()
    for name in SETS:
        utterances = read_manifest(path) if (path := data_directory / f"train-{name}.tsv").exists() else []
        for index in np.random.default_rng(0).permutation(len(utterances)):
            utterance = replace(utterances[index], group=GROUPS.get(utterances[index].group or ""))
            words = model.language.tokenize(utterance.text or "")
            keys = [(utterance.group, word) for word in words if word in model.language.number_words]
            if any(counts[key] < TOKENS_PER_WORD for key in keys):
                counts.update(keys)
                yield utterance


def score_tokens(
    utterances: list[Utterance], collector: StatisticsCollector, room: ChannelSimulator
) -> Iterator[tuple[WordToken, Frames]]:
    """Yield frame scores of each numeral and its perturbed copies, and of some other words as negative examples."""
    model, rng, line = collector.model, np.random.default_rng(0), ChannelSimulator()
    for utterance in track_progress(utterances, "Scoring", len(utterances)):
        if not isinstance(aligned := collector.try_align(utterance), AlignedUtterance):
            continue
        audio = utterance.read_audio()
        for token, (word_token, scores) in zip(aligned.tokens, collector.score_tokens([aligned]), strict=True):
            is_numeral = word_token.word in model.language.number_words
            if not is_numeral and rng.integers(OTHER_WORD_INTERVAL):
                continue
            yield word_token, scores
            speech = token.start + np.flatnonzero(aligned.states[token.start : token.stop])
            for copy in range(COPY_COUNT if is_numeral and len(speech) else 0):
                start, end = map(aligned.score_cache.features.frame_to_time, (speech[0], speech[-1] + 1))
                cuts = min(MAX_TRUNCATION_SECONDS, (end - start) / 4) * rng.uniform(-1, 1, 2).clip(0)
                samples = audio.samples[round((start + cuts[0]) * SAMPLE_RATE) : round((end - cuts[1]) * SAMPLE_RATE)]
                samples = soxr.resample(samples, SAMPLE_RATE * rng.uniform(*SPEED_RANGE), SAMPLE_RATE)
                channel, group = (line, utterance.group or "telephone") if copy % 2 else (room, utterance.group)
                score_cache = collector.build_score_cache(Audio(channel(samples, rng)))
                scores = score_cache.get_alignment_scores(collector.combination, model.tying)
                yield word_token._replace(speaker_key=SpeakerKey(utterance.speaker, group)), scores.astype(np.float32)


def compute_likelihoods(data_directory: Path, model: Model) -> tuple[LikelihoodTable, list[Variant], float]:
    """Return the tokens' likelihoods under listed and candidate variants, the candidates, and the acoustic scale."""
    language = model.language
    collector = StatisticsCollector(Recognizer(model=model, lexicon=language.numerals))
    room = ChannelSimulator(read_impulse_responses(data_directory / "rooms"))
    tokens = [
        (word_token, (scores - scores.max(axis=1, keepdims=True)).astype(np.float16))
        for word_token, scores in score_tokens(list(select_utterances(data_directory, model)), collector, room)
    ]

    def iter_scores() -> Iterator[tuple[WordToken, Frames]]:
        return ((word_token, scores.astype(np.float32)) for word_token, scores in tokens)

    lexicon = language.numerals.select_words(language.number_words)
    rules = read_rewrite_rules(language.rewrites_path, language.phones) if language.rewrites_path else []
    candidates = discovery.propose_variants(
        discovery.decode_tokens(iter_scores(), model, DEFAULT_CONFIG), lexicon, language, rules, DEFAULT_CONFIG
    )
    likelihoods = LikelihoodTable.from_scores(iter_scores(), [*lexicon.variants, *candidates], model.tying)
    return likelihoods, candidates, collector.combination.total_weight


def estimate_lexicon(model: Model, likelihoods: LikelihoodTable, candidates: list[Variant], scale: float) -> Lexicon:
    """Select the variants that reduce errors, and estimate their counts in each group."""
    language = model.language
    lexicon = language.numerals.select_words(language.number_words)
    lexicon = lexicon.with_variants(discovery.select_variants(candidates, lexicon, likelihoods, scale, DEFAULT_CONFIG))
    prunable = {variant for variant in lexicon.variants if variant.source != "standard"}
    prunable -= {lexicon.variants[ids[0]] for ids in lexicon.ids_by_word.values()}
    pseudo_counts = MAP_PRIOR_COUNT * estimate_variant_probabilities(lexicon)
    retained = prune_by_error_reduction(likelihoods, lexicon, pseudo_counts, prunable, scale, -MAX_ADDED_ERRORS)
    # "a" and "and" are pronounced differently outside numbers, so they keep their priors.
    lexicon = Lexicon(
        (*retained, *(variant for variant in language.numerals.variants if variant.word not in lexicon.word_ids))
    )
    lexicon = lexicon.select_words(lexicon.words)

    prior, totals = estimate_variant_probabilities(lexicon), defaultdict(float)
    groups = np.array([token.speaker_key.group or "" for token in likelihoods.tokens])
    for word in language.number_words:
        for group in sorted(set(groups[likelihoods.words == word].tolist())):
            table = likelihoods.get_columns(lexicon.get_variants(word), (likelihoods.words == word) & (groups == group))
            counts = estimate_responsibilities(table, prior[lexicon.ids_by_word[word]]).sum(axis=0)
            for variant, amount in zip(lexicon.get_variants(word), counts.tolist(), strict=True):
                totals[variant, group or None] += amount
    counts = [Count(variant, amount, None, group) for (variant, group), amount in totals.items()]
    return lexicon.with_counts(counts, model.lexicon.pauses)


def main(data_directory: Path, model: Model) -> None:
    """Learn the lexicon, and replace the model's lexicon.json."""
    lexicon = estimate_lexicon(model, *compute_likelihoods(data_directory, model))
    with open_atomic(model.directory / "lexicon.json") as file:
        file.write(json.dumps(lexicon.to_json(), indent=1, ensure_ascii=False).encode() + b"\n")
    discovered = [variant for variant in lexicon.variants if variant not in model.language.numerals.ids]
    dropped = len(model.language.numerals.variants) + len(discovered) - len(lexicon.variants)
    print(f"{len(lexicon.variants)} variants: {len(discovered)} were found, and {dropped} of the language's dropped.")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Model.load(sys.argv[2]))
