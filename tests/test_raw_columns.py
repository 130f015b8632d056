"""Timestamps, amounts and codes for missing values, so large that a penalty hardly touches them."""

import numpy as np
import pytest
from reference import SMOOTH_LOSSES, Reference, assert_optimal, draw_targets
from scipy import linalg, sparse
from sklearn import linear_model

import sgfast as sg
from sgfast.estimators import ElasticNetCV, LassoCV, LinearRegression, LogisticRegression, TweedieRegressorCV

YEAR = 3e7  # In seconds.


def times(rng, rows, unit=1.0):
    return unit * (1.7e9 + YEAR * rng.random(rows))


def beside_words(loss, columns, signal, rng, l2_factor=1.0, **arguments):
    rows = len(columns)
    words = sparse.random_array((rows, 150), density=0.05, rng=rng)
    y = draw_targets(rng, loss, words @ rng.normal(size=150) + signal)
    l2 = np.append(np.ones(150), np.full(columns.shape[1], l2_factor)) / rows
    return Reference(sparse.hstack([words, columns], "csr"), y, loss, l2=l2, **arguments)


def optimum_without(reference, is_far):
    """For rows that lie so far out that their loss is 0."""
    kept, share = np.flatnonzero(~is_far), 1 - is_far.mean()
    penalty = {"l2": reference.l2 / share, "l1": reference.l1 / share}
    return share * Reference(reference.X[kept], reference.y[kept], reference.loss, **penalty).optimum()


@pytest.mark.parametrize("unit", [1, 1e3, 1e9], ids=["s", "ms", "ns"])
@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array], ids=["dense", "csr"])
@pytest.mark.parametrize("method", [None, sg.LBFGS("sampled")], ids=["auto", "sampled"])
def test_softmax_with_a_timestamp(unit, stored, method):
    """The weight that its classes share meets only rounding error and the penalty."""
    rng = np.random.default_rng(0)
    X = np.column_stack([times(rng, 2000, unit), rng.normal(size=(2000, 5))])
    reference = Reference(stored(X), draw_targets(rng, "softmax", X[:, 1]), "softmax", l2=1e-7)
    result = sg.minimize(reference.model(), method)
    assert_optimal(reference, result)
    assert result.n_iter < 20


@pytest.mark.parametrize("seed", range(6))
def test_softmax_with_a_code_that_one_class_never_has(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(300, 4))
    y = draw_targets(rng, "softmax", 2 * X[:, 0])
    X[(y > 0) & (rng.random(300) < 0.1), 0] = 2**31 - 1
    reference = Reference(X, y, "softmax", l2=1e-2)
    result = sg.minimize(reference.model())
    assert result.converged and reference.value(result.x) <= reference.optimum() * (1 + 1e-8)
    assert np.abs(result.x.reshape(5, 3)[:4].mean(axis=1)).max() < 1e-6  # As at any optimum with l2.


@pytest.mark.parametrize("penalty", [{"l2": 1e-3}, {"l1": 1e-3}, {}], ids=["l2", "l1", "none"])
def test_tweedie_with_a_huge_amount_where_y_is_zero(penalty):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    y = draw_targets(rng, "tweedie", -X[:, 0])
    X[y.argmin(), 0] = 99_999
    reference = Reference(X, y, "tweedie", **penalty)
    result = sg.minimize(reference.model())
    assert result.converged and result.fun == pytest.approx(
        optimum_without(reference, X[:, 0] > 10), rel=1e-8
    )


@pytest.mark.parametrize("seed", range(4))
def test_huber_on_amounts_beside_a_timestamp(seed):
    """On the way there are fewer rows within delta than parameters, yet no column depends on the others."""
    rng = np.random.default_rng(seed)
    for _ in range(50):
        X = np.round(1e4 * rng.normal(size=(100, 6)))
        y = 1e4 * np.exp(X[:, 0] / 1e4 + rng.normal(size=100))
        raw, tame = (sg.minimize(sg.LinearModel(Z, y, loss="huber")) for Z in (X + 1e9 * np.eye(6)[-1], X))
        assert raw.converged and raw.fun == pytest.approx(tame.fun, rel=1e-8)


