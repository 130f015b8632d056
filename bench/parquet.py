"""Fit a Parquet data set that is four times larger than a cap on the process's memory (Linux only).

The cap is RLIMIT_DATA, which counts everything that the process allocates, the interpreter included.
"""

import argparse
import math
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from report import duration, print_header, print_row
from timing import peak_resident_bytes

# isort: split
import sgfast as sg

FEATURES = 64
GROUP_ROWS = 20_000
MEGABYTE = 10**6
SCALES = np.geomspace(1e-2, 1e2, FEATURES)
COEF = np.cos(np.arange(FEATURES)) / (4 * SCALES)


def write(path: Path, size: int) -> None:
    """Logistic data on raw columns. Random digits do not compress, so the file is as large as the data."""
    rng = np.random.default_rng(0)
    names = [f"x{j}" for j in range(FEATURES)] + ["y"]
    schema = pa.schema([(name, pa.float64()) for name in names])
    with pq.ParquetWriter(path, schema, compression=None, use_dictionary=False) as writer:
        for _ in range(math.ceil(size / (8 * FEATURES * GROUP_ROWS))):
            columns = rng.uniform(-1, 3, (FEATURES, GROUP_ROWS)) * SCALES[:, None]
            y = COEF @ columns + rng.logistic(size=GROUP_ROWS) > 0
            writer.write_table(pa.table([*columns, 1.0 * y], schema=schema))


def fit(path: Path, cap: int) -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))

    def source():
        with pq.ParquetFile(path, pre_buffer=False) as file:
            for group in range(file.num_row_groups):
                table = file.read_row_group(group, use_threads=False)
                yield table.drop_columns("y"), table["y"]

    start = time.perf_counter()
    for _ in source():
        pass
    reading = time.perf_counter() - start
    model = sg.LinearModel.from_chunks(source, loss="logistic")
    result = sg.minimize(model, tol=1e-6)
    seconds = time.perf_counter() - start - reading

    print_header(
        "rows", "file", "cap", "peak", "reading once", "fit", "passes", "status", "coefficients' error"
    )
    print_row(
        f"{model.n_samples:,}",
        *(f"{size / MEGABYTE:,.0f} MB" for size in (path.stat().st_size, cap, peak_resident_bytes())),
        duration(reading),
        duration(seconds),
        f"{1 + result.n_passes:.0f}",
        result.status.name,
        f"{np.abs((model.split(result.x)[0] - COEF) * SCALES).max():.1e}",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cap", type=int, default=400, metavar="MB")
    parser.add_argument("--fit", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.fit:
        fit(arguments.fit, arguments.cap * MEGABYTE)
        return
    # Arrow's own allocator and OpenBLAS's threads reserve far more than they use, and the cap counts that.
    environment = os.environ | {"ARROW_DEFAULT_MEMORY_POOL": "system", "OPENBLAS_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.parquet")
        write(path, 4 * arguments.cap * MEGABYTE)
        command = [sys.executable, __file__, "--cap", str(arguments.cap), "--fit", path]
        subprocess.run(command, env=environment, check=True)


if __name__ == "__main__":
    main()
