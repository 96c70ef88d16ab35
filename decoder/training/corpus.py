"""The in-memory training corpus: features, words and frame-level alignments."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from corpora import CorpusError, Utterance
from decoder.acoustic.scorer import EmbeddingScorer
from decoder.acoustic.tying import UNKNOWN_PHONE, StateTying
from decoder.features.logmel import FRAME_SHIFT, PADDING_FRAMES, is_silent
from decoder.features.store import load_log_mel
from decoder.runtime.errors import DecoderError
from decoder.runtime.parallel import map_in_order
from decoder.runtime.progress import Progress, no_progress
from decoder.search.alignment import Alignment, Transcript
from lexicon import Count, Language, Lexicon, PauseCounts, Variant, estimate_variant_probabilities
from lexicon.entries import SOURCE_REWRITTEN
from lexicon.rewriting import read_rewrite_rules
from lexicon.text import is_numeric_literal

SYNTHETIC_GROUP = "synthetic"
"""The group of synthesized voices, which are never held out."""
_REWRITTEN_PRIOR = 0.005
_REWRITTEN_MIN_COUNT = 5
"""Only words with at least this many tokens get accent variants."""


@dataclass(eq=False)
class TrainingUtterance:
    """An utterance with its padded log-mel features and, once aligned, its alignment."""

    metadata: Utterance
    words: list[str]
    """The transcript, with one verbalization of each digit string. Alignment may choose another."""
    mel: NDArray[np.float16]
    mostly_numerals: bool
    source: str = ""
    """The name of the source corpus."""
    transcript: Transcript | None = None
    alignment: Alignment | None = None

    @property
    def unpadded_mel(self) -> NDArray[np.float16]:
        """The log-mel frames without the padding at either end."""
        return self.mel[PADDING_FRAMES:-PADDING_FRAMES]

    @property
    def speaker(self) -> str:
        """The utterance's `speaker_id`."""
        return self.metadata.speaker_id


