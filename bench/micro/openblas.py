"""The rate of NumPy's X.T @ X, to set beside the `hessian` microbenchmark, which has the same shape."""

from timeit import repeat

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

ROWS, COLUMNS = 60_000, 785

(blas,) = threadpool_info()
print(blas["internal_api"], blas["version"], blas.get("architecture", ""))
for dtype in (np.float64, np.float32):
    X = np.random.default_rng(0).random((ROWS, COLUMNS), dtype)
    for threads in (1, blas["num_threads"]):
        with threadpool_limits(threads):
            seconds = min(repeat(lambda X=X: X.T @ X, number=1, repeat=3))
        rate = ROWS * COLUMNS**2 / seconds / 1e9
        print(f"{X.dtype}, threads: {threads}  {1e3 * seconds:.0f} ms  {rate:.0f} GFLOP/s")
