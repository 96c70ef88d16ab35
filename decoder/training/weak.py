"""The last experiment of Černocký et al.: merged weak recognizers versus one and two Gaussians per state."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from corpora import Utterance, read_corpus
from decoder.acoustic.gmm import ACOUSTIC_SCALE, GmmScorer
from decoder.evaluation.evaluate import Evaluation
from decoder.evaluation.scoring import UtteranceScore, score_utterance
from decoder.features.front_ends import get_front_end
from decoder.features.logmel import PADDING_FRAMES, Frames
from decoder.features.segment_features import SegmentFeatures
from decoder.graph.search_graph import VariantWeights
from decoder.lattice.rover import combine_hypotheses
from decoder.model.model import Model
from decoder.recognition.pipeline import run_decoding_pass
from decoder.recognition.recognizer import Recognizer
from decoder.recognition.result import Result
from decoder.recognition.scores import ScoreCache
from decoder.runtime import defaults
from decoder.runtime.errors import DecoderError
from decoder.runtime.parallel import map_in_order
from decoder.runtime.progress import Progress, no_progress
from decoder.search.state_merging import compute_log_occupation, decode_word_ids, merge_state_scores
from decoder.training.augment import Augmenter
from decoder.training.corpus import TrainingCorpus
from decoder.training.gmm import fit_state_mixtures
from lexicon.grammar.interpretation import extract_transcript_digits

_TRAINING_SNRS_DB = (np.inf, 20.0, 12.0, 6.0)
"""One weak recognizer is trained at each of these signal-to-noise ratios."""


def compare_weak_recognizers(
    train: Iterable[str | os.PathLike[str]],
    tests: Iterable[str | os.PathLike[str]],
    *,
    model: Model | str | os.PathLike[str] = defaults.MODEL,
    jobs: int = 1,
    progress: Progress = no_progress,
) -> dict[str, list[Evaluation]]:
    """Train weak GMMs, and evaluate them singly, combined by ROVER, and merged at the state level.

    Args:
        train: The training corpora. Utterances with empty transcripts supply the noise.
        tests: The test corpora.
        model: The model whose GMM supplies the states, features and weights of all systems.
        jobs: The number of parallel workers.
        progress: The progress reporter.

    Returns:
        For each system's name, its evaluation on each test corpus.
    """
    loaded = Model.load(model)
    test_sets = {Path(path).stem: read_corpus(path, need_text=True) for path in tests}
    training_set = [utterance for path in train for utterance in read_corpus(path, need_text=True)]
    scorers = _train_systems(training_set, loaded, jobs, progress)
    weak = [name for name in scorers if name.startswith("weak")]
    recognizer = Recognizer(model=loaded, scorer="gmm", reject=False)
    combination = recognizer.scorers.first_pass
    [weight] = combination.shares.values()

    def score_systems(utterance: Utterance) -> dict[str, UtteranceScore]:
        score_cache = ScoreCache(SegmentFeatures.from_source(utterance), scorers.__getitem__)
        context = recognizer.build_context(utterance)
        graph, hypotheses = context.weighted_graph, {}
        for name in scorers:
            # State merging needs the grammar-constrained graph, so every system searches that graph.
            single = replace(combination, shares={name: weight})
            decoding = run_decoding_pass(score_cache, context, single, graph.constrained_graph)
            hypotheses[name] = decoding.to_result().timed_words if decoding else []
        hypotheses["ROVER"] = combine_hypotheses([hypotheses[name] for name in weak], vote_weight=0.8)
        texts = {name: [word.word for word in words] for name, words in hypotheses.items()}
        # The paper's occupations use unscaled log likelihoods, so the graph weights are scaled up to match.
        scores = [score_cache.get_frame_scores(name) / ACOUSTIC_SCALE for name in weak]
        factor = 1 / (weight * ACOUSTIC_SCALE)
        weights = VariantWeights(*(factor * values for values in graph.compute_weights(combination.word_penalty)))
        beam = factor * context.config.beam
        occupations = [compute_log_occupation(graph.constrained_graph, weights, matrix, beam=beam) for matrix in scores]
        for name, emphasis in (("merged by occupation", 0.0), ("merged with output probability", 1.0)):
            word_ids = decode_word_ids(graph.constrained_graph, merge_state_scores(occupations, scores, emphasis))
            texts[name] = [graph.lexicon.words[word] for word in word_ids]
        blank, grammar, by_system = Result(score_cache.features.name, accepted=True), context.grammar, {}
        for name, words in texts.items():
            result = replace(blank, text=" ".join(words), digits=extract_transcript_digits(grammar, words))
            by_system[name] = score_utterance(utterance, result, grammar)
        return by_system

    results = {
        name: list(progress(map_in_order(score_systems, utterances, jobs), name, len(utterances)))
        for name, utterances in test_sets.items()
    }
    return {
        system: [Evaluation(name, [scores[system] for scores in scored]) for name, scored in results.items()]
        for system in next(iter(results.values()))[0]
    }


def _train_systems(utterances: list[Utterance], model: Model, jobs: int, progress: Progress) -> dict[str, GmmScorer]:
    """Train all systems on one alignment, so that their states correspond."""
    base, corpus = model.scorer("gmm"), TrainingCorpus.load(utterances, model.language, jobs=jobs, progress=progress)
    assert isinstance(base, GmmScorer)
    log_weights = corpus.compute_log_weights(all_variants=False)
    aligned = corpus.realign(corpus.speech, base, model.tying, log_weights, jobs=jobs)
    pairs = [(item.mel, item.alignment.contexts) for item in aligned if item.alignment]
    if not pairs:
        raise DecoderError("nothing to train on: every recording is too short for its transcript")
    states = model.tying.get_states(np.concatenate([contexts for _, contexts in pairs]))
    augmenter = Augmenter([item.mel for item in corpus.noises], np.random.default_rng(0))

    def extract_noisy(snr: float) -> Frames:
        mels = (augmenter.add_noise(mel[PADDING_FRAMES:-PADDING_FRAMES].astype(np.float32), snr) for mel, _ in pairs)
        return np.concatenate([get_front_end(base.front_end_name).compute(mel) @ base.projection for mel in mels])

    def fit_gmm(features: list[Frames], size: int) -> GmmScorer:
        frames, labels = np.concatenate(features), np.tile(states, len(features))
        components, sizes = fit_state_mixtures(frames, labels, model.tying.state_count, size, jobs, uniform=True)
        return replace(base, components=components, component_counts=sizes)

    conditions = [extract_noisy(snr) for snr in _TRAINING_SNRS_DB]
    weak = {
        f"weak, {'clean' if snr == np.inf else f'{snr:g} dB'}": fit_gmm([features], 1)
        for snr, features in zip(_TRAINING_SNRS_DB, conditions, strict=True)
    }
    return weak | {"one Gaussian": fit_gmm(conditions, 1), "two Gaussians": fit_gmm(conditions, 2)}
