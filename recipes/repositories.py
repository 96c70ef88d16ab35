"""Readers for the corpora that are published as Git repositories."""

import itertools
import json
import re
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path

from num2words import num2words

from corpora import Utterance

COUNTING_SCRIPT = " ".join(map(num2words, range(1, 21)))
_MAX_PAUSE_MS, _PADDING_MS = 1000, 200
_NON_SPEECH_MARK = re.compile(r"[\[<]")


def clone_subdirectory(url: str, subdirectory: str, output_directory: Path) -> Path:
    """Fetch one subdirectory of a repository's latest commit, and return its path. A second call reuses the clone."""
    if not output_directory.exists():
        subprocess.run(
            ["git", "clone", "--depth=1", "--filter=blob:none", "--sparse", url, output_directory], check=True
        )
    subprocess.run(["git", "-C", output_directory, "sparse-checkout", "set", subdirectory], check=True)
    return output_directory / subdirectory


def read_harper_valley(data_directory: Path) -> Iterator[Utterance]:
    """Yield Harper Valley Bank's turns: runs of one speaker's segments, unless they have marks such as `[noise]`."""
    for transcript_path in sorted(data_directory.glob("transcript/*.json")):
        metadata = json.loads((data_directory / "metadata" / transcript_path.name).read_bytes())
        segments = json.loads(transcript_path.read_bytes())
        for role in ("agent", "caller"):
            audio_path = data_directory / "audio" / role / f"{transcript_path.stem}.wav"
            # `offset_ms` is the position in the role's own recording; `start_ms` is that in the conversation.
            spans = sorted(
                (segment["offset_ms"], segment["offset_ms"] + segment["duration_ms"], segment["human_transcript"])
                for segment in segments
                if segment["speaker_role"] == role
            )
            gaps = [after[0] - before[1] for before, after in itertools.pairwise(spans)]
            boundaries = [0, *(index for index, gap in enumerate(gaps, 1) if gap > _MAX_PAUSE_MS), len(spans)]
            for turn in (spans[start:stop] for start, stop in itertools.pairwise(boundaries)):
                text = " ".join(span[2] for span in turn).strip()
                if text and not _NON_SPEECH_MARK.search(text):
                    start, end = max(0, turn[0][0] - _PADDING_MS) / 1000, (turn[-1][1] + _PADDING_MS) / 1000
                    yield Utterance(audio_path, text, f"hv{metadata[role]['speaker_id']}", start=start, end=end)


def extract_coswara_counting(batch_directory: Path, output_directory: Path) -> list[Utterance]:
    """Extract the counting recordings from one day's split archive. The speakers' health data stays unread."""
    with tempfile.TemporaryFile() as archive_file:
        for part_path in sorted(batch_directory.glob("*.tar.gz.*")):
            with part_path.open("rb") as part:
                shutil.copyfileobj(part, archive_file)
        archive_file.seek(0)
        with tarfile.open(fileobj=archive_file) as archive:
            members = (member for member in archive if Path(member.name).match("counting-*.wav"))
            archive.extractall(output_directory, members, filter="data")
    paths = sorted(output_directory.rglob("counting-*.wav"))
    return [Utterance(path, COUNTING_SCRIPT, f"co-{path.parent.name}") for path in paths]
