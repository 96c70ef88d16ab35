"""`rescore`: rescoring of lattice files under any rule, lexicon and speaker."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from corpora import Utterance, read_corpus
from corpora.directories import find_audio_files
from corpora.textfile import read_text
from decoder.acoustic.posteriors import Posteriors, get_stem
from decoder.features.segment_features import SegmentFeatures
from decoder.model.calibration import Calibration
from decoder.output.lattices import ExportedLattice
from decoder.recognition import pipeline
from decoder.recognition.decision import UtteranceDecision
from decoder.recognition.recognizer import Recognizer
from decoder.recognition.result import Result
from decoder.recognition.scores import ScoreCache
from decoder.rescoring.binding import bind_lattice
from decoder.rescoring.kaldi import parse_kaldi, read_symbols
from decoder.rescoring.realignment import add_acoustic_scores
from decoder.rescoring.slf import is_slf, parse_slf
from decoder.rescoring.stored_lattice import StoredLattice
from decoder.runtime.errors import USER_ERRORS, DecoderError
from lexicon.grammar.loader import list_built_in_grammars

type FilePath = str | os.PathLike[str]

DEFAULT_ACOUSTIC_SCALES = {"PocketSphinx": 1 / 9.5, "Kaldi": 0.1, "HTK": 1 / 15}
"""The scales of PocketSphinx's -bestpathlw, of Kaldi's recipes, and of HTK's large-vocabulary recipes."""
MAX_BYTES = 200_000_000
"""The maximum size of a lattice file."""
_LATTICE_SUFFIXES = (".slf", ".lat", ".htk")


class RescoringOutput(NamedTuple):
    """A lattice's result and, unless there was an error, its decision and the rescored lattice."""

    result: Result
    decision: UtteranceDecision | None = None
    lattice: ExportedLattice | None = None


