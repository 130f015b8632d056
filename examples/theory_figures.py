"""Draw the figures of docs/theory.md: python examples/theory_figures.py [FOLDER]"""

import sys
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import sgfast as sg
from sgfast import theory
from sgfast.schedules import Diminishing

SGD = partial(sg.SGD, sampling="replacement")
DOTS = {"marker": ".", "markersize": 3.5, "linestyle": "none", "color": "black"}


def ridge():
    """A problem, its constants, and its gap at the start."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((500, 20)) * np.linspace(0.6, 1.2, 20)
    y = X.sum(axis=1) + rng.standard_normal(500)
    problem = sg.LinearModel(X, y, loss="squared", l2=0.01, intercept=False)
    constants = theory.constants(problem)
    return problem, constants, problem.value(np.zeros(20)) - constants.optimal_value


def classifier(loss, l2):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((2000, 20)) * np.geomspace(0.2, 1, 20)
    y = X.sum(axis=1) + rng.logistic(size=2000) > 0
    return sg.LinearModel(X, y, loss=loss, l2=l2, intercept=False)


def counts(last):
    return np.unique(np.geomspace(1, last, 50).round())


def noise_floor(ax):
    problem, constants, initial_gap = ridge()
    for divisor in (1, 4, 16):
        method = SGD(theory.largest_safe_step(constants) / divisor)
        runs = sg.repeat(problem, method, seeds=100, record=counts(60_000))
        bound = theory.fixed_step_gap(constants, method, runs.updates, initial_gap=initial_gap)
        runs.plot(ax, bound=bound, label=f"step {method.step:.2g}")
        ax.plot(runs.updates, theory.exact_ridge_gap(problem, method, runs.updates), **DOTS)
    ax.set(xscale="log", title="Fixed steps: runs, exact gap (dots) and Lemma 3 (dashes)")


def diminishing_step(ax):
    problem, constants, initial_gap = ridge()
    best = theory.best_diminishing(constants)
    bound = partial(theory.diminishing_step_gap, constants, best, initial_gap=initial_gap)
    for divisor, slope in ((1, -1), (16, -0.25)):
        # Both schedules take the same first step.
        method = SGD(Diminishing(best.beta / divisor, (best.gamma + 1) / divisor - 1))
        runs = sg.repeat(problem, method, seeds=40, record=counts(1_000_000))
        runs.plot(ax, bound=bound if divisor == 1 else None, label=f"beta c = {2 / divisor:g}")
        tail = runs.updates[-12:]
        guide = runs.mean_gap[-1] * 0.4 * (tail / tail[-1]) ** slope
        ax.plot(tail, guide, ":", color="black")
        ax.annotate(f"slope {slope}", (tail[5], guide[5]), ha="right", va="top")
    ax.set(xscale="log", title="Steps beta / (gamma + k): runs and Lemma 4 (dashes)")


def batch_size(ax):
    problem, constants, _ = ridge()
    for batch in (1, 8, 64, 512):
        step = theory.largest_safe_step(theory.batched(constants, batch))
        runs = sg.repeat(problem, SGD(step, batch), seeds=100, record=counts(50_000 // batch))
        runs.plot(ax, against="passes", label=f"batch {batch}, step {step:.2g}")
    limit = theory.critical_batch_size(constants)
    ax.set(xscale="log", title=f"Each batch at its largest safe step; the critical size is {limit:.0f}")


def stochastic_and_batch(ax):
    problem = classifier("logistic", l2=1e-3)
    methods = {
        "gradient descent, step 1 / L": sg.GradientDescent(step=1 / theory.constants(problem).smoothness),
        "SG, diminishing step": SGD(Diminishing(200, 2000)),
        "SVRG": sg.SVRG(preconditioner=None),
        "SAGA": sg.SAGA(preconditioner=None),
    }
    for label, method in methods.items():
        record = range(200) if label.startswith("gradient") else range(0, 400_000, 1000)
        runs = sg.repeat(problem, method, seeds=10, record=record, x0=np.zeros(20), max_epochs=150)
        runs.plot(ax, against="passes", label=label)
    ax.set(xlim=(0, 150), ylim=(1e-11, 1), title="Stochastic and batch gradients on logistic regression")


def nonconvex(ax):
    problem = classifier(sg.losses.sigmoid_squared, l2=1e-3)
    constants = theory.constants(problem)
    initial_gap = problem.value(np.zeros(20)) - constants.optimal_value
    step = theory.largest_safe_step(constants) / 4
    for label, schedule, lemma in (
        ("fixed step, Lemma 6", sg.schedules.Constant(step), theory.fixed_step_gradient),
        (
            "diminishing step, Lemma 7",
            sg.schedules.Polynomial(step, 0.75, 30),
            theory.diminishing_step_gradient,
        ),
    ):
        updates = np.append(0, counts(300_000))
        runs = sg.repeat(problem, SGD(schedule), seeds=40, record=updates)
        squares = np.mean(runs.gradient_norms**2, axis=0)
        every = np.arange(updates[-1])
        steps = schedule(every + 1)
        averages = np.cumsum(steps * np.interp(every, updates, squares)) / np.cumsum(steps)
        (line,) = ax.loglog(updates[1:], averages[runs.updates[1:] - 1], label=label)
        bound = lemma(constants, schedule, updates[1:], initial_gap=initial_gap)
        ax.loglog(updates[1:], bound, "--", color=line.get_color(), linewidth=1)
    ax.set(xlabel="updates", ylabel="step-weighted mean of |gradient|²")
    ax.set_title("A nonconvex loss: runs and their bounds (dashes)")
    ax.legend()


def conditioning(ax):
    hessian = np.array([[1.0, 2.4], [2.4, 16.0]])
    X = np.sqrt(2) * np.linalg.cholesky(hessian).T
    problem = sg.LinearModel(X, [0, 0], loss="squared", intercept=False)
    grid = np.stack(np.meshgrid(np.linspace(-11, 2, 200), np.linspace(-1.5, 3.5, 200)))
    heights = np.einsum("i...,ij,j...", grid, hessian, grid) / 2
    ax.contour(*grid, heights, np.linspace(0.5, 9, 10) ** 2, colors="lightgrey", linewidths=0.8)

    start = np.array([-10.0, 2.0])
    for label, preconditioner in (
        ("plain", None),
        ("diagonal", "diagonal"),
        ("Newton", np.linalg.inv(hessian)),
    ):
        kappa = theory.constants(problem, preconditioner=preconditioner).condition_number
        method = sg.GradientDescent(preconditioner=preconditioner)
        path = [start]
        while problem.value(path[-1]) > 1e-4 * problem.value(start):
            path.append(sg.minimize(problem, method, x0=path[-1], tol=0, max_iter=1).x)
        ax.plot(
            *np.transpose(path), ".-", lw=1, label=f"{label}: kappa = {kappa:.2g}, steps = {len(path) - 1}"
        )
    ax.set(aspect="equal", title="Exact line searches, until 1e-4 of the gap is left")
    ax.legend()


def main():
    folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parents[1] / "docs" / "figures"
    folder.mkdir(parents=True, exist_ok=True)
    plt.rcParams.update({"font.size": 9, "axes.titlesize": 10})
    for draw in (noise_floor, diminishing_step, batch_size, stochastic_and_batch, nonconvex, conditioning):
        figure, ax = plt.subplots(figsize=(6.4, 3.4), layout="constrained")
        draw(ax)
        figure.savefig(folder / f"{draw.__name__}.png", dpi=100)


if __name__ == "__main__":
    main()
