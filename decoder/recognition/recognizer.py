"""The recogniser: it resolves its options into a `DecodingContext`, and runs the pipeline."""

import io
import os
import reprlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, fields, replace
from functools import partial
from importlib.metadata import version
from operator import attrgetter
from pathlib import Path
from typing import Any, TypedDict, Unpack

from corpora import Seconds, Utterance
from corpora.audio import get_source_name
from decoder.acoustic.posteriors import PosteriorScorer
from decoder.model.model import Model
from decoder.recognition import pipeline
from decoder.recognition.config import DecoderConfig
from decoder.recognition.graph_cache import GrammarName
from decoder.recognition.lexicon_snapshot import LexiconSnapshot
from decoder.recognition.pipeline import Decoding, DecodingContext, Source
from decoder.recognition.resources import LexiconChoice, Resources
from decoder.recognition.result import Result
from decoder.recognition.scorers import ScorerChoice, Scorers
from decoder.recognition.streaming.config import EndpointConfig
from decoder.recognition.streaming.stream import Stream
from decoder.runtime import defaults
from decoder.runtime.errors import USER_ERRORS, DecoderError
from decoder.runtime.fingerprint import compute_fingerprint
from decoder.runtime.journal import run_with_journal
from decoder.runtime.parallel import map_in_order
from lexicon import AnswerConstraints, AnyRule, CustomRule, Rule
from lexicon.grammar.constraints import parse_bounds

_EMPTY_UTTERANCE = Utterance(Path())
_SHORT_REPR = reprlib.Repr(maxstring=80, maxother=80)


