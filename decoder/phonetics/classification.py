"""Phoneme classification of given segments, with one GMM per phoneme (El Ghazi et al.) or with a model's scorers."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from decoder.acoustic.gmm import Mixture, expand_quadratic
from decoder.features.cepstra import CEPSTRUM_COUNT, build_triangular_filters, compute_spliced_cepstra
from decoder.features.logmel import MEL_BIN_COUNT, Frames
from decoder.phonetics.confusions import ClassifiedSegment, ConfusionMatrix
from decoder.phonetics.recognition import PhoneRecognizer
from decoder.phonetics.segments import Corpus, SegmentedUtterance, Segmenter
from decoder.phonetics.symbols import PAUSE, fold_phone
from decoder.runtime.arrays import FloatArray
from decoder.runtime.errors import DecoderError
from decoder.training.mixtures import estimate_lda_mllt, fit_mixture
from decoder.training.trap_forms import TRAP_CONFIGS

GMM_FORMS = {"paper-gmm": 2, "cepstral-gmm": 16}
"""The maximum component count per phoneme: on the paper's 12 log-mel values, and on spliced cepstra after LDA."""
_MAX_FRAMES_PER_PHONEME = 20_000
_FRAMES_PER_COMPONENT = 100
_COVARIANCE_PRIOR_FRAMES = 300
"""The weight, in frames, with which each phoneme's covariance is shrunk towards the pooled covariance."""
_LDA_DIMENSION = 40
_IGNORED_PHONES = (PAUSE, "Q")


def compute_phoneme_features(mel: Frames, form: str) -> Frames:
    """Convert log-mel frames to the features, of shape (frames, dimensions), of a form in `GMM_FORMS`."""
    if form == "paper-gmm":
        return np.log(np.exp(mel) @ build_triangular_filters(np.arange(MEL_BIN_COUNT, dtype=float), CEPSTRUM_COUNT - 1))
    return compute_spliced_cepstra(mel)


class _PhonemeGmm(NamedTuple):
    """A mixture whose components are diagonal in the space that whitens the phoneme's full covariance."""

    whitening: FloatArray
    mixture: Mixture

    def compute_log_likelihoods(self, frames: Frames) -> FloatArray:
        components = expand_quadratic(frames @ self.whitening) @ self.mixture.compute_coefficients().T
        return np.logaddexp.reduce(components, axis=1) + np.linalg.slogdet(self.whitening).logabsdet


