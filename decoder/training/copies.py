"""Copies of aligned utterances through simulated channels."""

import hashlib
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from corpora import Audio
from corpora.atomic_write import open_atomic
from decoder.features.logmel import compute_log_mel
from decoder.runtime.cache import get_cache_directory
from decoder.runtime.parallel import map_in_order
from decoder.runtime.progress import Progress
from decoder.training.channel import ChannelSimulator
from decoder.training.corpus import TrainingUtterance, take_hours

_HOURS_PER_SPEAKER = 2 / 60
_NUMERIC_COPY_COUNT = 3
_MIN_NUMERIC_FRACTION = 0.2
"""A speaker gets extra copies if at least this fraction of their utterances are mostly numerals."""


def simulate_channel_copies(
    utterances: Sequence[TrainingUtterance], channel: ChannelSimulator, *, jobs: int, progress: Progress
) -> list[TrainingUtterance]:
    """Return one copy of each speaker's first minutes, or several for speakers of numbers. Features are cached.

    Each copy is a new speaker with one channel throughout, so that words spliced from it are consistent.
    """
    by_speaker = defaultdict(list)
    for utterance in utterances:
        by_speaker[utterance.speaker].append(utterance)
    rooms_digest = hashlib.sha256(b"".join(room.tobytes() for room in channel.impulse_responses)).digest()
    tasks = []
    for speaker, group in by_speaker.items():
        is_numeric = np.mean([utterance.mostly_numerals for utterance in group]) >= _MIN_NUMERIC_FRACTION
        speakers = [f"{speaker}/{index}" for index in range(_NUMERIC_COPY_COUNT if is_numeric else 1)]
        tasks += [(utterance, speakers) for utterance in take_hours(group, _HOURS_PER_SPEAKER)]

    def write_copies(task: tuple[TrainingUtterance, list[str]]) -> Path:
        utterance, speakers = task
        seeds = [zlib.crc32(speaker.encode(errors="replace")) for speaker in speakers]
        key = hashlib.sha256(rooms_digest + repr(seeds).encode() + utterance.mel.tobytes())
        cache_path = get_cache_directory("features") / f"{key.hexdigest()[:32]}.npy"
        if not cache_path.exists():
            samples = utterance.metadata.read_audio().samples
            simulated = [Audio(channel(samples, np.random.default_rng(seed))) for seed in seeds]
            with open_atomic(cache_path) as file:
                np.save(file, np.array([compute_log_mel(audio) for audio in simulated], np.float16))
        return cache_path

    cache_paths = progress(map_in_order(write_copies, tasks, jobs), "Simulating channels", len(tasks))
    return [
        replace(utterance, metadata=replace(utterance.metadata, speaker=speaker), mel=mel)
        for (utterance, speakers), cache_path in zip(tasks, cache_paths, strict=True)
        for speaker, mel in zip(speakers, np.load(cache_path), strict=True)
    ]