@pytest.mark.parametrize("loss", SMOOTH_LOSSES)
@pytest.mark.parametrize("intercept", [True, False])
def test_a_diagonal_confirms_its_gap_beside_two_timestamps(loss, intercept):
    """They agree to five digits, and it is their difference that matters."""
    rng = np.random.default_rng(0)
    start, length = times(rng, 120, 1e3), rng.random(120)
    columns = np.column_stack([start, start + 1e6 * length])
    reference = beside_words(loss, columns, 2 * length, rng, intercept=intercept)
    optimum = reference.optimum()
    arguments = {"loss": reference.model().loss, "l2": reference.l2, "intercept": intercept}
    stream = sg.LinearModel.from_chunks(lambda: [(reference.X, reference.y)], **arguments)
    for model in reference.model(), stream:
        result = sg.minimize(model, sg.NewtonCG("diagonal"))
        assert_optimal(reference, result, optimum=optimum)
        assert not result.gap_is_bound


@pytest.mark.parametrize("loss", ["logistic", "softmax", "squared_hinge"])
@pytest.mark.parametrize("l2_factor", [1, 0])
@pytest.mark.parametrize("seed", range(3))
def test_a_code_beside_words_does_not_hide_what_its_column_could_gain(loss, l2_factor, seed):
    rng = np.random.default_rng(seed)
    age = rng.normal(size=120)
    is_coded = np.arange(120) >= 117
    column = np.where(is_coded, 1e9, 40 + 10 * age)[:, None]
    reference = beside_words(loss, column, np.where(is_coded, 100, 3 * age), rng, l2_factor)
    result = sg.minimize(reference.model(), sg.NewtonCG("diagonal"))
    assert_optimal(reference, result, optimum=optimum_without(reference, is_coded))


@pytest.mark.parametrize("loss", ["squared", "squared_hinge", "hinge"])
def test_the_automatic_choice_on_words_and_a_timestamp(loss):
    rng = np.random.default_rng(0)
    words = sparse.random_array((3000, 8000), density=0.002, rng=rng)
    stamps, y = times(rng, 3000, 1e3), draw_targets(rng, loss, words @ rng.normal(size=8000))
    X = sparse.hstack([words, stamps[:, None]], "csr")
    result = sg.minimize(sg.LinearModel(X, y, loss=loss, l2=1 / 3000))
    assert result.converged and result.n_iter < 100  # Not the single rows of dual ascent.

    # In years the column's penalty counts for more, by a trifle.
    X = sparse.hstack([words, (stamps - stamps.mean())[:, None] / (1e3 * YEAR)], "csr")
    tame = sg.minimize(sg.LinearModel(X, y, loss=loss, l2=np.append(np.ones(8000), 1e-4) / 3000))
    assert result.fun == pytest.approx(tame.fun, rel=1e-7)


def counts_with_trend(unit, trend):
    """X with a timestamp, X with that column standardised, and y."""
    rng = np.random.default_rng(0)
    others, when = rng.normal(size=(2000, 15)), times(rng, 2000, unit)
    tame = (when - when.mean()) / when.std()
    y = rng.poisson(np.exp(2 + others[:, :3] @ [0.3, -0.2, 0.1] + trend * tame))
    return np.column_stack([others, when]), np.column_stack([others, tame]), y


@pytest.mark.parametrize("unit", [1, 1e9], ids=["s", "ns"])
@pytest.mark.parametrize("trend", [0, 1])
@pytest.mark.parametrize(
    "model",
    [LassoCV(), ElasticNetCV(), TweedieRegressorCV(power=1), TweedieRegressorCV(power=1, l1_ratio=1)],
    ids=repr,
)
def test_a_timestamp_does_not_take_up_the_grid(model, trend, unit):
    raw, tame, y = counts_with_trend(unit, trend)
    assert model.fit(raw, y).score(raw, y) == pytest.approx(model.fit(tame, y).score(tame, y), abs=0.005)


@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_a_path_beside_a_timestamp_runs_from_nothing_to_nearly_no_penalty(penalty):
    raw, tame, y = counts_with_trend(1, 1)
    path = sg.path(sg.LinearModel(raw, y, loss="squared", **{penalty: 1.0}), 20)
    free = np.linalg.lstsq(tame - tame.mean(axis=0), y)[0]
    assert path.converged and np.abs(path.coef[0, :-1]).max() < 1e-9
    np.testing.assert_allclose(path.coef[-1, :3], free[:3], rtol=0.02)