@dataclass(frozen=True, eq=False)
class Rescorer:
    """A reader and rescorer of lattice files."""

    recognizer: Recognizer = field(default_factory=Recognizer)
    """Provides the rule, lexicon, speaker, grammar and constraints, and the scorers for `audio`."""
    audio: FilePath | None = None
    """A directory of recordings that have the lattices' stems, whose acoustic scores are added to the arcs."""
    posteriors: Posteriors | None = None
    """Stored frame posteriors, whose scores are added to the arcs."""
    manifest: FilePath | None = None
    """A manifest with the speaker, group, grammar and transcript of each stem."""
    acoustic_scale: float | None = None
    """The factor on the lattices' acoustic scores, relative to their language model scores."""
    words: FilePath | None = None
    """Kaldi's words.txt; by default the one in the lattices' directory."""
    frame_shift: float = 0.01
    """The frame shift of Kaldi lattices, in seconds."""
    _warned_toolkits: set[str] = field(default_factory=set, init=False)

    def __post_init__(self) -> None:
        if not 0 <= (self.acoustic_scale or 0) <= 1e6:
            raise DecoderError(f"acoustic_scale must be from 0 to 1e6, got {self.acoustic_scale}")
        if not 0 < self.frame_shift <= 1:
            raise DecoderError(f"frame_shift must be above 0 and at most 1 second, got {self.frame_shift}")
        if self.audio is not None and not Path(self.audio).is_dir():
            raise DecoderError(f"{self.audio}: no such directory")
        _ = self.utterances  # Rejects an invalid manifest once, instead of at every lattice.

    def read_lattices(self, paths: Iterable[FilePath]) -> Iterator[StoredLattice | Result]:
        """Yield each lattice in the given files and directories, or a result with `error` for an unreadable file."""
        for file in (file for path in paths for file in _list_lattice_files(Path(path))):
            try:
                yield from self._read_file(file)
            except USER_ERRORS as error:
                yield Result(str(file), error=str(error))

    def try_rescore(self, stored: StoredLattice | Result) -> RescoringOutput:
        """Rescore an item of `read_lattices`, returning any input error in `result.error`."""
        if isinstance(stored, Result):
            return RescoringOutput(stored)
        try:
            return self.rescore_lattice(stored, self.load_score_cache(stored))
        except USER_ERRORS as error:
            return RescoringOutput(Result(stored.name, error=str(error)))

    def rescore_lattice(self, stored: StoredLattice, score_cache: ScoreCache | None) -> RescoringOutput:
        """Rescore a lattice, adding the acoustic scores of `score_cache` if it is given."""
        context, scale = self.build_context(stored), self.get_acoustic_scale(stored)
        combination, weighted_graph = context.scorers.final_pass, context.weighted_graph
        timed = bind_lattice(stored, weighted_graph, scale, combination.word_penalty, expand_variants=bool(score_cache))
        calibration = stored.calibration or Calibration()
        if score_cache:
            timed = add_acoustic_scores(timed, score_cache, combination, weighted_graph.graph, stored.name)
            calibration = combination.calibration
        decision = pipeline.rescore_lattice(timed, context, calibration, stored.name)
        lattice = ExportedLattice(timed, weighted_graph.lexicon, calibration, context.grammar.name)
        if not decision.hypotheses:  # The rule prunes a variant on every path.
            return RescoringOutput(Result(stored.name, reason="not-allowed"), decision, lattice)
        return RescoringOutput(decision.to_result(context.threshold), decision, lattice)

    def build_context(self, stored: StoredLattice) -> pipeline.DecodingContext:
        """Return the lattice's decoding context. A built-in grammar in its header applies if the manifest has none."""
        utterance = self.get_utterance(stored)
        if not utterance.grammar and stored.grammar in list_built_in_grammars(self.recognizer.snapshot.model.language):
            utterance = replace(utterance, grammar=stored.grammar)
        return self._scoring_recognizer.build_context(utterance)

    def get_utterance(self, stored: StoredLattice) -> Utterance:
        """Return the lattice's manifest entry, or an utterance without metadata if it has none."""
        return self.utterances.get(_get_key(stored)) or Utterance(Path(stored.name))

    def load_score_cache(self, stored: StoredLattice) -> ScoreCache | None:
        """Return the scores of the lattice's audio and stored posteriors, or None if neither is configured.

        Raises:
            DecoderError: If `audio` does not contain exactly one recording with the lattice's stem.
        """
        get_scorer, key = self.build_context(stored).get_scorer, _get_key(stored)
        if self.audio is not None:
            if len(paths := self._audio_paths.get(key, [])) != 1:
                raise DecoderError(f"{stored.name}: {self.audio} has {len(paths)} recordings named {key!r}, expected 1")
            return ScoreCache(SegmentFeatures.from_source(paths[0]), get_scorer)
        if self.posteriors:
            duration = self.posteriors.get_duration(stored.name)
            return ScoreCache(SegmentFeatures.from_duration(Utterance(Path(stored.name)), duration), get_scorer)
        return None

    def get_acoustic_scale(self, stored: StoredLattice) -> float:
        """Return `acoustic_scale`, else the file's scale, else the toolkit's default with one warning per toolkit."""
        if (scale := stored.acoustic_scale if self.acoustic_scale is None else self.acoustic_scale) is not None:
            return scale
        scale = DEFAULT_ACOUSTIC_SCALES.get(stored.toolkit, 1.0)
        if stored.toolkit not in self._warned_toolkits:
            self._warned_toolkits.add(stored.toolkit)
            note = f"note: {stored.name} states no acoustic scale, so {stored.toolkit}'s default of {scale:.3g} is used"
            logging.getLogger("soundscheme").warning(f"{note}. Set it with --acoustic-scale, or fit it with --fit.")
        return scale

    @cached_property
    def utterances(self) -> dict[str, Utterance]:
        """The manifest's utterances, by file stem."""
        by_stem: dict[str, Utterance] = {}
        for utterance in read_corpus(self.manifest) if self.manifest else ():
            stem = get_stem(utterance.path)
            if by_stem.setdefault(stem, utterance) is not utterance:
                raise DecoderError(f"{utterance.origin or utterance.path}: duplicate stem {stem!r} in the manifest")
        return by_stem

    @cached_property
    def _scoring_recognizer(self) -> Recognizer:
        """The recognizer with `posteriors` as a scorer, which is the only one if there is no `audio`."""
        if not self.posteriors:
            return self.recognizer
        spec = self.recognizer.scorer or self.recognizer.snapshot.default_scorer
        scorers = [spec] if isinstance(spec, str) or not isinstance(spec, Sequence) else spec
        return self.recognizer.with_options(scorer=[*(() if self.audio is None else scorers), self.posteriors])

    @cached_property
    def _audio_paths(self) -> dict[str, list[Path]]:
        by_stem = defaultdict(list)
        for path in find_audio_files(Path(self.audio or "")):
            by_stem[path.stem].append(path)
        return by_stem

    def _read_file(self, path: Path) -> Iterable[StoredLattice]:
        if path.is_dir():
            raise DecoderError(f"{path}: the directory has no files ending in {', '.join(_LATTICE_SUFFIXES)}")
        try:
            text = read_text(path, DecoderError, MAX_BYTES)
        except DecoderError as error:
            hint = ", or if it is Kaldi's, with lattice-copy ark:IN ark,t:OUT" if "not a text" in str(error) else ""
            raise DecoderError(f"{error}{hint}") from None
        if is_slf(text):
            return [parse_slf(text, str(path))]
        symbols_path = Path(self.words or path.with_name("words.txt"))
        symbols = read_symbols(symbols_path) if self.words or symbols_path.exists() else None
        return parse_kaldi(text, str(path), symbols, self.frame_shift)


def rescore(
    lattices: FilePath | Iterable[FilePath], recognizer: Recognizer | None = None, **options: Any
) -> list[Result]:
    """Rescore HTK, SRILM, PocketSphinx, Kaldi or soundscheme lattices.

    Args:
        lattices: One or more lattice files, or directories of them.
        recognizer: Provides the rule, lexicon, speaker and grammar; by default `Recognizer()`.
        **options: Fields of `Rescorer`, such as `audio`, `posteriors` and `acoustic_scale`.

    Returns:
        One result per lattice, with `error` set if it could not be read or rescored.
    """
    rescorer = Rescorer(recognizer or Recognizer(), **options)
    paths = [lattices] if isinstance(lattices, str | os.PathLike) else lattices
    return [rescorer.try_rescore(stored).result for stored in rescorer.read_lattices(paths)]


def _get_key(stored: StoredLattice) -> str:
    """Return the stem under which the lattice's recording and manifest entry are looked up."""
    return stored.name if stored.toolkit == "Kaldi" else get_stem(stored.name)


def _list_lattice_files(path: Path) -> list[Path]:
    """Return the lattice files in a directory, or `path` itself if it is a file or contains none."""
    files = sorted(path.iterdir()) if path.is_dir() else []
    return [file for file in files if file.name.lower().removesuffix(".gz").endswith(_LATTICE_SUFFIXES)] or [path]
