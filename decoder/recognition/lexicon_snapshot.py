"""The lexicon as recognition reads it: its variants, and each speaker's counts and acoustic adaptation.

From a database it loads only the aggregate counts and the rows of the selected speaker.
"""

import logging
from collections.abc import Callable, Collection
from functools import cache, cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any

from decoder.acoustic.adapted import TaughtScorer, adapt_scorer
from decoder.acoustic.scorer import EmbeddingScorer
from decoder.graph.decoding_graph import DecodingGraph
from decoder.model.combination import parse_scorer_names
from decoder.model.model import Model
from decoder.recognition.graph_cache import GRAMMAR_CACHE_SIZE, GrammarName, GraphCache
from decoder.recognition.taught_correction import load_taught_correction
from decoder.recognition.weighted_graph import WeightedGraph
from lexicon import Grammar, Lexicon, LexiconChangeset, Rule, SpeakerTransform, Variant
from lexicon.entries import SOURCE_TAUGHT
from lexicon.grammar.kinds.taught import TAUGHT, TaughtGrammar
from lexicon.grammar.loader import list_built_in_grammars

if TYPE_CHECKING:
    from lexicon.database import LexiconStore

type ScorersByName = Callable[[str], EmbeddingScorer]
_SPEAKER_CACHE_SIZE = 128
_EMPTY_CHANGESET = LexiconChangeset("")