def test_the_grid_is_scikit_learns_on_like_columns_or_given_eps():
    raw, tame, y = counts_with_trend(1, 1)
    with_constant = np.column_stack([tame, 0.1 + 1e-17 * y])
    for X, given in (tame, {}), (with_constant, {}), (raw, {"eps": 1e-3}):
        expected = linear_model.LassoCV().fit(X, y).alphas_
        np.testing.assert_allclose(LassoCV(**given).fit(X, y).alphas_, expected, rtol=1e-6)


def sessions(loss, stored, seed):
    """Rows with a start, an end and a duration in ms, the same without the end and standardised, and y."""
    rng = np.random.default_rng(seed)
    others, spell = rng.normal(size=(300, 3)), rng.normal(size=300)
    start, duration = np.round(1.7e12 + 1e8 * rng.random(300)), np.round(1e5 * np.exp(spell))
    tame = np.column_stack([others, start, duration])
    tame = (tame - tame.mean(axis=0)) / tame.std(axis=0)
    raw = np.column_stack([tame[:, :3], start, duration, start + duration])
    return stored(raw), tame, draw_targets(rng, loss, 0.5 * (others[:, 0] + spell))


@pytest.mark.parametrize("loss", SMOOTH_LOSSES)
@pytest.mark.parametrize("penalty", ["l2", "l1"])
@pytest.mark.parametrize("on_times", [0, 1], ids=["free", "penalised"])
@pytest.mark.parametrize("stored", [np.asarray, sparse.csr_array], ids=["dense", "csr"])
def test_a_start_an_end_and_a_duration(loss, penalty, on_times, stored):
    """They depend on each other exactly, and their slopes are rounded as numbers near 1e12 are."""
    for seed in range(3):
        raw, tame, y = sessions(loss, stored, seed)
        strengths = 1e-4 * np.repeat([1.0, on_times], 3)
        result = sg.minimize(Reference(raw, y, loss, **{penalty: strengths}).model())
        best = Reference(tame, y, loss, **{penalty: 1e-4 * np.array([1.0, 1, 1, 0, 0])}).optimum()
        assert result.converged and result.n_iter < 30
        assert result.fun == pytest.approx(best, rel=2e-8)
        assert np.abs(result.x.reshape(7, -1)[3:6]).max() < 1e-4


@pytest.mark.parametrize("seed", [10, 11, 28, 76, 87])
@pytest.mark.parametrize("in_pieces", [False, True], ids=["whole", "stream"])
def test_a_code_does_not_hide_what_one_class_could_gain(seed, in_pieces):
    rng = np.random.default_rng(seed)
    is_coded, age, signal = rng.random(300) < 0.02, rng.normal(size=300), rng.normal(size=300)
    columns = np.column_stack([np.where(is_coded, 2**31 - 1, age), signal])
    reference = beside_words("softmax", columns, 3 * signal, rng)
    stream = sg.LinearModel.from_chunks(lambda: [(reference.X, reference.y)], loss="softmax", l2=1 / 300)
    result = sg.minimize(stream if in_pieces else reference.model(), sg.LBFGS("sampled"))
    further = sg.minimize(reference.model(), sg.LBFGS("sampled"), x0=result.x, tol=0, max_iter=100)
    assert result.converged and reference.value(result.x) <= reference.value(further.x) * (1 + 1e-8)


def coded_beside(table, loss, code, seed, **penalty):
    """A telling column beside words or a long category. Three rows whose y is 0 hold `-code` there."""
    rng = np.random.default_rng(seed)
    rows, width = 1500, 1200 if table == "words" else 300
    if table == "words":
        others = sparse.random_array((rows, width), density=0.015, rng=rng)
    else:
        others = sparse.csr_array((np.ones(rows), (np.arange(rows), np.arange(rows) % width)))
    column = rng.normal(size=rows)
    y = draw_targets(rng, loss, others @ rng.normal(size=width) + column)
    column[np.flatnonzero((y <= 0) & (column < -1))[:3]] = -code
    return Reference(sparse.hstack([others, column[:, None]], "csr"), y, loss, **penalty)


