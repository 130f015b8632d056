import os
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture(autouse=True)
def seeded_peers():
    """A peer or a splitter with no `random_state` draws from NumPy's global generator."""
    np.random.seed(0)  # noqa: NPY002


@pytest.fixture(scope="session")
def data_folder():
    """The real data sets, which are not part of the project."""
    if "SGFAST_DATA" not in os.environ:
        pytest.skip("SGFAST_DATA does not name the folder of real data sets")
    return Path(os.environ["SGFAST_DATA"])
