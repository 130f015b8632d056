"""A linear model in plain NumPy, which shares no code with the package, and a slow but sure solver for it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import xlogy

import sgfast as sg

HUBER_DELTA = 0.7
POWERS = {"poisson": 1.0, "tweedie": 1.5, "gamma": 2.0}
SMOOTH_LOSSES = ["squared", "huber", "logistic", "softmax", "poisson", "tweedie", "gamma", "squared_hinge"]
LOSSES = [*SMOOTH_LOSSES, "hinge"]


def loss_terms(loss, y, z):
    """Each row's loss, slope and curvature. For softmax the last is the p of diag(p) - p p'."""
    if loss == "softmax":
        shifted = z - z.max(axis=1, keepdims=True)
        is_label = np.arange(z.shape[1]) == y[:, None]
        is_top = np.arange(z.shape[1]) == z.argmax(axis=1)[:, None]
        log_p = shifted - np.log1p((np.exp(shifted) * ~is_top).sum(axis=1, keepdims=True))
        return -log_p[is_label], np.where(is_label, np.expm1(log_p), np.exp(log_p)), np.exp(log_p)
    y = y[:, None]
    if loss in ("squared", "huber"):
        slope = z - y if loss == "squared" else np.clip(z - y, -HUBER_DELTA, HUBER_DELTA)
        value, curvature = slope * (z - y - slope / 2), 1.0 * (slope == z - y)
    elif loss == "logistic":
        up, down = np.logaddexp(0, -z), np.logaddexp(0, z)
        value = y * up + (1 - y) * down + xlogy(y, y) + xlogy(1 - y, 1 - y)
        slope, curvature = (1 - y) * np.exp(-up) - y * np.exp(-down), np.exp(-up - down)
    elif loss == "hinge":
        value, slope, curvature = np.maximum(1 - y * z, 0), -y * (y * z < 1), 0 * z
    elif loss == "squared_hinge":
        slack = np.maximum(1 - y * z, 0)
        value, slope, curvature = slack**2, -2 * y * slack, 2.0 * (slack > 0)
    else:
        power, y = POWERS.get(loss, loss), y.astype(z.dtype)
        rising, falling = np.exp((2 - power) * z), y * np.exp((1 - power) * z)
        slope, curvature = rising - falling, (2 - power) * rising - (1 - power) * falling
        if power == 1:
            value = slope - y * z + y * np.log(np.where(y > 0, y, 1))
        elif power == 2:
            value = z - np.log(y) - slope
        else:
            value = rising / (2 - power) - (falling - y ** (2 - power) / (2 - power)) / (1 - power)
    return value[:, 0], slope, curvature


def _rounded_abs(t, mu):
    """The log barrier's version of |t|, with its two derivatives."""
    root = np.hypot(t, mu)
    rise = root - mu
    return rise - mu * np.log1p(rise / (2 * mu)), t / (mu + root), mu / ((mu + root) * root)