@pytest.mark.parametrize("code", [2**31 - 1, 1e12])
@pytest.mark.parametrize("loss", ["logistic", "poisson", "squared_hinge", "softmax"])
@pytest.mark.parametrize("table", ["words", "category"])
def test_a_code_does_not_pin_its_weight_under_l1(table, loss, code):
    """Its rows end so far out that a code of 1,000 has the same optimum."""
    mild, raw = (coded_beside(table, loss, each, 0, l1=2e-4) for each in (1000, code))
    result = sg.minimize(raw.model())
    assert result.converged and result.n_iter < 100
    assert raw.value(result.x) <= raw.value(sg.minimize(mild.model()).x) * (1 + 1e-8)


@pytest.mark.parametrize("code", [2**31 - 1, 1e12])
@pytest.mark.parametrize(
    ("loss", "shape", "l1"),
    [("softmax", (100, 2500), 0.01), ("squared_hinge", (300, 400), 0), ("hinge", (100, 2500), 0)],
)
def test_a_code_that_drags_the_mean_of_a_column_in_wide_data(loss, shape, l1, code):
    """Less that mean, the column is all but constant on the rows that matter."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape)
    y = draw_targets(rng, loss, 3 * X[:, 0])
    is_coded = np.isin(np.arange(len(y)), np.flatnonzero((y <= 0) & (X[:, 0] < -1))[:3])
    mild, raw = (
        Reference(np.column_stack([np.where(is_coded, -each, X[:, 0]), X[:, 1:]]), y, loss, l2=0.01, l1=l1)
        for each in (1e4, code)
    )
    result = sg.minimize(raw.model(), sg.Newton() if loss == "squared_hinge" else None)
    assert result.converged
    assert raw.value(result.x) <= raw.value(sg.minimize(mild.model()).x) * (1 + 1e-8)


@pytest.mark.parametrize("unit", [1, 1e9], ids=["s", "ns"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("targets", [1, 3])
def test_the_shortest_wide_fit_beside_timestamps(unit, intercept, targets):
    """Columns so large cost no length, so the others fit only what those cannot."""
    rng = np.random.default_rng(0)
    others, y, weights = rng.normal(size=(40, 100)), rng.normal(size=(40, targets)), 1 + rng.random(40)
    stamps = np.column_stack([times(rng, 40, unit), times(rng, 40, unit)])
    X = np.column_stack([others, stamps])
    model = LinearRegression(fit_intercept=intercept).fit(X, y, weights)
    unreached = linalg.null_space(np.column_stack([stamps / stamps.max(), np.ones((40, int(intercept)))]).T).T
    expected = np.linalg.lstsq(unreached @ others, unreached @ y)[0].T
    np.testing.assert_allclose(np.atleast_2d(model.coef_)[:, :100], expected, atol=1e-10)
    np.testing.assert_allclose(model.predict(X).reshape(y.shape), y, atol=1e-10)
    values = linalg.svdvals(np.sqrt(weights)[:, None] * (X - intercept * np.average(X, 0, weights)))
    np.testing.assert_allclose(model.singular_, values, rtol=1e-6, atol=1e-13 * values[0])
    assert model.rank_ == 40 - intercept


def test_softmax_coefficients_sum_to_zero_on_raw_columns():
    raw, _, y = sessions("softmax", np.asarray, 0)
    coef = LogisticRegression().fit(raw, y).coef_
    assert (np.abs(coef.sum(axis=0)) < 1e-12 * np.abs(coef).max(axis=0)).all()


@pytest.mark.parametrize("seed", [2, 7, 9])
def test_the_hinge_on_words_beside_a_start_an_end_and_a_duration(seed):
    rng = np.random.default_rng(seed)
    start, duration = np.round(1.7e12 + 1e8 * rng.random(60)), np.round(1e5 * rng.lognormal(size=60))
    words = sparse.random_array((60, 200), density=0.1, rng=rng)
    y = np.log(duration) + rng.normal(size=60) / 2 > 11.5
    raw, centred = (
        sg.minimize(
            sg.LinearModel(sparse.hstack([words, np.column_stack(columns)]), y, loss="hinge", l2=1e-3)
        )
        for columns in ([start, duration, start + duration], [start - 1.7e12, duration])
    )
    assert raw.converged and raw.n_iter < 200
    assert raw.fun == pytest.approx(centred.fun, rel=1e-7)
