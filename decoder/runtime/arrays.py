"""Names for the arrays that pass between kernels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Ints = NDArray[np.integer[Any]]
type Floats = NDArray[np.floating[Any]]
type Flags = NDArray[np.bool_]
