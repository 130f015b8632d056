"""100 seeds of 10,000 SGD updates on 1,000 x 20 ridge regression. The target is half a second."""

import numpy as np
from report import duration, print_header, print_row
from timing import repeat, timed

# isort: split
import sgfast as sg

SEEDS = 100
UPDATES = 10_000


def main() -> None:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1000, 20))
    problem = sg.LinearModel(X, X.sum(axis=1) + rng.standard_normal(1000), loss="squared", l2=0.01)
    method = sg.SGD(step=0.005, sampling="replacement")

    def fastest(**options: object) -> str:
        def run() -> object:
            return sg.repeat(problem, method, seeds=SEEDS, max_iter=UPDATES, **options)

        return duration(repeat(lambda: timed(run))[0][0])

    print_header("records", "1 thread", "2 threads")
    for name, record in {"1": [UPDATES], "default": None, "100": range(100, UPDATES + 1, 100)}.items():
        print_row(name, *(fastest(record=record, n_threads=threads) for threads in (1, 2)))


if __name__ == "__main__":
    main()
