"""pandas and Polars frames, against the same model on columns encoded by hand."""

import pickle
import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from sgfast import estimators as est

rng = np.random.default_rng(0)
ROWS = 1200
COLUMNS = {
    "age": rng.integers(18, 80, ROWS),
    "region": rng.choice(["west", "east", "north"], ROWS).tolist(),
    "urban": rng.random(ROWS) < 0.4,
    "fuel": rng.choice(["petrol", "diesel"], ROWS).tolist(),
    "value": rng.normal(size=ROWS).astype(np.float32),
}
NAMES = [
    "age",
    "region[east]",
    "region[north]",
    "region[west]",
    "urban",
    "fuel[diesel]",
    "fuel[petrol]",
    "value",
]
BY_HAND = pd.get_dummies(pd.DataFrame(COLUMNS)).to_numpy(float)[:, [0, 3, 4, 5, 1, 6, 7, 2]]
Y = rng.poisson(np.exp(BY_HAND @ [0.01, 0.3, 0, -0.3, 0.2, 0.1, 0, 0.2]))

FRAMES = {
    "pandas": pd.DataFrame,
    "pandas objects": lambda columns: pd.DataFrame(columns).astype(object),
    "pandas nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas arrow": lambda columns: pd.DataFrame(columns).convert_dtypes(dtype_backend="pyarrow"),
    "pandas categories": lambda columns: pd.DataFrame(columns).astype({"region": "category"}),
    "polars": pl.DataFrame,
    "polars categories": lambda columns: pl.DataFrame(columns).cast({"region": pl.Categorical}),
}


@pytest.fixture(params=FRAMES)
def frame(request):
    return FRAMES[request.param]


@pytest.mark.parametrize(
    ("parameters", "dropped"),
    [
        ({"alpha": 0.1}, []),
        ({"alpha": 0}, [1, 5]),
        ({"alpha": 0, "fit_intercept": False}, [5]),
    ],
)
def test_categories_become_indicators(frame, parameters, dropped):
    fit = est.PoissonRegressor(tol=1e-13, **parameters).fit(frame(COLUMNS), Y)
    plain = est.PoissonRegressor(tol=1e-13, **parameters).fit(np.delete(BY_HAND, dropped, axis=1), Y)
    assert list(fit.coef_names_) == list(np.delete(NAMES, dropped))
    assert list(fit.feature_names_in_) == list(COLUMNS)
    assert_allclose(fit.coef_, plain.coef_, atol=1e-6)
    # One row has only some of the levels, and may come from the other library.
    last = pl.DataFrame({name: values[-1:] for name, values in COLUMNS.items()})
    expected = plain.predict(np.delete(BY_HAND, dropped, axis=1)[-1:])
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(last), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("region", "south", "'region' has levels that were not seen during fit: 'south'"),
        ("region", None, "'region' has an empty cell .* row 3"),
        ("value", None, "'value' has an empty cell .* row 3"),
        ("value", np.nan, "'value' has an empty cell .* row 3"),
    ],
)
def test_a_bad_cell_names_its_column(frame, column, cell, message):
    fit = est.Ridge().fit(frame(COLUMNS), Y)
    cells = np.asarray(COLUMNS[column]).tolist()
    cells[3] = cell
    with pytest.raises(ValueError, match=message):
        fit.predict(frame({**COLUMNS, column: cells}))


def test_columns_are_checked_by_name_and_kind():
    table = pd.DataFrame(COLUMNS)
    fit = est.Ridge().fit(table, Y)
    with pytest.raises(ValueError, match="same order"):
        fit.predict(table.iloc[:, ::-1])
    with pytest.raises(ValueError, match="now missing:\n- fuel"):
        fit.predict(table.drop(columns="fuel"))
    with pytest.raises(ValueError, match="'fuel' held categories during fit"):
        fit.predict(table.assign(fuel=1.0))
    with pytest.raises(TypeError, match="'day' must hold numbers, strings or categories"):
        est.Ridge().fit(table.assign(day=pd.Timestamp("2020-01-01")), Y)


def test_the_order_of_categories_sets_the_reference_level():
    order = ["unused", "west", "north", "east"]
    for table in (
        pd.DataFrame({"region": pd.Categorical(COLUMNS["region"], order)}),
        pl.DataFrame({"region": pl.Series(COLUMNS["region"], dtype=pl.Enum(order))}),
    ):
        fit = est.LinearRegression().fit(table, Y)
        assert list(fit.coef_names_) == ["region[north]", "region[east]"]
        assert fit.intercept_ == pytest.approx(Y[BY_HAND[:, 3] == 1].mean())


def test_penalty_factors_go_by_column():
    fit = est.Lasso(1e6, penalty_factor={"region": 0}).fit(pd.DataFrame(COLUMNS), Y)
    assert list(fit.coef_names_[fit.coef_ != 0]) == ["region[north]", "region[west]"]
    with pytest.raises(ValueError, match="regoin"):
        est.Lasso(penalty_factor={"regoin": 0}).fit(pd.DataFrame(COLUMNS), Y)


@pytest.mark.parametrize(
    "wrap", [pd.DataFrame, pl.DataFrame, lambda X: pd.DataFrame(X, copy=False), np.asfortranarray]
)
def test_numbers_in_any_layout_give_the_same_bits(wrap):
    rows = np.ascontiguousarray(BY_HAND)
    assert (est.Ridge().fit(wrap(rows), Y).coef_ == est.Ridge().fit(rows, Y).coef_).all()


def test_labels_may_be_a_column_of_strings():
    for table in (pd.DataFrame(COLUMNS), pl.DataFrame(COLUMNS)):
        fit = est.LogisticRegression().fit(table[["region", "age"]], table["region"])
        assert fit.predict(table[["region", "age"]]).tolist() == COLUMNS["region"]


def test_a_first_chunk_may_declare_levels_that_come_later():
    table = pd.DataFrame(COLUMNS).astype({"region": "category", "fuel": "category"})
    fit = est.SGDRegressor("poisson").partial_fit(table[:1], Y[:1]).partial_fit(table, Y)
    assert list(fit.coef_names_) == NAMES


def test_the_claims_example_recovers_its_simulated_effect(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["claims.py"])
    runpy.run_path(str(Path(__file__).parents[1] / "examples" / "claims.py"), run_name="__main__")
    row = next(line for line in capsys.readouterr().out.splitlines() if line.startswith("BonusMalus"))
    assert float(row.split()[1]) == pytest.approx(0.015, abs=0.001)
