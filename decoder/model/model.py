"""A model: a directory of JSON files, plain arrays and ONNX graphs. It contains no executable code."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from corpora.atomic_write import open_atomic
from decoder.acoustic.gmm import GmmScorer
from decoder.acoustic.neural import NeuralScorer
from decoder.acoustic.tying import StateTying
from decoder.features.logmel import MEL_BIN_COUNT
from decoder.graph.background import ContextWeights
from decoder.model.combination import ScorerCombination, parse_scorer_names
from decoder.model.metadata import METADATA_FILE, ModelMetadata, ScorerKind, read_lexicon_json, read_metadata
from decoder.runtime import defaults
from decoder.runtime.errors import DecoderError, wrap_read_errors
from decoder.runtime.fingerprint import compute_fingerprint, hash_file
from decoder.search.phone_loop import PhoneLoop
from lexicon import Language, Lexicon, load_language
from lexicon.formats.dictionary_loader import load_dictionary_file
from lexicon.language_file import BUILT_IN_DIRECTORY, MAIN_FILE

if TYPE_CHECKING:
    from lexicon.database import LexiconStore

SHIPPED_MODELS_DIRECTORY = Path(__file__).parents[1] / "models"
CARD_FILE = "CARD.md"
LANGUAGE_DIRECTORY = "language"
"""The subdirectory for a language that is not built in."""
_PROBE_FRAMES = 16

type StoredScorer = GmmScorer | NeuralScorer
_SCORER_CLASSES: dict[ScorerKind, type[StoredScorer]] = {"gmm": GmmScorer, "neural": NeuralScorer}


@dataclass(eq=False)
class Model:
    """An acoustic model with its language and lexicon. `Model.load` opens one; scorers load on first use.

    Attributes:
        directory: The directory of the model's files.
        language: The phone set, numerals and grammars.
        tying: The tied states, which all scorers share.
        lexicon: The variants, with their counts from training.
        scorer_kinds: The kind of each scorer, by name.
        combinations: The tuned parameters, by `ScorerCombination.key`.
        default_scorer_name: The scorer for recognition, unless the user names another.
        streaming_scorer_name: The fast scorer for voice activity and partial results; None for the recognition scorer.
        alignment_scorer_name: The scorer for forced alignment and phone recognition.
        context_weights: The weights that join the language's bigram to a grammar.
        released_networks: For each scorer from format 1 or 2, the SHA-256 of its network; None until the model is saved
            in format 3.
    """

    directory: Path
    language: Language
    tying: StateTying
    lexicon: Lexicon
    scorer_kinds: dict[str, ScorerKind] = field(default_factory=dict)
    combinations: dict[str, ScorerCombination] = field(default_factory=dict)
    default_scorer_name: str = "gmm"
    streaming_scorer_name: str | None = None
    alignment_scorer_name: str = "gmm"
    context_weights: ContextWeights = field(default_factory=ContextWeights)
    released_networks: dict[str, str | None] = field(default_factory=dict)
    _scorer_cache: dict[str, StoredScorer] = field(default_factory=dict, repr=False)
    _fingerprints: dict[str, str] = field(default_factory=dict, repr=False)

    @classmethod
    def load(cls, name: str | os.PathLike[str] | Model = defaults.MODEL) -> Model:
        """Load a shipped model by name, or any model by its directory. Raises `DecoderError` if it is invalid."""
        if isinstance(name, Model):
            return name
        shipped = sorted(path.parent.name for path in SHIPPED_MODELS_DIRECTORY.glob(f"*/{METADATA_FILE}"))
        directory = SHIPPED_MODELS_DIRECTORY / name if name in shipped else Path(name)
        if not (directory / METADATA_FILE).is_file():
            raise DecoderError(f"{name}: not a model directory, nor one of the shipped models ({', '.join(shipped)})")
        metadata = read_metadata(directory)
        language = load_language(metadata.language or directory / LANGUAGE_DIRECTORY)
        with wrap_read_errors(directory / "tying.npz"), np.load(directory / "tying.npz") as arrays:
            tying = StateTying(metadata.phones, arrays["table"])
            tying.validate()
        lexicon = read_lexicon_json(directory / "lexicon.json")
        scoring = metadata.scorers, metadata.combinations, metadata.default, metadata.streaming, metadata.alignment
        return cls(directory, language, tying, lexicon, *scoring, metadata.context_weights, metadata.released_networks)

    def __repr__(self) -> str:
        return f"<Model {self.location!r}: language {self.language.code}, scorers {', '.join(self.scorer_kinds)}>"

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle by location, so that each process loads the model once."""
        return _load_cached, (self.location, compute_fingerprint(self.directory))

    @property
    def location(self) -> str:
        """The argument for `load` that opens this model from any working directory."""
        is_shipped = self.directory.parent == SHIPPED_MODELS_DIRECTORY
        return self.directory.name if is_shipped else str(self.directory.absolute())

    def list_foreign_files(self) -> list[Path]:
        """Return the entries of `directory` that are not part of the model."""
        model_files = {METADATA_FILE, "lexicon.json", "tying.npz", "graphs", CARD_FILE, LANGUAGE_DIRECTORY}
        model_files |= {name + suffix for name in self.scorer_kinds for suffix in (".npz", ".onnx")}
        return sorted(path for path in self.directory.iterdir() if path.name not in model_files)

    @cached_property
    def phone_loop(self) -> PhoneLoop:
        """The graph for unconstrained phone recognition."""
        return PhoneLoop(self.tying)

    def has_scorers(self, key: str) -> bool:
        """Return whether the model has every scorer in a key such as "a,b"."""
        return all(name in self.scorer_kinds for name in parse_scorer_names(key))

    def open_lexicon(self, location: str | os.PathLike[str], *, create: bool = False) -> LexiconStore:
        """Open a lexicon database in this model's language. With `create`, a missing one starts as `lexicon`."""
        from lexicon.database import LexiconStore

        return LexiconStore(location, self.language.code, initial_lexicon=self.lexicon if create else None)

    def choose_scorer(self, store: LexiconStore) -> str:
        """Return the scorer to use with `store` unless the user names one.

        It is the default, unless `store` has adaptations only for other scorers: then the last such in `scorer_kinds`.
        """
        default_names = parse_scorer_names(self.default_scorer_name)
        for name in (*default_names, *reversed(self.scorer_kinds)):
            if store.has_corrections(self.get_fingerprint(name)):
                return self.default_scorer_name if name in default_names else name
        return self.default_scorer_name

    def read_lexicon(self, source: Lexicon | str | os.PathLike[str] | None) -> Lexicon:
        """Return the full lexicon of a database or dictionary file, or the model's lexicon if `source` is None."""
        if source is None or isinstance(source, Lexicon):
            return source or self.lexicon
        if dictionary := load_dictionary_file(source, self.language):
            return dictionary
        with self.open_lexicon(source) as store:
            return store.load()

    def scorer(self, name: str) -> StoredScorer:
        """Return the scorer `name`, loading it on first use. Raises `DecoderError` if it is missing or invalid."""
        self._check_name(name)
        if name not in self._scorer_cache:
            with wrap_read_errors(self._get_array_path(name)):
                scorer = _SCORER_CLASSES[self.scorer_kinds[name]].load(self._get_array_path(name))
                # The search has no bounds checks, so an untrusted model's output shape must be validated.
                probe = scorer.compute_frame_scores(np.zeros((_PROBE_FRAMES, MEL_BIN_COUNT), np.float32))
                if probe.shape != (_PROBE_FRAMES, self.tying.state_count) or not np.isfinite(probe).all():
                    raise ValueError("it does not give a score for each state")
                self._scorer_cache[name] = scorer
        return self._scorer_cache[name]

    def get_combination(self, key: str) -> ScorerCombination:
        """Return the tuned parameters of "a,b" (by default the average of its scorers'), or of the merger "a+b".

        Raises:
            DecoderError: A scorer or the learned merger does not exist.
        """
        names = parse_scorer_names(key)
        for name in names:
            self._check_name(name)
        for combination in self.combinations.values():
            if combination.matches_key(key):
                return combination
        if "+" in key:
            raise DecoderError(f"the model has no learned merger {key!r}; fit one with `soundscheme tune`")
        members = [self.combinations.get(name, ScorerCombination({name: 1.0})) for name in names]
        return ScorerCombination.from_average(members)

    def set_combination(self, combination: ScorerCombination) -> None:
        """Add tuned parameters, replacing any with an equivalent key."""
        others = {key: other for key, other in self.combinations.items() if not other.matches_key(combination.key)}
        self.combinations = others | {combination.key: combination}

    def add_scorer(self, name: str, scorer: StoredScorer) -> None:
        """Write `scorer` into `directory`, and discard the parameters tuned for an earlier scorer of that name."""
        self.directory.mkdir(parents=True, exist_ok=True)
        scorer.save(self._get_array_path(name))
        self.scorer_kinds[name] = next(kind for kind, cls in _SCORER_CLASSES.items() if isinstance(scorer, cls))
        self.combinations = {key: other for key, other in self.combinations.items() if name not in other.shares}
        self._scorer_cache.pop(name, None)
        self._fingerprints.pop(name, None)
        self.released_networks.pop(name, None)

    def assign_roles(self) -> None:
        """Choose the default, streaming and alignment scorers: those of the shipped model, where this one has them.

        Otherwise the smallest network is used for streaming, and the most preferred scorer for the rest. The shipped
        model lists its scorers from the least to the most preferred.
        """
        shipped = read_metadata(SHIPPED_MODELS_DIRECTORY / defaults.MODEL)
        networks = [name for name in shipped.scorers if self.scorer_kinds.get(name) == "neural"]
        best = [*self.scorer_kinds, *networks][-1]
        smallest = min(networks, key=lambda name: self._get_network_path(name).stat().st_size, default=None)
        self.default_scorer_name = shipped.default if self.has_scorers(shipped.default) else best
        self.alignment_scorer_name = shipped.alignment if self.has_scorers(shipped.alignment) else best
        self.streaming_scorer_name = shipped.streaming if shipped.streaming in networks else smallest

    def save(self) -> None:
        """Write all but the scorers. `model.json` is written last, so a directory that has it is complete."""
        with open_atomic(self.directory / "tying.npz") as file:
            np.savez_compressed(file, table=self.tying.table)
        main_path, *other_paths = self.language.files
        is_built_in = main_path.is_relative_to(BUILT_IN_DIRECTORY)
        if not is_built_in:
            for name, source in [(MAIN_FILE, main_path), *((path.name, path) for path in other_paths)]:
                with open_atomic(self.directory / LANGUAGE_DIRECTORY / name) as file:
                    file.write(source.read_bytes())
        released = self.released_networks.items()
        metadata = ModelMetadata(
            language=self.language.code if is_built_in else None,
            phones=self.tying.phones,
            scorers=self.scorer_kinds,
            default=self.default_scorer_name,
            streaming=self.streaming_scorer_name,
            alignment=self.alignment_scorer_name,
            combinations=self.combinations,
            context_weights=self.context_weights,
            released_networks={name: digest or hash_file(self._get_network_path(name)) for name, digest in released},
        )
        for name, content in (("lexicon.json", self.lexicon.to_json()), (METADATA_FILE, metadata.model_dump())):
            with open_atomic(self.directory / name) as file:
                file.write(json.dumps(content, indent=1, ensure_ascii=False).encode() + b"\n")

    def get_fingerprint(self, scorer: str) -> str:
        """Return the key under which adaptation data for `scorer` is stored. It changes with any of its weights.

        Formats 1 and 2 hashed the output layer alone. A scorer from those keeps that key while its network is the one
        in `released_networks`, so that what users stored for it applies to it and to no other network.
        """
        if scorer not in self._fingerprints:
            with wrap_read_errors(self._get_array_path(scorer)):
                digest = hash_file(self._get_array_path(scorer))
                if self.scorer_kinds[scorer] == "neural":
                    network_digest = hash_file(self._get_network_path(scorer))
                    if self.released_networks.get(scorer, "") not in (None, network_digest):
                        digest = compute_fingerprint(digest, network_digest)
            self._fingerprints[scorer] = f"{scorer}-{digest[:16]}"
        return self._fingerprints[scorer]

    def list_files(self, scorers: Iterable[str]) -> list[Path]:
        """Return the files that determine the results of `scorers`. A GMM's network file does not exist."""
        weights = [path for name in scorers for path in (self._get_array_path(name), self._get_network_path(name))]
        return [self.directory / METADATA_FILE, self.directory / "tying.npz", *self.language.files, *weights]

    def _check_name(self, name: str) -> None:
        if name not in self.scorer_kinds:
            raise DecoderError(f"the model has no scorer {name!r}; choose from {', '.join(self.scorer_kinds)}")

    def _get_array_path(self, scorer: str) -> Path:
        return self.directory / f"{scorer}.npz"

    def _get_network_path(self, scorer: str) -> Path:
        return self.directory / f"{scorer}.onnx"


@cache
def get_default_model() -> Model:
    """Return the default model, which is loaded once so that its users can share cached scores."""
    return Model.load()


@lru_cache(4)
def _load_cached(location: str, _fingerprint: str) -> Model:
    return Model.load(location)
