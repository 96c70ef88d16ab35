"""Features of training speech, cached on disk because compressed audio is slow to decode."""

import numpy as np
from numpy.typing import NDArray

from corpora import Utterance
from decoder.features.logmel import FEATURE_SETTINGS, compute_log_mel
from decoder.runtime.cache import load_or_compute_arrays


def load_log_mel(utterance: Utterance) -> NDArray[np.float16]:
    """Return an utterance's log-mel features, (frames, bins) in half precision, cached by its file's content."""
    path = utterance.base_directory / utterance.path
    return load_or_compute_arrays(
        "features",
        (FEATURE_SETTINGS, path, utterance.start, utterance.end, utterance.channel),
        lambda: {"mel": compute_log_mel(utterance.read_audio()).astype(np.float16)},
        lambda arrays: arrays["mel"],
    )