class LexiconSnapshot:
    """A lexicon at one version, with the graphs and scorers that are cached for that version.

    Attributes:
        lexicon: The numerals. The language supplies the words that both it and `store` lack.
        store: A database, which supplies the other words and the speakers.
        trial: An uncommitted changeset, which is applied on top of the stored lexicon.
        quiet: Suppresses the warning about acoustic adaptations that need refitting.
        version: The version of `store` that `from_store` read.
        graph_cache: Grammars and graphs, shared with later versions.
        resolve_speaker: `_resolve_speaker`, cached.
        get_weighted_graph: `_build_weighted_graph`, cached.
    """

    def __init__(
        self,
        model: Model,
        lexicon: Lexicon,
        store: LexiconStore | None = None,
        trial: LexiconChangeset = _EMPTY_CHANGESET,
        quiet: bool = False,
        version: int | None = None,
        graph_cache: GraphCache | None = None,
    ) -> None:
        self.model, self.lexicon, self.store, self.trial, self.quiet = model, lexicon, store, trial, quiet
        self.version, self.graph_cache = version, graph_cache or GraphCache(model)
        # Each cache is keyed by its method's arguments. A grammar or a graph is a new object when its content changes.
        self.resolve_speaker = lru_cache(_SPEAKER_CACHE_SIZE)(self._resolve_speaker)
        self.get_weighted_graph = lru_cache(_SPEAKER_CACHE_SIZE)(self._build_weighted_graph)
        self._get_graph = lru_cache(GRAMMAR_CACHE_SIZE)(self._build_graph)
        self._get_adapted_scorer = lru_cache(_SPEAKER_CACHE_SIZE)(self._build_adapted_scorer)
        self._get_taught_adaptation = cache(self._load_taught_adaptation)

    def __reduce__(self) -> tuple[object, ...]:
        return LexiconSnapshot, (self.model, self.lexicon, self.store, self.trial, self.quiet, self.version)

    @classmethod
    def from_store(cls, model: Model, store: LexiconStore, graph_cache: GraphCache | None = None) -> LexiconSnapshot:
        """Read the current version of `store`."""
        version = store.get_version()  # Read first: after a concurrent change, the snapshot then counts as outdated.
        lexicon = store.load_for_speaker(model.language.numerals.words)
        return cls(model, lexicon, store, version=version, graph_cache=graph_cache)

    def with_trial(self, trial: LexiconChangeset) -> LexiconSnapshot:
        """Return this lexicon as it would be after `trial`."""
        return LexiconSnapshot(self.model, self.lexicon, self.store, trial, self.quiet, self.version, self.graph_cache)

    def with_model(self, model: Model) -> LexiconSnapshot:
        """Return this lexicon with empty caches for another model."""
        return LexiconSnapshot(model, self.lexicon, self.store, self.trial, self.quiet, self.version)

    @cached_property
    def default_scorer(self) -> str:
        """The name of the scorer that is used with this lexicon unless the user names one."""
        return self.model.choose_scorer(self.store) if self.store else self.model.default_scorer_name

    def get_grammar(self, name: GrammarName) -> Grammar:
        """Return the grammar of a built-in name, of a file's current content, or of phrases."""
        is_taught = isinstance(name, str) and name.lower() == TAUGHT
        return self.graph_cache.get_grammar(name, tuple(self._taught_digits.items()) if is_taught else ())

    def get_graph(self, name: GrammarName) -> DecodingGraph:
        """Return the decoding graph of a grammar. It does not depend on answer constraints."""
        return self._get_graph(self.get_grammar(name))

    def load_entries(self, words: Collection[str], speaker: str | None = None, group: str | None = None) -> Lexicon:
        """Return the variants of `words`, with the counts that apply to the speaker. Unknown words are omitted."""
        requested, lexicon = set(words), self.lexicon
        if self.store and (speaker or group or not requested <= lexicon.ids_by_word.keys()):
            stored = self.store.load_for_speaker(requested, speaker, group)
            additional = (variant for variant in stored.variants if variant.word not in lexicon.ids_by_word)
            lexicon = Lexicon((*lexicon.variants, *additional), stored.counts, stored.pauses)
        lexicon = lexicon.with_variants(self.trial.added).with_counts(self.trial.counts, self.trial.pauses)
        return lexicon.filter_variants(variant for variant in lexicon.variants if variant.word in requested)

    def load_transforms(self, scorer: str, speaker: str | None, group: str | None) -> list[SpeakerTransform]:
        """Return the transforms that apply to the speaker, for the scorer whose fingerprint is `scorer`."""
        stored = self.store.list_transforms(scorer, speaker, group) if self.store else []
        pending = [item for item in self.trial.transforms if item.scorer == scorer and item.applies_to(speaker, group)]
        return list({transform.owner: transform for transform in (*stored, *pending)}.values())

    def get_adapted_scorers(self, speaker: str | None, group: str | None) -> ScorersByName:
        """Return a function from a scorer's name to that scorer, adapted to the speaker and the group."""
        return partial(self._get_adapted_scorer, *self.resolve_speaker(speaker, group))

    def get_taught_scorer(self, get_scorer: ScorersByName, name: str) -> EmbeddingScorer:
        """Return the scorer `name`, extended with the second set of states that taught variants use."""
        return TaughtScorer.from_scorers(get_scorer(name), *self._get_taught_adaptation(name))

    def _resolve_speaker(self, speaker: str | None, group: str | None) -> tuple[str | None, str | None]:
        """Return `speaker` and `group`, each replaced by None if the lexicon has no data for it."""
        local = Lexicon((), (*self.lexicon.counts, *self.trial.counts), (*self.lexicon.pauses, *self.trial.pauses))
        store = self.store
        stored = store.has_speaker_and_group(speaker, group) if store and (speaker or group) else (False, False)
        has_speaker, has_group = stored[0] or speaker in local.speakers, stored[1] or group in local.groups
        return speaker if has_speaker else None, group if has_group else None

    @cached_property
    def _taught_digits(self) -> dict[str, str]:
        return self.store.get_taught_words() if self.store else {}

    def _build_graph(self, grammar: Grammar) -> DecodingGraph:
        language = self.model.language
        words = grammar.words | grammar.quantity_words
        stored = self.load_entries(words)
        stored = stored.filter_variants(variant for variant in stored.variants if _is_applicable(variant, grammar))
        # Outside the grammar `taught`, a taught word also keeps the language's pronunciations of its spelling.
        untaught = {variant.word for variant in stored.variants if variant.source != SOURCE_TAUGHT}
        missing = sorted(words - (set(stored.words) if isinstance(grammar, TaughtGrammar) else untaught))
        removed = self.store.get_removed_variants(missing) if self.store and missing else set()
        fallback = (variant for variant in language.look_up_variants(missing) if variant not in removed)
        lexicon = stored.with_variants(fallback)
        # A built-in grammar omits a word that the user has removed. In a grammar file, such a word is an error.
        if grammar.name in list_built_in_grammars(language):
            words -= {variant.word for variant in removed} - set(lexicon.words)
        return self.graph_cache.get_graph(grammar, lexicon.select_words(words))

    def _build_weighted_graph(
        self, graph: DecodingGraph, rule: Rule, *, speaker: str | None, group: str | None, **options: Any
    ) -> WeightedGraph:
        """Weight `graph` by `rule` and the speaker's counts. `options` are passed to `WeightedGraph.from_counts`."""
        lexicon = graph.grammar_lexicon
        if speaker or group or self.store or self.trial.counts:  # The graph's counts may be an earlier snapshot's.
            lexicon = self.load_entries(lexicon.words, speaker, group).filter_variants(lexicon.variants)
        return WeightedGraph.from_counts(graph, lexicon, rule, speaker=speaker, group=group, **options)

    def _build_adapted_scorer(self, speaker: str | None, group: str | None, name: str) -> EmbeddingScorer:
        def load_by_name(scorer_name: str) -> list[SpeakerTransform]:
            return self.load_transforms(self.model.get_fingerprint(scorer_name), speaker, group)

        transforms = load_by_name(name) if self.store else []
        if self.store and not transforms and self.store.has_transforms(speaker, group):
            self._warn_if_stale("adapt", load_by_name)
        return adapt_scorer(self.model.scorer(name), transforms, speaker)

    def _load_taught_adaptation(self, name: str) -> tuple[EmbeddingScorer | None, float | None]:
        """Return the scorer `name` adapted to the taught words and its scale, or (None, None) if none is stored."""
        if self.store:
            load_adaptation = partial(load_taught_correction, self.model, self.store)
            if name in self.model.scorer_kinds and (adaptation := load_adaptation(name)):
                return adaptation.apply_to(self.model.scorer(name)), adaptation.interpolation_weight
            self._warn_if_stale("teach", load_adaptation)
        return None, None

    def _warn_if_stale(self, command: str, find_adaptation: Callable[[str], object]) -> None:
        if self.store and not self.quiet and not any(map(find_adaptation, parse_scorer_names(self.default_scorer))):
            _warn_once(self.store.name, command)


def _is_applicable(variant: Variant, grammar: Grammar) -> bool:
    """Return whether `grammar` uses `variant`. A taught word may be a homograph of a numeral, as French "six" is."""
    if isinstance(grammar, TaughtGrammar):
        return variant.source == SOURCE_TAUGHT or variant.word not in grammar.language.numerals.word_ids
    return variant.source != SOURCE_TAUGHT or grammar.name not in list_built_in_grammars(grammar.language)


@cache
def _warn_once(lexicon: str, command: str) -> None:
    logging.getLogger("soundscheme").warning(
        f"note: {lexicon} has no acoustic correction for the model's present weights. Its counts still apply, and "
        f"`soundscheme {command}` on the same recordings refits the correction without counting them twice."
    )
