"""A scorer that reads an external network's precomputed posteriors for each recording."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from corpora import Seconds
from corpora.textfile import read_text
from decoder.acoustic.scorer import EmbeddingScorer
from decoder.acoustic.tying import SILENCE_STATE, SPECIAL_PHONES, UNKNOWN_STATE, StateTying
from decoder.features.logmel import FRAME_SHIFT, PADDING_FRAMES, Frames
from decoder.features.segment_features import SegmentFeatures
from decoder.runtime import defaults
from decoder.runtime.arrays import IntArray
from decoder.runtime.errors import DecoderError, require_extra, wrap_read_errors
from lexicon.phoneset import PhoneSet

_SILENCE_LABELS = {"sil", "<sil>", "sp", "pau", "h#", "epi", "nsn", "|"}
_CTC_BLANK_LABELS = {"<blank>", "<blk>", "blank", "<pad>", "[pad]"}
_METADATA_KEYS = ("names", "frame_rate", "priors")
_MIN_LIKELIHOOD = 1e-12


class PosteriorMatrix(NamedTuple):
    """One recording's `values` (frames, columns), with metadata as in `Posteriors`. Messages name it by `origin`."""

    origin: str
    values: NDArray[Any]
    names: tuple[str, ...]
    frame_rate: float
    priors: NDArray[np.float64] | None


@dataclass(frozen=True, eq=False)
class Posteriors:
    """An array (frames, columns) of probabilities, log probabilities or logits for each recording, keyed by its stem.

    Metadata that is not given here is read from the .npz file, or else from phones.txt and priors.txt in its directory.

    Attributes:
        source: A directory of .npy, .npz or Kaldi .ark files; one .ark file; or a mapping of arrays.
        frame_rate: Frames per second, from 5 to 1000.
        names: The phone of each column. Without names, the columns are the model's tied states.
        priors: The columns' probabilities or counts, by which the posteriors are divided.
        scale: The acoustic scale, applied to the log scores of each 10 ms.

    Raises:
        DecoderError: `scale` is not positive, or `source` does not exist.
    """

    source: str | os.PathLike[str] | Mapping[str, ArrayLike]
    frame_rate: float | None = None
    names: Sequence[str] | None = None
    priors: ArrayLike | None = None
    scale: float = defaults.POSTERIOR_SCALE

    def __post_init__(self) -> None:
        if not 0 < self.scale < np.inf:
            raise DecoderError(f"the posteriors' scale must be above 0, not {self.scale}")
        if not isinstance(self.source, Mapping):
            object.__setattr__(self, "source", Path(self.source).absolute())
            if not self._path.exists():
                raise DecoderError(f"{self.source}: no such directory or archive")

    def __reduce__(self) -> tuple[object, ...]:
        return Posteriors, (self.source, self.frame_rate, self.names, self.priors, self.scale)

    def get_duration(self, recording: str) -> Seconds:
        """Return the duration that the matrix of `recording` covers."""
        matrix = self.read_matrix(recording)
        return len(matrix.values) / matrix.frame_rate

    def read_matrix(self, recording: str) -> PosteriorMatrix:
        """Return the matrix of `recording`. Raises `DecoderError` if it is missing or inconsistent."""
        origin, values, metadata = self._find_array(recording)
        with wrap_read_errors(Path(origin)):
            rate = float(metadata.get("frame_rate", 0) if self.frame_rate is None else self.frame_rate)
            names = tuple(map(str, metadata.get("names", self._sidecar_names) if self.names is None else self.names))
            priors = metadata.get("priors", self._sidecar_priors) if self.priors is None else self.priors
            priors = None if priors is None else np.asarray(priors, float)
        values = values[0] if values.ndim == 3 and len(values) == 1 else values
        if values.ndim != 2 or values.dtype.kind != "f" or not values.size:
            raise DecoderError(f"{origin}: expected real numbers, frames by columns, not {values.dtype} {values.shape}")
        if not 5 <= rate <= 1000:
            raise DecoderError(f"{origin}: set the frames per second with --frame-rate, from 5 to 1000")
        if names and len(names) != values.shape[1]:
            raise DecoderError(f"{origin}: {len(names)} names for {len(values)} frames by {values.shape[1]} columns")
        if priors is not None and (priors.shape != values.shape[1:] or not (priors.min() >= 0 < priors.sum() < np.inf)):
            raise DecoderError(f"{origin}: each of the {values.shape[1]} columns needs a prior >= 0")
        return PosteriorMatrix(origin, values, names, rate, priors)

    def _find_array(self, recording: str) -> tuple[str, NDArray[Any], dict[str, Any]]:
        """Return the origin, values and metadata stored under the file name or stem of `recording`."""
        suffixes = () if isinstance(self.source, Mapping) else (".npy", ".npz")
        for key in (Path(recording).name, get_stem(recording)):
            if key in self._arrays:
                return key, np.asarray(self._arrays[key]), {}
            for path in (self._path / (key + suffix) for suffix in suffixes):
                if path.is_file():
                    return str(path), *_read_numpy_file(path)
        location = "the posteriors" if isinstance(self.source, Mapping) else self.source
        raise DecoderError(f"{recording}: there is no array named {get_stem(recording)!r} in {location}")

    @property
    def _path(self) -> Path:
        assert isinstance(self.source, Path)
        return self.source

    @cached_property
    def _arrays(self) -> Mapping[str, ArrayLike]:
        """The arrays that are held in memory: the mapping, or the content of all Kaldi archives."""
        if isinstance(self.source, Mapping):
            return self.source
        archives = sorted(self._path.glob("*.ark")) if self._path.is_dir() else [self._path]
        return {key: values for archive in archives for key, values in _read_kaldi_archive(archive).items()}

    def _read_sidecar(self, name: str) -> tuple[Path, str]:
        """Return the path and text of the file `name` in the arrays' directory; the text is empty if there is none."""
        if isinstance(self.source, Mapping):
            return Path(), ""
        path = (self._path if self._path.is_dir() else self._path.parent) / name
        return path, read_text(path, DecoderError) if path.exists() else ""

    @cached_property
    def _sidecar_names(self) -> list[str]:
        """The names in phones.txt: one per line, or a Kaldi symbol table, whose <eps> and #0 have no column."""
        path, text = self._read_sidecar("phones.txt")
        rows = [line.split() for line in text.split("\n") if line.strip()]
        if any(len(row) > 1 for row in rows):
            if not all(len(row) == 2 and row[1].isdecimal() for row in rows):
                raise DecoderError(f"{path}: expected a name on each line, or on each a name and its number")
            rows = sorted((row for row in rows if row[0] != "<eps>" and row[0][0] != "#"), key=lambda row: int(row[1]))
        return [row[0] for row in rows]

    @cached_property
    def _sidecar_priors(self) -> list[float] | None:
        path, text = self._read_sidecar("priors.txt")
        with wrap_read_errors(path):
            return [float(item) for item in text.replace("[", " ").replace("]", " ").split()] or None


