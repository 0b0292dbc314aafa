"""Type aliases that the whole package shares."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Args = tuple[Any, ...]
Array = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]
