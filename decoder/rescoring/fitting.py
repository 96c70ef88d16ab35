"""Fitting of the scales of lattices' acoustic scores and of stored posteriors to transcripts."""

import math
from collections.abc import Sequence
from dataclasses import replace

from decoder.evaluation.scoring import score_utterance
from decoder.recognition.result import Result
from decoder.rescoring.rescorer import Rescorer
from decoder.rescoring.stored_lattice import StoredLattice
from decoder.runtime.errors import DecoderError

_SCALES = [float(f"{10 ** (step / 6):.2g}") for step in range(-18, 4)]
"""The search grid, log-spaced from 0.001 to 3.2."""
_POSTERIOR_EPSILON = 1e-3
"""Makes the objective constant for a lattice that lacks the reference answer."""
_MAX_LATTICES = 100


def fit_scales(rescorer: Rescorer, lattices: Sequence[StoredLattice]) -> Rescorer:
    """Return a copy of `rescorer` whose scales maximize the log posterior of the reference answers.

    The acoustic scale is chosen first, by grid search, and then the scale of the stored posteriors, if any.

    Raises:
        DecoderError: If the rescorer's manifest has a transcript for none of `lattices`.
    """
    transcribed = [stored for stored in lattices if rescorer.get_utterance(stored).text is not None]
    if not transcribed:
        raise DecoderError("fitting requires a --manifest with the `text` of recordings that have the lattices' stems")
    transcribed = transcribed[:: math.ceil(len(transcribed) / _MAX_LATTICES)]
    score_caches = [rescorer.load_score_cache(stored) for stored in transcribed]

    def compute_objective(trial: Rescorer) -> float:
        total = 0.0
        for stored, score_cache in zip(transcribed, score_caches, strict=True):
            context = trial.build_context(stored)
            if score_cache and trial.posteriors is not rescorer.posteriors:
                score_cache = score_cache.with_scorers(context.get_scorer, invalidate=context.scorers.external)
            decision = trial.rescore_lattice(stored, score_cache).decision
            expected = score_utterance(trial.get_utterance(stored), Result(""), context.grammar).expected_answer
            posterior = sum(item.posterior for item in decision.answers if item.answer == expected) if decision else 0
            total += math.log(posterior + _POSTERIOR_EPSILON)
        return total

    best = max((replace(rescorer, acoustic_scale=scale) for scale in _SCALES), key=compute_objective)
    if posteriors := rescorer.posteriors:
        trials = (replace(best, posteriors=replace(posteriors, scale=scale)) for scale in _SCALES[6:])
        best = max(trials, key=compute_objective)
    return best