@dataclass
class TrainingCorpus:
    """Speech and noise utterances, their lexicon, and one message in `problems` for each unusable recording."""

    language: Language
    speech: list[TrainingUtterance]
    noises: list[TrainingUtterance]
    lexicon: Lexicon
    """Every word of the transcripts, and the language's numerals."""
    unknown_words: Counter[str] = field(default_factory=Counter)
    problems: list[str] = field(default_factory=list)

    @classmethod
    def load(
        cls,
        utterances: Sequence[Utterance],
        language: Language,
        *,
        sources: Mapping[Utterance, str] | None = None,
        jobs: int = 1,
        progress: Progress = no_progress,
    ) -> TrainingCorpus:
        """Load features and transcripts, and look up pronunciations.

        An utterance with an empty transcript is noise. A word without a pronunciation is modeled as unknown speech.

        Args:
            utterances: The transcribed recordings.
            language: Their language.
            sources: The name of each utterance's corpus, for balancing.
            jobs: The number of parallel workers.
            progress: The progress reporter.

        Raises:
            DecoderError: No usable transcript contains a known word.
        """

        def load_utterance(utterance: Utterance) -> TrainingUtterance | str:
            try:
                mel = load_log_mel(utterance)
            except CorpusError as error:
                return str(error)
            if is_silent(mel):
                return f"{utterance.path}: the recording is silent"
            words = language.verbalize(language.tokenize(utterance.text or ""))
            mostly_numerals = 2 * sum(word in language.numerals.word_ids for word in words) > len(words)
            return TrainingUtterance(utterance, words, mel, mostly_numerals, sources[utterance] if sources else "")

        loaded = list(progress(map_in_order(load_utterance, utterances, jobs), "Reading audio", len(utterances)))
        usable = [item for item in loaded if isinstance(item, TrainingUtterance)]
        problems = [problem for problem in loaded if isinstance(problem, str)]
        words = Counter(word for item in usable for word in item.words)
        tokens = {word for item in usable for word in language.tokenize(item.metadata.text or "")}
        literals = filter(is_numeric_literal, tokens)
        verbalized = {word for literal in literals for word in language.build_verbalization_fst(literal).words}
        lexicon = language.numerals.with_variants(language.look_up_variants([*words, *sorted(verbalized)]))
        unknown = Counter({word: count for word, count in words.items() if word not in lexicon.ids_by_word})
        if len(unknown) == len(words):
            cause = problems[0] if problems else f"no transcript has a word that the {language.name} lexicon knows"
            raise DecoderError(f"nothing to train on: {cause}")
        lexicon = lexicon.with_variants(Variant(word, (UNKNOWN_PHONE,) * (1 + len(word) // 3)) for word in unknown)
        speech, noises = [item for item in usable if item.words], [item for item in usable if not item.words]
        return cls(language, speech, noises, lexicon, unknown, problems)

    def reset_counts(self, lexicon: Lexicon) -> None:
        """Discard the alignments, and replace the variant counts with those of `lexicon`."""
        self.lexicon = self.lexicon.with_counts(count for count in lexicon.counts if count.variant in self.lexicon.ids)
        for utterance in self.speech:
            utterance.alignment = None

    def add_accent_variants(self) -> None:
        """Add the variants that the language's rewrite rules give common words, and discard the stored counts.

        A network trained on the canonical phones of accented speech would output those phones regardless of the
        audio, and its counts would suppress the accented variants again. No numeral gets a variant that makes it a
        homophone of another, as "fifteen" without its N would be.
        """
        if self.language.rewrites_path is None:
            return
        from lexicon.transducers import apply_rewrite_rules  # It imports pynini, which some platforms lack.

        counts = Counter(word for item in self.speech for word in item.words if word not in self.unknown_words)
        words = [word for word, count in counts.items() if count >= _REWRITTEN_MIN_COUNT]
        rules = read_rewrite_rules(self.language.rewrites_path, self.language.phones)
        canonical = [self.lexicon.get_variants(word)[0].phones for word in words]
        rewrites = apply_rewrite_rules(canonical, rules, self.language.phones)
        numerals = self.language.numerals
        numeral_pronunciations = {variant.phones for variant in numerals.variants}
        self.lexicon = replace(self.lexicon, counts=()).with_variants(
            Variant(word, phones, SOURCE_REWRITTEN, _REWRITTEN_PRIOR)
            for word, forms in zip(words, rewrites, strict=True)
            for phones in sorted(forms - numeral_pronunciations if word in numerals.word_ids else forms)
        )
        for utterance in self.speech:
            utterance.transcript = None

    def build_counted_lexicon(self) -> Lexicon:
        """Return the lexicon with the soft counts and pause counts of the current alignments."""
        totals: dict[Variant, float] = defaultdict(float)
        pauses = gaps = 0
        for alignment in (utterance.alignment for utterance in self.speech if utterance.alignment):
            pauses, gaps = pauses + alignment.pause_count, gaps + len(alignment.tokens) - 1
            for variant, amount in alignment.soft_counts.items():
                totals[variant] += amount
        return self.lexicon.with_counts((Count(*total) for total in totals.items()), [PauseCounts(pauses, gaps)])

    def compute_log_weights(self, *, all_variants: bool) -> dict[Variant, float]:
        """Return log weights from the current counts, with -inf for nonstandard variants unless `all_variants`.

        An undertrained model that may align "three" as "tree" learns TH in its T states, and never recovers.
        """
        weights = np.log(estimate_variant_probabilities(self.build_counted_lexicon())).tolist()
        by_variant = dict(zip(self.lexicon.variants, weights, strict=True))
        for variant in by_variant:
            if not all_variants and variant.prior < self.lexicon.get_variants(variant.word)[0].prior:
                by_variant[variant] = -np.inf
        return by_variant

    def _compile_transcript(self, utterance: TrainingUtterance, tying: StateTying) -> Transcript:
        fst = self.language.build_transcript_fst(self.language.tokenize(utterance.metadata.text or ""))
        return Transcript.compile(fst, self.lexicon, tying)

    def realign(
        self,
        utterances: Sequence[TrainingUtterance],
        scorer: EmbeddingScorer,
        tying: StateTying,
        log_weights: dict[Variant, float],
        *,
        jobs: int,
    ) -> Iterator[TrainingUtterance]:
        """Align `utterances` in place, yielding each when it is done. Its alignment is None if it is too short."""

        def align(utterance: TrainingUtterance) -> tuple[Transcript, Alignment | None]:
            transcript = utterance.transcript or self._compile_transcript(utterance, tying)
            score = partial(scorer.compute_frame_scores, utterance.mel.astype(np.float32))
            return transcript, transcript.align(score, tying, log_weights)

        for utterance, result in zip(utterances, map_in_order(align, utterances, jobs), strict=True):
            utterance.transcript, utterance.alignment = result
            yield utterance


def count_hours(utterances: Iterable[TrainingUtterance]) -> float:
    """Return the total duration of `utterances` in hours, without padding."""
    return sum(len(utterance.mel) - 2 * PADDING_FRAMES for utterance in utterances) * FRAME_SHIFT / 3600


def take_hours(utterances: Sequence[TrainingUtterance], max_hours: float) -> Sequence[TrainingUtterance]:
    """Return the prefix of `utterances` that start within the first `max_hours`."""
    start_hours = np.cumsum([0.0, *(count_hours([utterance]) for utterance in utterances[:-1])])
    return utterances[: int(np.searchsorted(start_hours, max_hours))]