@dataclass(frozen=True, eq=False)
class PosteriorScorer(EmbeddingScorer):
    """`Posteriors` as a scorer. Its embedding is the scaled log score of each tied state, every 10 ms."""

    posteriors: Posteriors
    tying: StateTying
    phone_set: PhoneSet

    def embed(self, mel: Frames) -> Frames:
        """Raise `DecoderError`, since posteriors are looked up by a recording's name."""
        raise DecoderError("stored posteriors serve only recordings that have a name")

    def compute_state_scores(self, embedding: Frames, states: IntArray | None = None) -> Frames:
        """Select the columns of `states`."""
        return embedding if states is None else embedding[:, states]

    def embed_segment(self, segment: SegmentFeatures) -> Frames:
        """Resample the stored matrix to the frames of `segment`. Raises `DecoderError` if it is too short."""
        matrix = self.posteriors.read_matrix(segment.name)
        times = segment.times[: len(segment.mel)]
        indices = ((times + FRAME_SHIFT / 2) * matrix.frame_rate).astype(int)
        if (duration := len(matrix.values) / matrix.frame_rate) < 0.9 * times[-1] - 0.1:
            raise DecoderError(
                f"{matrix.origin}: at {matrix.frame_rate:g} frames per second it lasts {duration:.2f} s, "
                f"and the recording {times[-1]:.2f} s"
            )
        scores = self._score_matrix(matrix._replace(values=matrix.values[np.minimum(indices, len(matrix.values) - 1)]))
        # The padding is silence, and leaves enough frames for the states of a tightly trimmed word.
        for padding in (scores[:PADDING_FRAMES], scores[-PADDING_FRAMES:]):
            padding[:, SILENCE_STATE] = padding.max(axis=1)
        return np.ascontiguousarray(self.posteriors.scale * scores, np.float32)

    def _score_matrix(self, matrix: PosteriorMatrix) -> Frames:
        """Return log(posterior / prior), as (frames, tied states)."""
        posteriors = _to_probabilities(matrix)
        priors = None if matrix.priors is None else matrix.priors / matrix.priors.sum()
        if not matrix.names and posteriors.shape[1] != self.tying.state_count:
            raise DecoderError(
                f"{matrix.origin}: name the phones of its {posteriors.shape[1]} columns in phones.txt beside it; "
                f"without names they must be the model's {self.tying.state_count} tied states"
            )
        columns: IntArray = np.arange(self.tying.state_count)
        if matrix.names:
            membership, columns = self._build_classes(matrix)
            posteriors, priors = posteriors @ membership, None if priors is None else priors @ membership
        likelihoods = posteriors if priors is None else posteriors / np.where(priors > 0, priors, np.inf)
        return np.log(np.maximum(likelihoods, _MIN_LIKELIHOOD), dtype=np.float32)[:, columns]

    def _build_classes(self, matrix: PosteriorMatrix) -> tuple[Frames, IntArray]:
        """Return the (columns, classes) membership matrix, and the class of each tied state.

        The classes are the phones, and then each phone with the CTC blank, which all but the middle state may emit.
        """
        membership = np.zeros((len(matrix.names), 2, len(self.tying.phones)), np.float32)
        for column, name in enumerate(matrix.names):
            if name.lower() in _CTC_BLANK_LABELS:
                membership[column, 1] = 1
            else:
                membership[column, :, self._get_phone_id(name)] = 1
        if not membership[:, 0, len(SPECIAL_PHONES) :].any():
            raise DecoderError(f"{matrix.origin}: none of its columns, such as {matrix.names[-1]!r}, is a phone")
        if not membership[:, 1, SILENCE_STATE].any():
            raise DecoderError(f"{matrix.origin}: no column is named sil, or <blank> as in CTC")
        class_offsets = np.full(self.tying.state_count, len(self.tying.phones))
        class_offsets[self.tying.table[len(SPECIAL_PHONES) :, :, :, 1]] = 0
        return membership.reshape(len(membership), -1), self.tying.phone_of_state + class_offsets

    def _get_phone_id(self, name: str) -> int:
        if name.lower().split("_")[0] in _SILENCE_LABELS:
            return SILENCE_STATE
        return self.tying.phone_ids.get(self.phone_set.find_phone(name) or "", UNKNOWN_STATE)


