"""The kernels, written once for both precisions.

`launching` imports this package a second time, under a name that ends in 64. So imports within it
are relative, and every number is a `Real`.
"""

from typing import Any

import warp as wp

Real: Any = wp.float64 if __name__.endswith("64") else wp.float32
OPTIONS = {"enable_backward": False, "default_grid_stride": False}
