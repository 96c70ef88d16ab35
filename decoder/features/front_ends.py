"""The registry of front ends on which a Gaussian mixture model can be trained."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from decoder.features import allpole, cepstra
from decoder.features.cepstra import CEPSTRUM_COUNT, CONTEXT_FRAMES, LONG_CEPSTRUM_COUNT, LONG_SPLICE_OFFSETS
from decoder.features.logmel import Frames
from decoder.runtime.errors import DecoderError


def _build_trajectory_projection() -> Frames:
    """Select each trajectory's first three coefficients (level, slope, curvature), and apply a DCT across bands."""
    dct = cepstra.build_dct_matrix(CEPSTRUM_COUNT, CEPSTRUM_COUNT)
    return np.kron(np.eye(2 * CONTEXT_FRAMES + 1, 3), dct).astype(np.float32)


class FrontEnd(NamedTuple):
    """A feature type for Gaussian mixture models."""

    compute: Callable[[Frames], Frames]
    """Maps log-mel features, (frames, bins), to (frames, features)."""
    build_initial_projection: Callable[[], Frames] = cepstra.build_delta_projection
    """Returns a projection that suits diagonal Gaussians, which training uses until it has estimated one."""


FRONT_ENDS = {
    "long-mfcc": FrontEnd(
        partial(cepstra.compute_spliced_cepstra, count=LONG_CEPSTRUM_COUNT, offsets=LONG_SPLICE_OFFSETS),
        partial(cepstra.build_delta_projection, LONG_CEPSTRUM_COUNT, LONG_SPLICE_OFFSETS),
    ),
    "mfcc": FrontEnd(cepstra.compute_spliced_cepstra),
    "lpcc": FrontEnd(allpole.compute_lpcc),
    "plp": FrontEnd(allpole.compute_plp),
    "sub-bands": FrontEnd(allpole.compute_sub_band_plp),
    "trajectories": FrontEnd(allpole.compute_trajectory_features, _build_trajectory_projection),
    "fdlp": FrontEnd(allpole.compute_fdlp, _build_trajectory_projection),
}


def get_front_end(name: str) -> FrontEnd:
    """Return the front end called `name`, or raise `DecoderError` if there is none."""
    if name not in FRONT_ENDS:
        raise DecoderError(f"there are no features named {name!r}; choose from {', '.join(FRONT_ENDS)}")
    return FRONT_ENDS[name]
