"""The in-memory lexicon: pronunciation variants, and their raw counts by speaker."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from lexicon.errors import UnknownWordError

type Phones = tuple[str, ...]

# The values of these constants are stored in users' databases.
SOURCE_REWRITTEN = "rewritten"
SOURCE_DECODED = "decoded"
SOURCE_CARRIED_OVER = "carried over"
SOURCE_TAUGHT = "taught"
DISCOVERED_SOURCES = (SOURCE_REWRITTEN, SOURCE_DECODED, SOURCE_CARRIED_OVER, SOURCE_TAUGHT)
"""The values of `Variant.source` for variants that were discovered in speech."""
USED_FOR_COUNTS = "counts"
"""The `RecordingUsage.used_for` of a recording whose variants were counted."""
POOLED_PREFIX = "taught "
"""With a scorer's fingerprint: the key of the taught words' adaptation of schema 0002, and its recordings' use."""
TAUGHT_FRAMES_PREFIX = "frames "
"""With a scorer's fingerprint: the use of an enrollment recording whose labeled frames are stored."""


@dataclass(frozen=True)
class Variant:
    """One pronunciation of a word. Equality depends on `word` and `phones` alone.

    Attributes:
        word: The normalized spelling.
        phones: The phone sequence.
        source: Its provenance, such as "user" or one of `DISCOVERED_SOURCES`.
        prior: The pseudo-count that is added to its observed count.
    """

    word: str
    phones: Phones
    source: str = field(default="user", compare=False)
    prior: float = field(default=1.0, compare=False)

    @property
    def pronunciation(self) -> str:
        """The phones, separated by spaces."""
        return " ".join(self.phones)


class Count(NamedTuple):
    """How often a speaker used a variant. `amount` is fractional, since it sums posteriors.

    An `inferred` count was not observed, but predicted from the speaker's other words. It affects only that speaker.
    """

    variant: Variant
    amount: float
    speaker: str | None = None
    group: str | None = None
    inferred: bool = False


class PauseCounts(NamedTuple):
    """The number of a speaker's word boundaries (`gaps`), and of those that had a pause (`paused`)."""

    paused: float
    gaps: float
    speaker: str | None = None
    group: str | None = None


class SpeakerTransform(NamedTuple):
    """The stored acoustic adaptation of one scorer to one speaker.

    Attributes:
        scorer: The scorer's fingerprint.
        correction: The serialized adaptation, which is opaque to this package.
        speaker: The speaker, or None for speech without a speaker label.
        group: The speaker's group.
        run: The run that stored it. In a `LexiconChangeset`, the run of the transform that it updates and replaces.
    """

    scorer: str
    correction: bytes
    speaker: str | None = None
    group: str | None = None
    run: int | None = None

    @property
    def owner(self) -> tuple[str | None, str | None]:
        """The (speaker, group) key, unique per scorer. A group's speech without a speaker label is one owner."""
        return self.speaker, self.group if self.speaker is None else None

    def applies_to(self, speaker: str | None, group: str | None) -> bool:
        """Return whether it belongs to `speaker` or to `group`, or has neither a speaker nor a group."""
        if self.speaker is None and self.group is None:
            return True
        return (speaker is not None and self.speaker == speaker) or (group is not None and self.group == group)


class RecordingUsage(NamedTuple):
    """One use of a recording for learning. Each (`fingerprint`, `used_for`) pair can be stored only once.

    Attributes:
        fingerprint: A hash of the samples.
        speaker: The recording's speaker.
        group: The speaker's group.
        used_for: `USED_FOR_COUNTS`, or the fingerprint of the scorer that it adapted, with any prefix.
        frames: With `TAUGHT_FRAMES_PREFIX`, the labeled frames in the decoder's format.
    """

    fingerprint: str
    speaker: str | None = None
    group: str | None = None
    used_for: str = USED_FOR_COUNTS
    frames: bytes | None = None


class TeachingData(NamedTuple):
    """The inputs from which one scorer's adaptation to the taught words is computed.

    Attributes:
        recordings: The enrollment recordings, each with its `frames`.
        pooled_correction: The adaptation that schema 0002 stored instead of frames.
        pooled_fingerprints: The recordings that `pooled_correction` was fitted to.
    """

    recordings: frozenset[RecordingUsage]
    pooled_correction: bytes | None = None
    pooled_fingerprints: frozenset[str] = frozenset()

    @property
    def pooled_count(self) -> int:
        """The number of recordings that only `pooled_correction` represents."""
        return len(self.pooled_fingerprints - {recording.fingerprint for recording in self.recordings})