def get_stem(name: str | os.PathLike[str]) -> str:
    """Return a file name without its directory, any .gz, and its suffix."""
    return Path(os.fspath(name).removesuffix(".gz")).stem


def _to_probabilities(matrix: PosteriorMatrix) -> Frames:
    """Normalize each frame, by a softmax unless the values are probabilities already."""
    values = matrix.values.astype(np.float32)
    if not (values < np.inf).all() or not (values.max(axis=1) > -np.inf).all():
        raise DecoderError(f"{matrix.origin}: it holds values that are not finite numbers")
    if values.min() < 0 or not np.allclose(values.sum(axis=1), 1, atol=0.05):
        values = np.exp(values - values.max(axis=1, keepdims=True))
    return values / values.sum(axis=1, keepdims=True)


def _read_numpy_file(path: Path) -> tuple[NDArray[Any], dict[str, Any]]:
    """Return the values and metadata of an .npy or .npz file."""
    with wrap_read_errors(path):
        content = np.load(path, mmap_mode="r")
        if isinstance(content, np.ndarray):
            return content, {}
        with content:
            keys = [key for key in content.files if key not in _METADATA_KEYS]
            if len(keys) != 1 and "posteriors" not in keys:
                raise DecoderError(f"{path}: expected an array named posteriors, not {', '.join(keys) or 'none'}")
            values = content["posteriors" if "posteriors" in keys else keys[0]]
            return values, {key: content[key] for key in _METADATA_KEYS if key in content}


def _read_kaldi_archive(path: Path) -> dict[str, ArrayLike]:
    # The library would run a name that ends in | as a command.
    if path.suffix.lower() != ".ark":
        raise DecoderError(f"{path}: expected a directory of arrays, or a Kaldi archive named .ark")
    with require_extra("kaldi", "reading Kaldi's archives"):
        from kaldi_python_io import ArchiveReader
    try:
        return dict(ArchiveReader(str(path)))
    except Exception as error:  # The library has no exception class of its own.
        raise DecoderError(f"{path}: not a binary archive of matrices, as copy-matrix writes ({error})") from None