@dataclass(frozen=True, eq=False)
class PhonemeGmms:
    """A classifier with one GMM per phoneme, on the features of `form` multiplied by `projection`."""

    form: str
    projection: Frames
    phonemes: dict[str, _PhonemeGmm]

    @classmethod
    def fit(cls, form: str, segments: Iterable[tuple[str, Frames]]) -> PhonemeGmms:
        """Fit the projection and the GMMs to (phoneme, features) pairs.

        Raises:
            DecoderError: If there are fewer than 10 segments or 2 phonemes.
        """
        grouped = defaultdict(list)
        for phoneme, frames in segments:
            grouped[phoneme].append(frames)
        if len(grouped) < 2 or sum(map(len, grouped.values())) < 10:
            raise DecoderError("the training set has too few phones; at least 10 segments of 2 phonemes are required")
        projection = np.eye(CEPSTRUM_COUNT - 1, dtype=np.float32)
        if form != "paper-gmm":
            # The LDA classes are the initial, middle and final thirds of each phoneme.
            splits = [zip(*(np.array_split(part, 3) for part in parts), strict=True) for parts in grouped.values()]
            classes = [np.concatenate(third) for thirds in splits for third in thirds]
            projection = estimate_lda_mllt(classes, _LDA_DIMENSION)
        by_phoneme = {phoneme: np.concatenate(parts) @ projection for phoneme, parts in sorted(grouped.items())}
        scatters = {name: len(frames) * np.cov(frames.T, bias=True) for name, frames in by_phoneme.items()}
        pooled = sum(scatters.values()) / sum(map(len, by_phoneme.values()))
        phonemes = {}
        for name, frames in by_phoneme.items():
            covariance = (scatters[name] + _COVARIANCE_PRIOR_FRAMES * pooled) / (len(frames) + _COVARIANCE_PRIOR_FRAMES)
            variances, axes = np.linalg.eigh(covariance)
            whitening = axes / np.sqrt(np.maximum(variances, 1e-6))
            component_count = int(np.clip(len(frames) // _FRAMES_PER_COMPONENT, 1, GMM_FORMS[form]))
            whitened = frames[:: 1 + len(frames) // _MAX_FRAMES_PER_PHONEME] @ whitening
            mixture = fit_mixture(whitened, component_count, np.ones(len(axes)), np.random.default_rng(0))
            phonemes[name] = _PhonemeGmm(whitening, mixture)
        return cls(form, projection, phonemes)

    def classify(self, recording: SegmentedUtterance) -> list[str]:
        """Return, for each segment, the phoneme with the highest sum of frame log likelihoods."""
        frames = compute_phoneme_features(recording.score_cache.features.mel, self.form) @ self.projection
        names = list(self.phonemes)
        scores = np.column_stack([gmm.compute_log_likelihoods(frames) for gmm in self.phonemes.values()])
        return [names[scores[start:stop].sum(axis=0).argmax()] for start, stop in recording.spans]


def classify_phonemes(
    segmenter: Segmenter, train: Corpus | None, test: Corpus, scorers: Sequence[str] = (), *, centered: bool = False
) -> dict[str, ConfusionMatrix]:
    """Classify the segments of `test`, other than pauses and glottal stops.

    Args:
        segmenter: Provides the model and the segment boundaries.
        train: The corpus to fit each of `GMM_FORMS` on, or None for no GMMs.
        test: The corpus to classify.
        scorers: The names of the model's scorers to also evaluate, restricted to the phonemes of the GMMs.
        centered: Whether a scorer classifies a segment by its center frame, instead of aligning it with each phone.

    Returns:
        The confusion matrix of each GMM form and scorer, by name.
    """
    gmms = [] if train is None else _fit_gmms(segmenter, train)
    recognizers = [PhoneRecognizer(segmenter.model, scorer) for scorer in scorers]
    names = np.array([fold_phone(name) for name in segmenter.model.phone_loop.phone_names])
    log_mask = np.where(np.isin(names, list(gmms[0].phonemes)) if gmms else names != PAUSE, 0, -np.inf)

    def classify_recording(recording: SegmentedUtterance) -> dict[str, list[ClassifiedSegment]]:
        hypotheses = {gmm.form: gmm.classify(recording) for gmm in gmms}
        for recognizer in recognizers:
            if centered:
                scores = recognizer.score_center_frames(recording.score_cache, recording.spans)
            else:
                scores = recognizer.score_spans(recognizer.compute_unit_scores(recording.score_cache), recording.spans)
            hypotheses[recognizer.scorer] = names[(scores + log_mask).argmax(axis=1)].tolist()
        references = [fold_phone(segment.phone) for segment in recording.segments]
        indices = [index for index, phone in enumerate(references) if phone not in _IGNORED_PHONES]
        return {
            name: [ClassifiedSegment(recording.speaker, references[index], phones[index]) for index in indices]
            for name, phones in hypotheses.items()
        }

    results = segmenter.map_segmented(test, classify_recording)
    return {name: ConfusionMatrix([segment for result in results for segment in result[name]]) for name in results[0]}


def _fit_gmms(segmenter: Segmenter, train: Corpus) -> list[PhonemeGmms]:
    def extract_features(recording: SegmentedUtterance) -> dict[str, list[tuple[str, Frames]]]:
        features = {form: compute_phoneme_features(recording.score_cache.features.mel, form) for form in GMM_FORMS}
        pairs = zip(recording.segments, recording.spans, strict=True)
        spans = [(fold_phone(item.phone), slice(*span)) for item, span in pairs if item.phone not in _IGNORED_PHONES]
        return {form: [(phone, frames[span]) for phone, span in spans] for form, frames in features.items()}

    results = segmenter.for_training().map_segmented(train, extract_features)
    return [PhonemeGmms.fit(form, (segment for result in results for segment in result[form])) for form in GMM_FORMS]


def compare_operators(segmenter: Segmenter, test: Corpus) -> dict[str, ConfusionMatrix]:
    """Classify the center frame of each segment of `test` with each of the model's TRAP scorers.

    Raises:
        DecoderError: If the model has fewer than two TRAP scorers.
    """
    forms = [name for name in TRAP_CONFIGS if name in segmenter.model.scorer_kinds]
    if len(forms) < 2:
        raise DecoderError(
            "the model has no TRAP forms to compare; add them with "
            "`soundscheme train MANIFEST --from en --scorer trap-plain,trap-g1,trap-g2,trap-diagonals --out DIR`"
        )
    return classify_phonemes(segmenter, None, test, forms, centered=True)