@dataclass(frozen=True)
class LexiconChangeset:
    """The changes of one database run.

    Attributes:
        summary: The text in the history. It outlasts `LexiconStore.forget`, so it must not name a speaker.
        added: Variants to add. One that exists already takes the new `source` and `prior`.
        removed: Variants to remove.
        counts: Increments to variant counts.
        pauses: Increments to pause counts.
        transforms: Adaptations, each replacing its owner's current one.
        recordings: The recordings that the changes were estimated from.
        taught: Words for the grammar `taught`, each with its digit string, which may be empty.
    """

    summary: str
    added: Sequence[Variant] = ()
    removed: Sequence[Variant] = ()
    counts: Sequence[Count] = ()
    pauses: Sequence[PauseCounts] = ()
    transforms: Sequence[SpeakerTransform] = ()
    recordings: Sequence[RecordingUsage] = ()
    taught: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Lexicon:
    """Variants with their counts. A variant's id is its index in `variants`; a word's first variant is canonical."""

    variants: tuple[Variant, ...]
    counts: tuple[Count, ...] = ()
    pauses: tuple[PauseCounts, ...] = ()

    @cached_property
    def ids_by_word(self) -> dict[str, list[int]]:
        """The variant ids of each word."""
        ids = defaultdict(list)
        for index, variant in enumerate(self.variants):
            ids[variant.word].append(index)
        return dict(ids)

    @cached_property
    def ids(self) -> dict[Variant, int]:
        """The id of each variant."""
        return {variant: index for index, variant in enumerate(self.variants)}

    @cached_property
    def words(self) -> tuple[str, ...]:
        """The words, in order of first occurrence."""
        return tuple(self.ids_by_word)

    @cached_property
    def word_ids(self) -> dict[str, int]:
        """The index of each word in `words`."""
        return {word: index for index, word in enumerate(self.words)}

    @cached_property
    def speakers(self) -> set[str | None]:
        """The speakers that have variant or pause counts."""
        return {count.speaker for count in self.counts} | {pauses.speaker for pauses in self.pauses}

    @cached_property
    def groups(self) -> set[str | None]:
        """The groups that have variant or pause counts."""
        return {count.group for count in self.counts} | {pauses.group for pauses in self.pauses}

    @property
    def variability(self) -> float:
        """The mean number of variants per word, which Bisikalo et al. call V."""
        return len(self.variants) / len(self.words)

    def get_variants(self, word: str) -> list[Variant]:
        """Return the variants of `word`, the canonical one first; none if it is unknown."""
        return [self.variants[index] for index in self.ids_by_word.get(word, ())]

    def select_words(self, words: Iterable[str]) -> Lexicon:
        """Return the lexicon of `words` alone, sorted. Raises `UnknownWordError` if any is missing."""
        selected = set(words)
        if missing := [word for word in selected if word not in self.ids_by_word]:
            raise UnknownWordError(missing)
        return self.filter_variants(variant for word in sorted(selected) for variant in self.get_variants(word))

    def filter_variants(self, variants: Iterable[Variant]) -> Lexicon:
        """Return a lexicon of `variants`, in that order, with this lexicon's counts for them."""
        selected = dict.fromkeys(variants)
        return Lexicon(tuple(selected), tuple(count for count in self.counts if count.variant in selected), self.pauses)

    def with_variants(self, variants: Iterable[Variant]) -> Lexicon:
        """Return a copy with those of `variants` that are new appended."""
        return Lexicon(tuple(dict.fromkeys([*self.variants, *variants])), self.counts, self.pauses)

    def with_counts(self, counts: Iterable[Count], pauses: Iterable[PauseCounts] = ()) -> Lexicon:
        """Return a copy with `counts` and `pauses` appended."""
        return Lexicon(self.variants, (*self.counts, *counts), (*self.pauses, *pauses))

    def sum_counts(self, *, speaker: str | None = None, group: str | None = None) -> list[float]:
        """Return each variant's observed count: overall, or for one `speaker` or `group`."""
        totals = [0.0] * len(self.variants)
        for count in self.counts:
            if not count.inferred and speaker in (None, count.speaker) and group in (None, count.group):
                totals[self.ids[count.variant]] += count.amount
        return totals

    def to_json(self) -> dict[str, Any]:
        """Return the variants with their total and per-group counts. Per-speaker counts are omitted."""
        records: list[dict[str, Any]] = [
            {"word": v.word, "phones": v.pronunciation, "source": v.source, "prior": v.prior, "count": round(total, 3)}
            for v, total in zip(self.variants, self.sum_counts(), strict=True)
        ]
        for group in sorted({count.group for count in self.counts if count.group}):
            for record, amount in zip(records, self.sum_counts(group=group), strict=True):
                if amount := round(amount, 3):
                    record.setdefault("groups", {})[group] = amount
        paused, gaps = sum(pauses.paused for pauses in self.pauses), sum(pauses.gaps for pauses in self.pauses)
        return {"variants": records, "paused": paused, "gaps": gaps}

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Lexicon:
        """Rebuild a lexicon from the output of `to_json`."""
        variants, counts = [], []
        for record in content["variants"]:
            variants.append(Variant(record["word"], tuple(record["phones"].split()), record["source"], record["prior"]))
            groups = record.get("groups", {})
            amounts = {None: round(record["count"] - sum(groups.values()), 3), **groups}
            counts += [Count(variants[-1], amount, None, group) for group, amount in amounts.items() if amount > 0]
        return cls(tuple(variants), tuple(counts), (PauseCounts(content["paused"], content["gaps"]),))
