"""Plots of a recording's spectrogram with its words, variants and lattice."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from corpora.atomic_write import open_atomic
from decoder.features.logmel import BIN_FREQUENCIES, LOG_FLOOR, MEL_BIN_COUNT, PADDING_FRAMES, compute_log_mel
from decoder.lattice.layout import lay_out_lattice
from decoder.recognition.pipeline import Decoding
from decoder.runtime.errors import DecoderError, require_extra

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PRIMARY_COLOR = "#0072b2"


def create_figure(path: Path, size: tuple[float, float]) -> Figure:
    """Create a figure of `size` (width, height) in inches, to be saved at `path`.

    Raises:
        DecoderError: If matplotlib is not installed, or the suffix of `path` is not .png, .svg or .pdf.
    """
    with require_extra("plot", "drawing"):
        from matplotlib.figure import Figure
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise DecoderError(f"{path}: an image's file name must end in .png, .svg or .pdf")
    return Figure(figsize=size, layout="constrained")


def save_figure(figure: Figure, path: Path) -> None:
    """Write `figure` atomically, in the format given by the suffix of `path`."""
    with open_atomic(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=110)


def plot_decoding(decoding: Decoding, path: Path) -> None:
    """Save an image of the spectrogram and the recognized words, above the lattice's variants and their posteriors."""
    features, result = decoding.score_cache.features, decoding.to_result()
    bars = lay_out_lattice(decoding.lattice, decoding.task.lexicon, features.frame_to_time)
    lane_count = 1 + max((bar.lane for bar in bars), default=0)
    figure = create_figure(path, (np.clip(4.5 * features.duration, 8, 150), 3.6 + 0.5 * lane_count))
    top, bottom = figure.subplots(2, sharex=True, height_ratios=[3, 0.5 * lane_count])
    mel = compute_log_mel(features.audio) if features.audio else features.mel  # `features.mel` has shortened pauses.
    extent = (features.offset, features.offset + features.duration, 0, MEL_BIN_COUNT)
    image = mel[PADDING_FRAMES:-PADDING_FRAMES].T
    top.imshow(image, "Greys", vmin=0.8 * LOG_FLOOR, origin="lower", aspect="auto", extent=extent)
    kilohertz = [0.5, 1, 2, 4, 7]
    top.set_yticks(np.interp(kilohertz, BIN_FREQUENCIES / 1000, np.arange(MEL_BIN_COUNT)), list(map(str, kilohertz)))
    top.set_ylabel("kHz")
    title = f"{Path(result.path).name}: {result.digits} (confidence {result.confidence:.2f})"
    top.set_title(title, pad=32, parse_math=False)
    for word in result.words:
        top.vlines([word.start, word.end], 0, MEL_BIN_COUNT, PRIMARY_COLOR, linewidth=0.8)
        label = f"{word.word}\n{word.variant}"
        top.text((word.start + word.end) / 2, MEL_BIN_COUNT + 1, label, ha="center", va="bottom", size=9)
    for variant, start, end, posterior, lane in bars:
        color = (PRIMARY_COLOR, 0.06 + 0.4 * posterior)
        bottom.barh(-lane, end - start, 0.9, start, color=color, edgecolor=PRIMARY_COLOR)
        label = f"{variant.word} {posterior:.2f}\n{variant.pronunciation}"
        bottom.text((start + end) / 2, -lane, label, ha="center", va="center", size=8)
    bottom.set(xlabel="seconds", ylabel="lattice", yticks=[])
    save_figure(figure, path)