@dataclass
class Reference:
    """The arguments of a `LinearModel`. `loss` is one of LOSSES or a Tweedie power; hinge labels are ±1."""

    X: Any
    y: Any
    loss: Any
    l2: Any = 0.0
    l1: Any = 0.0
    intercept: bool = True
    sample_weight: Any = None
    offset: Any = None

    def __post_init__(self):
        X = self.X.toarray() if sparse.issparse(self.X) else np.asarray(self.X)
        self.y = np.asarray(self.y, np.float64)
        self.rows, self.features = X.shape
        self.outputs = int(self.y.max()) + 1 if self.loss == "softmax" else 1
        self.A = np.hstack([X.astype(np.float64), np.ones((self.rows, int(self.intercept)))])
        self.size = self.A.shape[1] * self.outputs
        weights = np.ones(self.rows) if self.sample_weight is None else np.asarray(self.sample_weight, float)
        self.weights = weights / weights.sum()
        offset = np.zeros((self.rows, self.outputs)) if self.offset is None else self.offset
        self.offsets = np.reshape(offset, (self.rows, self.outputs))
        self.ridge, self.lasso = np.zeros((2, self.A.shape[1], 1))
        self.ridge[: self.features, 0], self.lasso[: self.features, 0] = self.l2, self.l1

    def model(self):
        if self.loss == "huber":
            loss = sg.losses.Huber(HUBER_DELTA)
        elif self.loss == "tweedie" or not isinstance(self.loss, str):
            loss = sg.losses.Tweedie(POWERS.get(self.loss, self.loss))
        else:
            loss = self.loss
        names = "l2", "l1", "intercept", "sample_weight", "offset"
        return sg.LinearModel(self.X, self.y, loss=loss, **{name: getattr(self, name) for name in names})

    def value(self, x):
        """In extended precision, so that the cancellation among raw columns does not blur a gap."""
        W = np.asarray(x, np.longdouble).reshape(-1, self.outputs)
        losses = loss_terms(self.loss, self.y, self.A @ W + self.offsets)[0]
        return float(self.weights @ losses + (self.ridge * W**2 / 2 + self.lasso * np.abs(W)).sum())

    def blur(self, x):
        """What rounding the predictions can do to the value: next to nothing, but for the hinge's kink."""
        terms = self.weights @ np.abs(self.A) @ np.abs(x) if self.loss == "hinge" else 0
        return 4 * np.finfo(np.float64).eps * terms

    def gradient(self, x, rows=None):
        """Of the smooth part; given `rows`, its unbiased estimate from them."""
        rows = np.arange(self.rows) if rows is None else rows
        W = np.reshape(x, (-1, self.outputs))
        slopes = loss_terms(self.loss, self.y[rows], self.A[rows] @ W + self.offsets[rows])[1]
        shares = self.weights[rows, None] * self.rows / len(rows)
        return (self.A[rows].T @ (shares * slopes) + self.ridge * W).ravel()

    def hessian(self, x):
        predictions = self.A @ np.reshape(x, (-1, self.outputs)) + self.offsets
        curvatures = loss_terms(self.loss, self.y, predictions)[2]
        return self._gram(self.A, curvatures) + np.diag(self.ridge.repeat(self.outputs))

    def _gram(self, A, curvatures):
        if self.outputs == 1:
            return A.T @ (self.weights[:, None] * curvatures * A)
        blocks = curvatures[:, :, None] * (np.eye(self.outputs) - curvatures[:, None, :])
        pairs = [[A.T @ (d[:, None] * A) for d in row] for row in self.weights * blocks.transpose(1, 2, 0)]
        return np.transpose(pairs, (2, 0, 3, 1)).reshape(A.shape[1] * self.outputs, -1)

    def optimum(self):
        """The least value: by Newton's method on well-scaled columns, with ever less rounded kinks."""
        basis = self._well_scaled_basis()
        Z, T = (self.A.astype(np.longdouble) @ basis).astype(np.float64), basis.astype(np.float64)
        U = np.zeros((T.shape[1], self.outputs))
        has_kinks = self.loss == "hinge" or self.lasso.any()
        best = mu = self.value(T @ U)
        while best > 1e-30:
            rounding = mu / (self.rows + self.size)
            U = self._newton(Z, T, U, rounding, 1e-3 * rounding * has_kinks)
            best = min(best, self.value(basis @ U))
            if not has_kinks or mu < 1e-12 * best:
                break
            mu /= 10
        return best

    def _well_scaled_basis(self):
        A = self.A.astype(np.longdouble)
        basis = np.eye(A.shape[1], dtype=np.longdouble)
        if self.intercept:
            basis[-1, :-1] = -np.median(A[:, :-1], axis=0)
        sizes = np.sqrt(self.weights @ (A @ basis) ** 2 + self.ridge[:, 0])
        basis = basis[:, sizes > 0] / sizes[sizes > 0]
        if self.lasso.any():  # Its kinks are best left on the axes.
            return basis
        stacked = np.vstack([np.sqrt(self.weights)[:, None] * (A @ basis), np.sqrt(self.ridge) * basis])
        _, singular, axes = np.linalg.svd(stacked.astype(np.float64), full_matrices=False)
        is_kept = singular > 1e-14 * singular.max(initial=0)
        return basis @ (axes[is_kept].T / singular[is_kept])

    def _barrier(self, Z, T, U, mu):
        """The value, and the derivatives with respect to the predictions and to the parameters."""
        z, W = Z @ U + self.offsets, T @ U
        if self.loss == "hinge":
            slack, signs = 1 - self.y[:, None] * z, self.y[:, None]
            size, slope, curvature = _rounded_abs(slack, mu * self.rows)
            losses, slope, curvature = (slack + size)[:, 0] / 2, -signs * (1 + slope) / 2, curvature / 2
        else:
            losses, slope, curvature = loss_terms(self.loss, self.y, z)
        size, sign, bend = _rounded_abs(self.lasso * W, mu)
        value = self.weights @ losses + (self.ridge * W**2 / 2 + size).sum()
        return value, slope, curvature, self.ridge * W + self.lasso * sign, self.ridge + self.lasso**2 * bend

    def _newton(self, Z, T, U, mu, accuracy):
        for iteration in range(300):
            value, slope, curvature, pull, stiffness = self._barrier(Z, T, U, mu)
            gradient = (Z.T @ (self.weights[:, None] * slope) + T.T @ pull).ravel()
            hessian = self._gram(Z, curvature)
            for k in range(self.outputs):
                hessian[k :: self.outputs, k :: self.outputs] += T.T @ (stiffness[:, k, None] * T)
            # Huber's and the squared hinge's Hessians can miss the gradient's direction.
            damping = value * 1e-12 ** (1 + iteration / 10)
            hessian += np.diag(1e-14 * hessian.diagonal() + damping + 1e-200)
            step = np.linalg.solve(hessian, -gradient).reshape(U.shape)
            decrement = -gradient @ step.ravel()
            with np.errstate(over="ignore", invalid="ignore"):
                while decrement > max(accuracy, 1e-15 * abs(value), 1e-300):
                    if self._barrier(Z, T, U + step, mu)[0] < value - 0.1 * decrement:
                        break
                    step, decrement = step / 2, decrement / 2
                else:
                    return U
            U = U + step
        return U


