"""The training loop of all networks, with checkpointing."""

import itertools
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from corpora.atomic_write import open_atomic
from decoder.acoustic.neural import SUBSAMPLING_FACTOR
from decoder.features.logmel import FRAME_SHIFT, MEL_BIN_COUNT, PADDING_FRAMES, Frames
from decoder.runtime.arrays import IntArray
from decoder.runtime.progress import Progress
from decoder.training.example import Example
from decoder.training.examples import ExampleGenerator
from decoder.training.neural.network import Batch, Network

_BUCKET_LOG_WIDTH = 0.1
"""Examples are bucketed by log length and stretched to their bucket's, by at most 5%, so nothing is padded."""
_MAX_GPU_BATCH_FACTOR = 8
_MIN_GPU_STEPS = 2000
"""On a GPU, the batch size is increased only while at least this many steps remain."""
_WARMUP_FRACTION = 0.03
_CHECKPOINT_STEPS = 200
_SAMPLE_SIZE = 10_000


def select_device() -> torch.device:
    """Return the CUDA device if there is one, and otherwise the CPU."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@dataclass(eq=False)
class BatchStream(IterableDataset[Batch]):
    """An endless stream of batches, with a different random sequence for each `seed` and worker process."""

    generator: ExampleGenerator
    batch_frames: int
    seed: int = 0

    def __iter__(self) -> Iterator[Batch]:
        generator, worker = self.generator, get_worker_info()
        generator.rng.bit_generator.state = np.random.PCG64([self.seed, worker.id if worker else 0]).state
        buckets: dict[int, list[Example]] = defaultdict(list)
        for example in map(generator.distorter, generator.iter_examples()):
            rounded = np.exp(_BUCKET_LOG_WIDTH * round(np.log(len(example.mel)) / _BUCKET_LOG_WIDTH))
            length = SUBSAMPLING_FACTOR * round(rounded / SUBSAMPLING_FACTOR)
            buckets[length].append(example.with_length(length))
            if length * len(buckets[length]) >= self.batch_frames:
                examples = buckets.pop(length)
                mel = np.stack([_apply_spec_augment(member.mel, generator.rng) for member in examples])
                contexts = np.stack([member.contexts for member in examples])
                states = torch.from_numpy(generator.tying.get_states(contexts)).long()
                yield Batch(torch.from_numpy(mel), states, contexts)


def fit_network(
    network: Network,
    generator: ExampleGenerator,
    hours: float,
    checkpoint: Path,
    *,
    teacher: Network | None,
    jobs: int,
    progress: Progress,
    name: str,
) -> None:
    """Train `network` in place, with a short linear warm-up of the learning rate and a linear decay to zero.

    Args:
        network: It is trained on the GPU if torch sees one, and is left on the CPU in evaluation mode.
        generator: The source of examples.
        hours: The total duration of the examples.
        checkpoint: The file to resume from and to write.
        teacher: A network whose posteriors are distilled.
        jobs: The CPU cores to use: as torch's threads, or with a GPU as processes that generate examples.
        progress: The progress reporter.
        name: The scorer's name, for `progress`.
    """
    device = select_device()
    on_gpu = device.type == "cuda"
    torch.set_num_threads(1 if on_gpu else jobs)
    torch.backends.cuda.enable_cudnn_sdp(False)  # It compiles a plan for each batch shape.
    network.to(device)
    teacher = teacher and teacher.to(device).eval()
    optimizers = network.create_optimizers()
    peak_rates = [optimizer.defaults["lr"] for optimizer in optimizers]
    trainable = [parameter for optimizer in optimizers for parameter in optimizer.param_groups[0]["params"]]
    network.requires_grad_(False)
    for parameter in trainable:
        parameter.requires_grad_(True)

    steps, first_step = max(1, round(hours * 3600 / FRAME_SHIFT / network.batch_frames)), 0
    batch_factor = int(np.clip(steps // _MIN_GPU_STEPS, 1, _MAX_GPU_BATCH_FACTOR)) if on_gpu else 1
    steps //= batch_factor
    if checkpoint.exists():
        saved = torch.load(checkpoint, "cpu", weights_only=True)
        network.load_state_dict(saved["network"])
        for optimizer, state in zip(optimizers, saved["optimizers"], strict=True):
            optimizer.load_state_dict(state)
        first_step = round(saved["done"] * steps)

    network.train()
    stream = BatchStream(generator, batch_factor * network.batch_frames, seed=first_step)
    batches = iter(_create_gpu_loader(stream, jobs) if on_gpu else stream)
    for step in progress(range(first_step, steps), f"Training {name}", steps - first_step):
        fraction_done, (mel, states, contexts, _) = step / steps, next(batches)
        mel, states = mel.to(device, non_blocking=True), states.to(device, non_blocking=True)
        batch = Batch(mel, states, contexts, teacher.compute_posteriors(mel) if teacher else None)
        network.zero_grad()
        network.compute_loss(batch, fraction_done).backward()  # type: ignore[no-untyped-call]
        torch.nn.utils.clip_grad_norm_(trainable, 2.0)
        rate_factor = min((step + 1) / (_WARMUP_FRACTION * steps + 1), 1 - fraction_done)
        for optimizer, peak_rate in zip(optimizers, peak_rates, strict=True):
            optimizer.param_groups[0]["lr"] = peak_rate * rate_factor
            optimizer.step()
        if (step + 1) % (_CHECKPOINT_STEPS * batch_factor) == 0 or step + 1 == steps:
            state = {
                "network": network.state_dict(),
                "optimizers": [optimizer.state_dict() for optimizer in optimizers],
                "done": (step + 1) / steps,
            }
            with open_atomic(checkpoint) as file:
                torch.save(state, file)
    network.cpu().eval()


def _create_gpu_loader(stream: BatchStream, jobs: int) -> DataLoader[Batch]:
    """Fork the workers, so that they share the corpus instead of each unpickling a copy."""
    return DataLoader(
        stream,
        batch_size=None,
        num_workers=max(1, jobs - 1),
        collate_fn=Batch._make,
        pin_memory=True,
        prefetch_factor=8,
        multiprocessing_context=None if sys.platform == "win32" else "fork",
    )


def sample_states(generator: ExampleGenerator) -> list[IntArray]:
    """Return the state sequences of `_SAMPLE_SIZE` random examples, padded with silence."""
    examples = itertools.islice(generator.iter_examples(), _SAMPLE_SIZE)
    return [generator.tying.get_states(np.pad(example.contexts, PADDING_FRAMES)) for example in examples]


def estimate_log_priors(sample: Sequence[IntArray], state_count: int) -> Frames:
    """Return the log relative frequency of each state, smoothed so that rare states do not get extreme scores."""
    states = np.concatenate(sample)
    frequencies = np.bincount(states, minlength=state_count) / len(states)
    return np.asarray(np.log(frequencies + 0.1 / state_count), np.float32)


def _apply_spec_augment(mel: Frames, rng: np.random.Generator) -> Frames:
    """Randomly mask a frequency band and a time span in place, so that the network relies on no single cue."""
    if rng.random() < 0.4:
        low = rng.integers(MEL_BIN_COUNT - 4)
        band = slice(low, low + rng.integers(4, 14))
        mel[PADDING_FRAMES:-PADDING_FRAMES, band] = mel[:, band].mean()
    if rng.random() < 0.2:
        start = rng.integers(len(mel))
        mel[start : start + rng.integers(2, 7)] = mel.mean(axis=0)
    return mel
