"""Corpus validation and summary statistics."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from corpora import CorpusError, Seconds, Utterance
from decoder.runtime.parallel import map_in_order
from decoder.runtime.progress import Progress, no_progress
from lexicon import Language


@dataclass
class CorpusInspection:
    """The findings of `inspect_corpus`.

    Attributes:
        durations: The duration of each utterance that has no error.
        errors: A message for each unreadable, silent or duplicate recording.
        unknown_words: The occurrences of each word that has no pronunciation.
        numerals: The occurrences of each of the language's number words.
    """

    durations: dict[Utterance, Seconds] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    unknown_words: Counter[str] = field(default_factory=Counter)
    numerals: Counter[str] = field(default_factory=Counter)

    def summarize_groups(self) -> list[tuple[str, int, int, float]]:
        """Return each group's name, utterance count, speaker count and duration in minutes."""
        groups = defaultdict(list)
        for utterance in self.durations:
            groups[utterance.group or "(no group)"].append(utterance)
        rows = []
        for name, utterances in sorted(groups.items()):
            speakers = {utterance.speaker for utterance in utterances} - {None}
            minutes = sum(self.durations[utterance] for utterance in utterances) / 60
            rows.append((name, len(utterances), len(speakers), minutes))
        return rows


def inspect_corpus(
    utterances: Sequence[Utterance], language: Language, *, jobs: int = 1, progress: Progress = no_progress
) -> CorpusInspection:
    """Find unreadable, silent or duplicate audio, and words without a pronunciation in `language`."""
    inspection = CorpusInspection()
    by_fingerprint: dict[str, Utterance] = {}
    outcomes = progress(map_in_order(_probe_audio, utterances, jobs), "Reading audio", len(utterances))
    for outcome, utterance in zip(outcomes, utterances, strict=True):
        if isinstance(outcome, str):
            inspection.errors.append(outcome)
        elif (original := by_fingerprint.setdefault(outcome[1], utterance)) is not utterance:
            message = f"{utterance.origin or utterance.path}: the same audio as {original.origin or original.path}"
            inspection.errors.append(message)
        else:
            inspection.durations[utterance] = outcome[0]
    transcripts = (language.verbalize(language.tokenize(utterance.text or "")) for utterance in utterances)
    counts = Counter(word for words in transcripts for word in words)
    inspection.unknown_words.update({word: counts[word] for word in counts if not language.look_up_variants([word])})
    inspection.numerals.update({word: counts[word] for word in language.number_words})
    return inspection


def _probe_audio(utterance: Utterance) -> tuple[Seconds, str] | str:
    """Return the audio's duration and fingerprint, or an error message."""
    try:
        audio = utterance.read_audio()
    except CorpusError as error:
        return str(error)
    return (audio.duration, audio.fingerprint) if audio.samples.any() else f"{utterance.path}: the recording is silent"
