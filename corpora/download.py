"""Downloading open corpora from their publishers."""

import csv
import re
import tarfile
import tempfile
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from corpora.errors import CorpusError


class CorpusSource(NamedTuple):
    """The location and licence of a downloadable corpus."""

    url: str
    checksum: str | None
    """None if it is unknown, or if the archive is generated for each request."""
    root: str
    """The corpus's directory inside the archive."""
    licence: str


_OPENSLR = "https://www.openslr.org/resources"
_LIBRISPEECH_CHECKSUMS = {
    "dev-clean": "md5:42e2234ba48799c1f50f24a7926300a1",
    "test-clean": "md5:32fa31d27d2e1cad72775fee3f4849a9",
    "train-clean-100": "md5:2a93770f6d5c6c964bc36631d331a522",
}
CORPUS_SOURCES = {
    "an4": CorpusSource(
        "https://dldata-public.s3.us-east-2.amazonaws.com/an4_sphere.tar.gz",
        "sha256:a0525579493735d32b60fb6fa5975dd0eaacde087b0a4eeb7f13b7ef33077b12",
        "an4",
        "BSD-style, Carnegie Mellon University",
    ),
    **{
        f"librispeech-{subset}": CorpusSource(f"{_OPENSLR}/12/{subset}.tar.gz", checksum, "LibriSpeech", "CC BY 4.0")
        for subset, checksum in _LIBRISPEECH_CHECKSUMS.items()
    },
    "speechocean762": CorpusSource(
        f"{_OPENSLR}/101/speechocean762.tar.gz", None, "speechocean762", "free for commercial and other use"
    ),
    # The only archive is ESC-50's, which is non-commercial, so the clips are fetched individually.
    "esc10": CorpusSource("https://github.com/karoldvl/ESC-50/raw/master", None, "ESC-50-master", "CC BY 3.0"),
    "fsdd": CorpusSource(
        "https://github.com/Jakobovski/free-spoken-digit-dataset/archive/master.zip",
        None,
        "free-spoken-digit-dataset-master/recordings",
        "CC BY-SA 4.0",
    ),
    "speech-commands": CorpusSource(
        "https://storage.googleapis.com/download.tensorflow.org/data/speech_commands_v0.02.tar.gz",
        None,
        ".",
        "CC BY 4.0",
    ),
}


def download_corpus(name: str, directory: Path, *, url: str | None = None, show_progress: bool = False) -> Path:
    """Download and extract a corpus, and return its root directory.

    Args:
        name: A key of `CORPUS_SOURCES`.
        directory: The directory below which the corpus is stored.
        url: A mirror of the same archive.
        show_progress: Whether to show a progress bar.

    Raises:
        CorpusError: `name` is unknown, or the download, checksum or extraction fails.
    """
    import pooch

    if name not in CORPUS_SOURCES:
        raise CorpusError(f"there is no corpus {name!r} to download; choose from {', '.join(CORPUS_SOURCES)}")
    source, target = CORPUS_SOURCES[name], directory / name
    pooch.get_logger().setLevel("WARNING")
    fetch = partial(pooch.retrieve, known_hash=source.checksum, progressbar=show_progress)
    try:
        if name == "esc10" and url is None:
            root = target / source.root
            _fetch_esc10(lambda file: fetch(f"{source.url}/{file}", fname=Path(file).name, path=(root / file).parent))
        elif name == "esc10":
            with tempfile.TemporaryDirectory() as scratch, zipfile.ZipFile(fetch(url, path=scratch)) as zip_file:
                _fetch_esc10(lambda file: zip_file.extract(f"{source.root}/{file}", target))
        else:
            archive = fetch(url or source.url, fname=f"{name}-{source.url.rpartition('/')[2]}", path=directory)
            _extract_archive(archive, target)
    except (OSError, ValueError, KeyError, EOFError, tarfile.TarError, zipfile.BadZipFile) as error:
        raise CorpusError(f"{name}: {error}") from None
    return target / source.root


def _extract_archive(archive: str, directory: Path) -> None:
    if archive.endswith(".zip"):
        with zipfile.ZipFile(archive) as zip_file:
            zip_file.extractall(directory)
    else:
        with tarfile.open(archive) as tar_file:
            tar_file.extractall(directory, filter="data")  # Rejects members outside the directory.


def _fetch_esc10(fetch: Callable[[str], str]) -> None:
    """Fetch the licence and the clips that ESC-50's metadata marks as ESC-10. `fetch` returns a file's local path."""
    fetch("LICENSE")
    for row in csv.DictReader(Path(fetch("meta/esc50.csv")).read_text(encoding="utf-8").splitlines()):
        if not re.fullmatch(r"[\w-]+\.wav", row["filename"]):
            raise ValueError(f"meta/esc50.csv: invalid filename {row['filename']!r}")
        if row["esc10"] == "True":
            fetch(f"audio/{row['filename']}")
