"""Train a small neural network on scikit-learn's digits as a FiniteSum, by three methods at equal work."""

import numpy as np
from scipy.special import log_softmax
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import sgfast as sg

HIDDEN, CLASSES, L2, EPOCHS = 32, 10, 1e-4, 100

images, labels = load_digits(return_X_y=True)
X, X_test, y, y_test = train_test_split(images / 16, labels, test_size=0.25, random_state=0)
SHAPES = (X.shape[1], HIDDEN), (HIDDEN,), (HIDDEN, CLASSES), (CLASSES,)
ENDS = np.cumsum([np.prod(shape) for shape in SHAPES])


def layers(x):
    return [part.reshape(shape) for part, shape in zip(np.split(x, ENDS[:-1]), SHAPES, strict=True)]


def forward(x, inputs):
    """The hidden units, and the classes' log probabilities."""
    W1, b1, W2, b2 = layers(x)
    hidden = np.tanh(inputs @ W1 + b1)
    return hidden, log_softmax(hidden @ W2 + b2, axis=1)


def risk(x, rows):
    """The mean cross-entropy of these rows, plus the penalty, and its gradient."""
    inputs, truth = X[rows], np.eye(CLASSES)[y[rows]]
    hidden, log_p = forward(x, inputs)
    error = (np.exp(log_p) - truth) / len(rows)
    hidden_error = error @ layers(x)[2].T * (1 - hidden**2)
    parts = inputs.T @ hidden_error, hidden_error.sum(axis=0), hidden.T @ error, error.sum(axis=0)
    value = -(truth * log_p).sum() / len(rows) + L2 / 2 * x @ x
    return value, np.concatenate([part.ravel() for part in parts]) + L2 * x


problem = sg.FiniteSum(risk, len(X))
x0 = 0.1 * np.random.default_rng(0).standard_normal(ENDS[-1])
print(f"error of the gradient: {sg.check_gradient(problem, x0):.0e}")

methods = {
    "SGD": sg.SGD(step=0.3, batch_size=32),
    "Adam": sg.Adam(step=0.01, batch_size=32),
    "TrustRegion, 5% of the rows": sg.TrustRegion(hessian_fraction=0.05),
}
print(f"{'method':<28} {'objective':>9} {'test accuracy':>14} {'updates':>8} {'seconds':>8}")
for name, method in methods.items():
    result = sg.minimize(problem, method, x0=x0, max_epochs=EPOCHS)
    accuracy = np.mean(forward(result.x, X_test)[1].argmax(axis=1) == y_test)
    print(f"{name:<28} {result.fun:>9.4f} {accuracy:>14.1%} {result.n_iter:>8} {result.elapsed:>8.2f}")
