import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data_folder():
    """The real data sets, which are not part of the project."""
    if "SGFAST_DATA" not in os.environ:
        pytest.skip("SGFAST_DATA does not name the folder of real data sets")
    return Path(os.environ["SGFAST_DATA"])
