"""What one release pickled, every later release opens and uses.

Running this file stores the present version's objects in tests/stored/. Do that once for each release,
and never replace the file of a version that has been released.
"""

import dataclasses
import io
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, clone

import sgfast as sg
from sgfast import estimators as est

FOLDER = Path(__file__).with_name("stored")
RELEASES = sorted(FOLDER.glob("*.pickle"))


def make_data():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 3))
    signal = X @ [1.0, -0.5, 0.0] + 0.5 * rng.normal(size=60)
    return {
        "X": X,
        "kind": rng.choice(["a", "b", "c"], 60).tolist(),
        "amount": np.exp(signal / 2),
        "label": np.where(signal > 0, "yes", "no"),
        "grade": np.digitize(signal, [-0.5, 0.5]),
    }


def features(name, data):
    """Frames are built afresh, since pandas does not promise to open its own older pickles."""
    if name.endswith("frame"):
        return pd.DataFrame({"size": data["X"][:, 0], "kind": data["kind"]})
    return data["X"]


def target(estimator, data):
    return data["label" if hasattr(estimator, "decision_function") else "amount"]


def make_results(data):
    problem = sg.LinearModel(data["X"], data["grade"] > 0, loss="logistic", l2=0.1)
    schedule = sg.schedules.Diminishing(2.0, 10.0)
    methods = [sg.Newton(), sg.LBFGS(np.eye(4)), sg.NewtonCG(), sg.TrustRegion(), sg.CubicNewton()]
    methods += [sg.ProxNewton(), sg.GradientDescent(), sg.SDCA(), sg.SAGA(), sg.SVRG()]
    methods += [sg.SGD(), sg.AdaGrad(schedule), sg.RMSProp(lambda k: 0.01), sg.Adam()]
    results = [sg.minimize(problem, method, max_iter=3) for method in methods]
    results.append(sg.minimize(sg.LinearModel(data["X"], data["grade"] > 0, loss="hinge"), max_iter=3))
    results.append(sg.minimize(sg.LeastSquares(lambda x: x - 1), x0=[0.0]))
    return {
        **{type(result.method).__name__: result for result in results},
        "path": sg.path(sg.LinearModel(data["X"], data["amount"], loss="squared", l1=1.0), 3),
        "repeats": sg.repeat(problem, sg.SGD(0.1), seeds=2, record=[1, 5]),
    }


def make_estimators(data):
    unfitted = {name: getattr(est, name)() for name in est.__all__ if not name.endswith("CV")} | {
        "LassoCV": est.LassoCV(alphas=3, cv=2),
        "ElasticNetCV": est.ElasticNetCV(alphas=3, cv=2),
        "TweedieRegressorCV": est.TweedieRegressorCV(alphas=3, cv=2),
        "LogisticRegressionCV": est.LogisticRegressionCV(Cs=3, cv=2),
        "own method": est.Ridge(solver=sg.SAGA()),
        "own loss": est.SGDRegressor(sg.losses.Tweedie(1.5)),
        "counts from a frame": est.PoissonRegressor(alpha=0),
    }
    fitted = {name: model.fit(features(name, data), target(model, data)) for name, model in unfitted.items()}
    return fitted | {
        "three classes": est.LogisticRegression().fit(data["X"], data["grade"]),
        "partial": est.SGDClassifier().partial_fit(data["X"], data["label"], classes=["no", "yes"]),
        "partial frame": est.SGDRegressor().partial_fit(features("frame", data), data["amount"]),
    }


def observed(name, thing, data):
    """What a user reads from a stored object, as plain values."""
    if isinstance(thing, BaseEstimator):
        uses = [use for use in ("predict", "predict_proba", "decision_function") if hasattr(thing, use)]
        outputs = {use: getattr(thing, use)(features(name, data)) for use in uses}
        return outputs | {"coef_": thing.coef_, "intercept_": thing.intercept_}
    names = {"path": ["strengths", "coef", "intercept", "converged"], "repeats": ["updates", "mean", "x"]}
    return {field: getattr(thing, field) for field in names.get(name, ["x", "fun", "converged", "message"])}


