"""Time and memory to train and tune the GMM-HMM on the English training speech, once its features are cached.

python benchmarks/training.py DATA
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

from corpora import read_manifest
from decoder import train
from decoder.features.logmel import FRAME_SHIFT, PADDING_FRAMES
from decoder.features.store import load_log_mel
from decoder.runtime import defaults


def main(data_directory: Path) -> None:
    """Print the speech duration, the training time and the peak memory."""
    manifests = [data_directory / f"train-{name}.tsv" for name in ("an4", "read", "learners", "noise")]
    frames = sum(
        len(load_log_mel(utterance)) - 2 * PADDING_FRAMES for path in manifests for utterance in read_manifest(path)
    )
    start_time = time.perf_counter()
    with tempfile.TemporaryDirectory() as directory:
        train(manifests, Path(directory) / "model", scorers=["gmm"], jobs=defaults.CPU_COUNT)
    minutes, memory = (
        (time.perf_counter() - start_time) / 60,
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20,
    )
    print(f"{frames * FRAME_SHIFT / 3600:.1f} h in {minutes:.1f} min, {defaults.CPU_COUNT} cores, {memory:.1f} GB")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
