"""Resolution of the `scorer` option into the scorers of each decoding pass."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol, runtime_checkable

from decoder.acoustic.posteriors import Posteriors, PosteriorScorer
from decoder.acoustic.scorer import EmbeddingScorer, ExternalScorerAdapter, Scorer
from decoder.features.logmel import Frames
from decoder.features.segment_features import SegmentFeatures
from decoder.graph.search_graph import HmmStateSequences
from decoder.lattice.lattice import Lattice
from decoder.model.combination import ScorerCombination, parse_scorer_names
from decoder.model.model import Model
from decoder.runtime.arrays import FloatArray
from decoder.runtime.errors import DecoderError
from lexicon import Lexicon

ENTRY_POINT_GROUP = "soundscheme.scorers"
"""Each entry point of this group is called with the `Model`, and returns a `Scorer` or an `ArcScorer`."""


@runtime_checkable
class ArcScorer(Protocol):
    """A segment-level scorer, which rescores the arcs of a lattice that frame scorers have generated."""

    def score_arcs(
        self,
        lattice: Lattice,
        features: SegmentFeatures,
        scores: Frames,
        chains: HmmStateSequences,
        lexicon: Lexicon,
        /,
    ) -> FloatArray:
        """Return a log score to add to each arc of `lattice`.

        Args:
            lattice: The lattice of pronunciation variants.
            features: The segment's `audio` and `mel`, and the conversion between frames and times.
            scores: The frame scorers' combined scores, of shape (frames, states).
            chains: The HMM states of each variant.
            lexicon: The grammar's variants. An arc with any other variant id is silence or out-of-grammar speech.
        """
        ...


type ScorerChoice = str | Scorer | ArcScorer | Posteriors | Sequence[str | Scorer | ArcScorer | Posteriors] | None


@dataclass(frozen=True, eq=False)
class Scorers:
    """The scorers of each decoding pass.

    Attributes:
        first_pass: Decodes every segment.
        streaming: Drives a stream's voice activity detection and partial results.
        second_pass: Decodes a segment again if the first pass's best posterior is low.
        external: The frame scorers that are not the model's, by name.
        arc_scorers: The scorers of lattice arcs, by name.
    """

    first_pass: ScorerCombination
    streaming: ScorerCombination
    second_pass: ScorerCombination | None = None
    external: dict[str, EmbeddingScorer] = field(default_factory=dict)
    arc_scorers: dict[str, ArcScorer] = field(default_factory=dict)

    @classmethod
    def from_spec(cls, model: Model, spec: ScorerChoice, default: str | None = None) -> Scorers:
        """Resolve the `scorer` option.

        Args:
            model: The model that names refer to. Other names are looked up in `ENTRY_POINT_GROUP`.
            spec: Names and scorer objects. Names are joined by commas, by plus signs for a learned merger, or by a
                slash before the second pass.
            default: Used if `spec` has no frame scorer. By default, the model's default scorer.

        Raises:
            DecoderError: If a name is unknown, or an object is not a scorer.
        """
        items = [spec] if isinstance(spec, str) or not isinstance(spec, Sequence) else spec
        names = [name for item in items if isinstance(item, str) for name in item.lower().split(",") if name.strip()]
        objects: dict[str, Scorer | ArcScorer | Posteriors] = {}
        for item in items:
            if item and not isinstance(item, str):
                name = type(item).__name__
                objects[f"{name}{len(objects)}" if name in objects or name in model.scorer_kinds else name] = item
        plugin_names = [name for name in names if not model.has_scorers(name)]
        objects |= {name.strip(): _load_plugin(name, model) for name in plugin_names}
        arc_scorers = {name: item for name, item in objects.items() if isinstance(item, ArcScorer)}
        if invalid := [name for name, item in objects.items() if not isinstance(item, Scorer | ArcScorer | Posteriors)]:
            raise DecoderError(f"{invalid[0]} is not a scorer: it needs `frame_rate` and `score`")
        external: dict[str, EmbeddingScorer] = {
            name: ExternalScorerAdapter(name, item, model.tying)
            for name, item in objects.items()
            if isinstance(item, Scorer)
        }
        for name, item in objects.items():
            if isinstance(item, Posteriors):
                external[name] = PosteriorScorer(item, model.tying, model.language.phone_set)
        key = ",".join(name for name in names if name not in plugin_names)
        if not key and not external:
            key = default or model.default_scorer_name
        first_key, _, second_key = key.partition("/")
        # Second-pass scorers are loaded on first use, because one short file seldom needs them.
        for name in parse_scorer_names(first_key) if first_key else ():
            model.scorer(name)

        def combine_with_external(model_key: str) -> ScorerCombination:
            parts = [model.get_combination(model_key)] if model_key else []
            parts += [ScorerCombination({name: 1.0}) for name in external]
            return parts[0] if len(parts) == 1 else ScorerCombination.from_average(parts)

        first_pass = combine_with_external(first_key)
        second_pass = combine_with_external(",".join(parse_scorer_names(key))) if second_key else None
        streaming = model.get_combination(model.streaming_scorer_name) if model.streaming_scorer_name else first_pass
        return cls(first_pass, streaming, second_pass, external, arc_scorers)

    def with_scale(self, factor: float) -> Scorers:
        """Return a copy in which the acoustic scores of both passes are multiplied by `factor`."""

        def scale_weights(combination: ScorerCombination) -> ScorerCombination:
            return replace(combination, shares={name: factor * weight for name, weight in combination.shares.items()})

        if factor == 1:
            return self
        second_pass = self.second_pass and scale_weights(self.second_pass)
        return replace(self, first_pass=scale_weights(self.first_pass), second_pass=second_pass)

    @property
    def final_pass(self) -> ScorerCombination:
        """The second pass, which includes the first pass's scorers, or else the first pass."""
        return self.second_pass or self.first_pass

    @property
    def names(self) -> list[str]:
        """The names of the model's scorers that the passes use."""
        return [name for name in self.final_pass.shares if name not in self.external]

    @property
    def stored_posteriors(self) -> Posteriors | None:
        """The first scorer's posteriors if all scorers are stored posteriors, so that no audio is needed."""
        scorers = [self.external.get(name) for name in self.final_pass.shares]
        stored = [scorer.posteriors for scorer in scorers if isinstance(scorer, PosteriorScorer)]
        return stored[0] if len(stored) == len(scorers) and not self.arc_scorers else None

    def get_scorer(self, get_model_scorer: Callable[[str], EmbeddingScorer], name: str) -> EmbeddingScorer:
        """Return the external scorer `name`, or else `get_model_scorer(name)`."""
        return self.external.get(name) or get_model_scorer(name)


def _load_plugin(name: str, model: Model) -> Scorer | ArcScorer:
    from importlib.metadata import entry_points

    plugins = entry_points(group=ENTRY_POINT_GROUP)
    if name.strip() not in plugins.names:
        missing = next(part for part in parse_scorer_names(name) if part not in model.scorer_kinds)
        if missing in plugins.names:
            raise DecoderError(f"the plugin scorer {missing!r} must be joined with a comma, as in gmm,{missing}")
        choices = ", ".join([*model.scorer_kinds, *plugins.names])
        raise DecoderError(f"the model has no scorer {missing!r}; choose from {choices}")
    return plugins[name.strip()].load()(model)