def draw_targets(rng, loss, signal):
    """Noisy targets for predictions of about unit size. Softmax gets three classes, each at least once."""
    noise = rng.normal(size=len(signal))
    if loss in ("squared", "huber"):
        return signal + noise
    if loss == "softmax":
        y = np.digitize(signal + 2 * noise, [-1, 1])
        y[:3] = range(3)
        return y
    if loss == "logistic":
        return 1.0 * (signal + 2 * noise > 0)
    if loss in ("hinge", "squared_hinge"):
        return np.where(signal + 2 * noise > 0, 1.0, -1.0)
    mean = np.exp(np.clip(signal, -3, 3))
    if POWERS.get(loss, loss) < 2:
        return rng.poisson(mean) * (1.0 if loss == "poisson" else rng.gamma(4, 0.25, len(mean)))
    return rng.gamma(2, mean / 2)


def small_problem(loss, *, rows=60, features=5, density=1.0, extras=False, seed=0, **arguments):
    """A well-scaled problem, in CSR unless its density is 1. `extras` adds weights and offsets."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, features)) * (rng.random((rows, features)) < density)
    y = draw_targets(rng, loss, X @ rng.normal(size=features) / np.sqrt(features * density) + 0.3)
    if extras:
        arguments["sample_weight"] = rng.uniform(0.3, 2, rows)
        arguments["offset"] = rng.normal(0, 0.3, (rows, 3) if loss == "softmax" else rows)
    return Reference(X if density == 1 else sparse.csr_array(X), y, loss, **arguments)


def assert_optimal(reference, result, tol=1e-8, optimum=None):
    """The promise of `converged`, and that the reference is good enough to have caught a breach of it."""
    optimum = reference.optimum() if optimum is None else optimum
    value = reference.value(result.x)
    gap = (value - optimum) / value
    blur = reference.blur(result.x) / value
    report = f"the true gap is {gap:.2e} for {result}: {result.message}"
    assert result.converged, report
    assert gap <= tol + blur, report
    assert result.gap <= tol, report
    assert gap <= result.gap + 1e-10 + blur or not result.gap_is_bound, f"not a bound: {report}"
    assert abs(result.fun - value) <= (tol + blur) * value, f"fun should be {value}: {report}"
    assert gap >= -1e-8 - blur, f"the reference fell short: {report}"


def levels(rng, rows, categories, width):
    """One-hot columns, `width` for each category, of which the later ones are rare."""
    columns = (width * rng.random((rows, categories)) ** 3).astype(int) + width * np.arange(categories)
    starts = categories * np.arange(rows + 1)
    return sparse.csr_array((np.ones(columns.size), columns.ravel(), starts), (rows, categories * width))


def word_counts(rows, words, classes, seed=0):
    """Documents whose lengths span three decades, a tenth of them wrongly labelled."""
    rng = np.random.default_rng(seed)
    y, lengths = rng.integers(classes, size=rows), np.ceil(rng.lognormal(4, 1.3, rows)).astype(int)
    documents = np.repeat(np.arange(rows), lengths)
    ranks = (words ** rng.random(len(documents))).astype(int)
    topical = (rng.random(len(documents)) < 0.3) * y[documents] * 7
    X = sparse.csr_array((np.ones(len(documents)), (documents, (ranks + topical) % words)), (rows, words))
    return X, np.where(rng.random(rows) < 0.1, rng.integers(classes, size=rows), y)