class RecognizerOptions(TypedDict, total=False):
    """The keyword arguments of `Recognizer`, which documents them."""

    grammar: str | os.PathLike[str] | tuple[str, ...] | None
    length: int | str | tuple[int, int] | None
    range: str | tuple[Any, Any] | None
    values: Collection[str | int] | str | int | None
    luhn: bool
    pattern: str | None
    locale: str | None
    rule: AnyRule | str
    model: Model | str | os.PathLike[str]
    scorer: ScorerChoice
    lexicon: LexiconChoice
    speaker: str | None
    group: str | None
    reject: bool
    threshold: float | None
    prune: float
    max_normalize: bool
    config: DecoderConfig


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Recognizer:
    """Recognises spoken numbers. It consists of immutable options and `Resources`, and is thread-safe.

    `grammar`, `speaker` and `group`, when given here, override those of a manifest's utterances. A speaker who is not
    in the lexicon, such as a first-time caller, backs off to the group, and an unknown group to the global counts.

    Raises:
        DecoderError: If an option is invalid, or the model lacks a phone of the lexicon.
        LexiconError: If the grammar, the rule or the lexicon is invalid.
    """

    grammar: str | os.PathLike[str] | tuple[str, ...] | None = None
    """A built-in grammar, a field, or a file: JSGF, ARPA or a list of values, whose edits take effect at once.
    Or a tuple of phrases."""
    length: int | str | tuple[int, int] | None = None
    """The number of digits: 4, "10-11" or (10, 11)."""
    range: str | tuple[Any, Any] | None = None
    """The allowed integers, or a field's amounts, dates or times: "1-31", "09:00-17:30" or a pair of values."""
    values: Collection[str | int] | str | int | None = None
    """The allowed answers. A string or an integer is one answer."""
    luhn: bool = False
    """Whether the answer must end with a valid Luhn check digit."""
    pattern: str | None = None
    """A regular expression that the field `code` must match."""
    locale: str | None = None
    """The locale of the fields `date` and `phone`, such as "en-GB"."""
    rule: AnyRule | str = defaults.RULE
    """How pronunciation variants are weighted and combined: "R0" to "R3", or a `CustomRule`."""
    model: Model | str | os.PathLike[str] = defaults.MODEL
    """A model, its name or its directory."""
    scorer: ScorerChoice = None
    """The acoustic scorers: names, an object with the `Scorer` protocol, or a list of both."""
    lexicon: LexiconChoice = None
    """A database, whose changes take effect at once; a dictionary file; or a `Lexicon`. By default, the model's."""
    speaker: str | None = None
    """The speaker whose pronunciation counts and acoustic adaptation apply."""
    group: str | None = None
    """The speaker group, such as an accent, whose counts and adaptation apply."""
    reject: bool = True
    """If False, the best valid answer is accepted at any confidence."""
    threshold: float | None = None
    """The minimum confidence. By default `defaults.THRESHOLD`, and for `spot` `defaults.SPOT_THRESHOLD`."""
    prune: float = defaults.PRUNE_THRESHOLD
    """Under R3, a variant is pruned if its probability is below this fraction of its word's best variant's."""
    max_normalize: bool = False
    """Whether each word's most probable variant is scaled to weight 1."""
    config: DecoderConfig = DecoderConfig()  # noqa: RUF009  It is frozen.
    """Beams, n-best sizes and the other constants of decoding."""
    resources: Resources = None  # type: ignore[assignment]
    """Not an option: it is opened from `model` and `lexicon`, unless one that was opened from those is passed."""
    limits: AnswerConstraints = field(init=False)
    """The options from `length` to `locale`, parsed."""
    _scorers_by_default: dict[str, Scorers] = field(init=False, default_factory=dict)
    """`scorer` resolved, for each default scorer that the lexicon has had."""

    def __post_init__(self) -> None:
        for name, value in (("threshold", self.threshold or 0), ("prune", self.prune)):
            if not 0 <= value <= 1:
                raise DecoderError(f"{name} must lie between 0 and 1, got {value}")
        if self.grammar is not None and not self.grammar:
            raise DecoderError(f"grammar must be a name, a file or phrases, got {self.grammar!r}")
        model, resources = Model.load(self.model), self.resources
        if resources is None or resources.model is not model or resources.lexicon is not self.lexicon:
            resources = Resources(model, self.lexicon)
        for name, derived in (("model", model), ("resources", resources), ("limits", self._parse_constraints())):
            object.__setattr__(self, name, derived)
        # Report an invalid option, word or phone here rather than for every file.
        _ = self.build_context().weighted_graph.open_vocabulary_graph

    def __repr__(self) -> str:
        """Show the options that differ from their defaults, abbreviated."""
        options = self._get_options() | {"model": self.resources.model.location}
        if store := self.snapshot.store:
            options["lexicon"] = store.name  # A URL without its password.
        # The types are compared first, because an array's `!=` is elementwise.
        changed = (
            f"{name}={_SHORT_REPR.repr(value)}"
            for name, value in options.items()
            if type(value) is not type(default := getattr(Recognizer, name)) or value != default
        )
        return f"Recognizer({', '.join(changed)})"

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle only the options and the current lexicon snapshot. The receiving process rebuilds the rest."""
        options = self._get_options()
        options.update(grammar=_resolve_grammar(Path.cwd(), self.grammar), lexicon=self.snapshot)
        return partial(Recognizer, **options), ()

    def with_options(self, **options: Unpack[RecognizerOptions]) -> Recognizer:
        """Return a copy with other options. It shares the resources unless `model` or `lexicon` changes."""
        return replace(self, **options)

    def recognize(self, source: Source, *, jobs: int = 1) -> Result:
        """Recognise one recording.

        Args:
            source: A path, a file's bytes, a file opened in binary mode, an `Utterance`, or `Audio`.
                `Audio.from_samples(samples, rate)` wraps an array.
            jobs: The number of threads that share the segments of a long recording.

        Raises:
            AudioError: If `source` cannot be read.
        """
        return pipeline.recognize(source, self.build_context(source), jobs=jobs).result

    def recognize_all(
        self,
        sources: Iterable[Source],
        *,
        jobs: int = 1,
        executor: Executor | None = None,
        journal: str | os.PathLike[str] | None = None,
    ) -> Iterator[Result]:
        """Yield one result for each source, in order. A failure sets that result's `error`, and the rest still run.

        Args:
            sources: Recordings, in any form that `recognize` takes.
            jobs: The number of threads.
            executor: Runs the recognitions instead of local threads.
            journal: A file to which results are appended. Those that it already has for unchanged inputs are reused.
        """
        if journal is not None:
            run = partial(self.recognize_all, jobs=jobs, executor=executor)
            compute_key = partial(self._compute_journal_key, self._compute_fingerprint())
            return run_with_journal(Path(journal), list(sources), compute_key, run, Result.from_json)
        if isinstance(sources, Sequence) and len(sources) == 1:
            return map(partial(self._try_recognize, jobs=jobs), sources)
        return map_in_order(self._try_recognize, map(_make_portable, sources) if executor else sources, jobs, executor)

    def stream(
        self,
        rate: int,
        *,
        pause: Seconds = defaults.PAUSE,
        timeout: Seconds | None = None,
        config: EndpointConfig | None = None,
    ) -> Stream:
        """Create a stream for live audio.

        Args:
            rate: The sample rate in Hz.
            pause: The trailing silence that ends an utterance, before the factors of `config` are applied.
            timeout: The time without an answer after which a `no-input` result is returned. None disables it.
            config: The constants of voice activity detection and endpointing.
        """
        return Stream(self.build_context, rate, pause=pause, timeout=timeout, config=config)

    def decode(self, source: Source) -> Decoding | None:
        """Return the lattice and the hypotheses of a recording, with its channels mixed down. None if it is silent."""
        context = self.build_context(source)
        return pipeline.decode(pipeline.extract_utterance_features(source, context.get_scorer), context)

    def build_context(self, source: Source | None = None) -> DecodingContext:
        """Resolve the options for one recording. An `Utterance` may supply the grammar, the speaker and the group."""
        utterance, snapshot = source if isinstance(source, Utterance) else _EMPTY_UTTERANCE, self.snapshot
        speaker, group = snapshot.resolve_speaker(self.speaker or utterance.speaker, self.group or utterance.group)
        rule = self.rule if isinstance(self.rule, CustomRule) else Rule.from_name(self.rule)
        options = {"speaker": speaker, "group": group, "prune": self.prune, "max_normalize": self.max_normalize}
        try:
            graph = snapshot.get_graph(self._get_grammar_name(utterance))
            weighted = snapshot.get_weighted_graph(graph, rule, **options)
            grammar = graph.grammar.with_constraints(self.limits)
        except USER_ERRORS as error:
            if utterance.origin:
                raise DecoderError(f"{utterance.origin}: {error}") from None
            raise
        threshold = self.threshold
        if threshold is None:
            threshold = defaults.SPOT_THRESHOLD if grammar.is_spotting else defaults.THRESHOLD
        scorers = self._get_scorers(snapshot).with_scale(grammar.acoustic_scale)
        get_scorer = partial(scorers.get_scorer, snapshot.get_adapted_scorers(speaker, group))
        if graph.taught_mask.any():
            get_scorer = partial(snapshot.get_taught_scorer, get_scorer)
        return DecodingContext(grammar, weighted, scorers, get_scorer, threshold if self.reject else None, self.config)

    @property
    def snapshot(self) -> LexiconSnapshot:
        """The current version of the lexicon."""
        return self.resources.get_snapshot()

    @property
    def scorers(self) -> Scorers:
        """The scorers of each pass."""
        return self._get_scorers(self.snapshot)

    def _get_scorers(self, snapshot: LexiconSnapshot) -> Scorers:
        if (default := snapshot.default_scorer) not in self._scorers_by_default:
            self._scorers_by_default[default] = Scorers.from_spec(snapshot.model, self.scorer, default)
        return self._scorers_by_default[default]

    def _get_options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in RecognizerOptions.__annotations__}

    def _get_grammar_name(self, utterance: Utterance) -> GrammarName:
        name = _resolve_grammar(Path(), self.grammar) or _resolve_grammar(utterance.base_directory, utterance.grammar)
        return name or defaults.GRAMMAR

    def _parse_constraints(self) -> AnswerConstraints:
        allowed = [self.values] if isinstance(self.values, str | int) else self.values
        values = None if allowed is None else frozenset(map(str, allowed))
        bounds = self.range if isinstance(self.range, tuple) else [self.range]
        range_text = None if self.range is None else "..".join(map(str, bounds))
        length = parse_bounds(self.length, "length")
        return AnswerConstraints(length, None, values, self.luhn, range_text, self.pattern, self.locale)

    def _try_recognize(self, source: Source, jobs: int = 1) -> Result:
        try:
            return self.recognize(source, jobs=jobs)
        except USER_ERRORS as error:
            name = str(source.path) if isinstance(source, Utterance) else get_source_name(source)
            return Result(name, error=str(error))

    def _compute_fingerprint(self) -> str:
        """Return a fingerprint of the options, the model and the lexicon."""
        snapshot, scorers = self.snapshot, self.scorers
        options = self._get_options() | {"model": None, "lexicon": None, "values": self.limits.values}
        # A custom rule is identified by the weights that it gives, and stored posteriors by their files.
        options["rule"] = self.rule.name if isinstance(self.rule, CustomRule) else self.rule
        rule_weights = self.build_context().weighted_graph.pronunciation, getattr(self.rule, "sums_variants", None)
        posteriors = [
            [getattr(scorer.posteriors, option.name) for option in fields(scorer.posteriors)]
            for scorer in scorers.external.values()
            if isinstance(scorer, PosteriorScorer)
        ]
        model = snapshot.model.list_files(scorers.names), scorers.first_pass, scorers.second_pass
        lexicon = snapshot.lexicon, snapshot.store and snapshot.store.name, snapshot.version
        return compute_fingerprint(version("soundscheme"), options, rule_weights, posteriors, model, lexicon)

    def _compute_journal_key(self, fingerprint: str, source: Source) -> str | None:
        """Return a fingerprint of all that determines the result of `source`, or None if it is not a file."""
        utterance = Utterance(Path(source)) if isinstance(source, str | os.PathLike) else source
        if not isinstance(utterance, Utterance):
            return None
        path = utterance.base_directory / utterance.path
        if not os.path.isfile(path):  # noqa: PTH113 (never raises)
            return None
        try:
            grammar = self.snapshot.get_grammar(self._get_grammar_name(utterance))
        except USER_ERRORS:
            return None
        columns = str(utterance.path), *attrgetter("start", "end", "channel", "speaker", "group")(utterance)
        return compute_fingerprint(fingerprint, path, columns, grammar.name, grammar.files)[:32]


def _make_portable(source: Source) -> Source:
    """Return `source` in a form that a process in another working directory can read."""
    if isinstance(source, io.BufferedIOBase):
        return source.read()
    return Utterance(Path(source)) if isinstance(source, str | os.PathLike) else source


def _resolve_grammar(directory: Path, grammar: str | os.PathLike[str] | tuple[str, ...] | None) -> GrammarName | None:
    """Return a name or phrases unchanged, and a path as a string, joined to `directory`, that no name can equal."""
    if not grammar:
        return None
    if isinstance(grammar, tuple) or (isinstance(grammar, str) and _is_bare_name(grammar)):
        return grammar
    path = str(directory / grammar)
    return f"./{path}" if _is_bare_name(path) else path


def _is_bare_name(name: str) -> bool:
    return not {".", "/", os.sep} & set(name)