def make_release():
    data = make_data()
    things = make_results(data) | make_estimators(data)
    return {
        "data": data,
        "pickles": {name: pickle.dumps(thing, protocol=5) for name, thing in things.items()},
        "observed": {name: observed(name, thing, data) for name, thing in things.items()},
    }


@pytest.fixture(scope="module")
def present():
    return make_release()


@pytest.fixture(scope="module", params=RELEASES, ids=lambda file: file.stem)
def release(request):
    return pickle.loads(request.param.read_bytes())


def assert_whole(old, new, place):
    """`old` has every attribute that the present code gives to such an object."""
    if isinstance(old, list) and old and new:
        assert_whole(old[0], new[0], place)
    elif type(old) is type(new) and (dataclasses.is_dataclass(old) or isinstance(old, BaseEstimator)):
        for attribute, value in vars(new).items():
            assert hasattr(old, attribute), f"{place} lacks {attribute}: give it a default in its class"
            assert_whole(getattr(old, attribute), value, f"{place}.{attribute}")


def test_the_present_version_is_stored():
    assert FOLDER / f"{sg.__version__}.pickle" in RELEASES


def test_stored_objects_open_whole(release, present):
    for name, stored in release["pickles"].items():
        old, new = pickle.loads(stored), pickle.loads(present["pickles"][name])
        assert type(old) is type(new)
        assert_whole(old, new, name)
        assert repr(old).startswith(type(new).__name__)


def test_stored_objects_give_the_same_answers(release):
    for name, stored in release["pickles"].items():
        found = observed(name, pickle.loads(stored), release["data"])
        for field, expected in release["observed"][name].items():
            if np.asarray(expected).dtype.kind == "f":  # Instruction sets differ in the last bits.
                np.testing.assert_allclose(found[field], expected, 1e-12, 1e-14, err_msg=f"{name}.{field}")
            else:
                np.testing.assert_array_equal(found[field], expected, err_msg=f"{name}.{field}")


@pytest.mark.parametrize("name", ["partial", "partial frame"])
def test_a_stored_estimator_goes_on_from_where_it_was(release, name):
    model, data = pickle.loads(release["pickles"][name]), release["data"]
    rows = features(name, data), target(model, data)
    updates, before = model.t_, model.coef_.copy()
    model.partial_fit(*rows)
    assert model.t_ == updates + len(data["X"])
    assert 0 < np.linalg.norm(model.coef_ - before) < np.linalg.norm(before)


def test_a_stored_estimator_gives_its_table_and_fits_again(release):
    name, data = "counts from a frame", release["data"]
    model, rows = pickle.loads(release["pickles"][name]), (features(name, data), data["amount"])
    np.testing.assert_allclose(model.coef_table(*rows), clone(model).fit(*rows).coef_table(*rows), 1e-3)


class PlainUnpickler(pickle.Unpickler):
    """Admits NumPy's arrays, and the classes of what the public interface takes and returns."""

    def __init__(self, stored, returned):
        super().__init__(io.BytesIO(stored))
        modules = sg, sg.losses, sg.schedules, est
        self.public = [*returned, *(getattr(module, name) for module in modules for name in module.__all__)]

    def find_class(self, module, name):
        found = super().find_class(module, name)
        assert module.split(".")[0] == "numpy" or found in self.public, f"{module}.{name} is in a pickle"
        return found


def test_the_state_is_plain(present):
    returned = [type(pickle.loads(present["pickles"][name])) for name in ("path", "repeats")]
    for stored in present["pickles"].values():
        assert isinstance(
            PlainUnpickler(stored, returned).load(), BaseEstimator | sg.Result | returned[0] | returned[1]
        )


if __name__ == "__main__":
    (FOLDER / f"{sg.__version__}.pickle").write_bytes(pickle.dumps(make_release(), protocol=5))
