"""Certified and independently computed optima of public data sets."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import sgfast as sg

NIST_SETS = ["Filip", "Longley", "NoInt1", "NoInt2", "Norris", "Pontius", *(f"Wampler{i}" for i in "12345")]


@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array], ids=["dense", "csr"])
@pytest.mark.parametrize("name", NIST_SETS)
def test_six_digits_of_every_certified_coefficient(data_folder, name, stored):
    lines = (data_folder / "nist-linear" / f"{name}.dat").read_text().splitlines()
    found = (re.match(r"\s*B(\d+)\s+(\S+)", line) for line in lines[:60])
    certified = {int(match[1]): float(match[2]) for match in found if match}
    table = np.loadtxt(lines[60:])
    X = table[:, 1:] if table.shape[1] > 2 else table[:, 1:] ** np.arange(1, max(certified) + 1)

    result = sg.minimize(sg.LinearModel(stored(X), table[:, 0], loss="squared", intercept=0 in certified))
    assert result.converged
    assert_allclose(result.x, [certified[j] for j in sorted(certified, key=lambda j: j == 0)], rtol=1e-6)
