"""The compiled core. It trusts its arguments, so only the package should call it."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, overload

import numpy as np
from numpy.typing import NDArray

type _Floats = NDArray[np.float64]
type _Indices = NDArray[np.intp]
type _Stored = NDArray[Any]  # C-ordered, with items of 4 or 8 bytes.

compiler: str
eigen_version: tuple[int, int, int]
has_openmp: bool
largest_factor: int

def processors() -> int: ...
def release_threads() -> None: ...
def thread_limit() -> int: ...
def set_thread_limit(count: int, /) -> None: ...

# Data.

class Design:
    rows: int
    row_length: float
    is_sparse: bool
    @overload
    def __init__(self, values: _Stored, intercept: bool, /) -> None: ...
    @overload
    def __init__(
        self, values: _Stored, columns: Any, starts: Any, features: int, intercept: bool, /
    ) -> None: ...
    def select(self, rows: _Indices, /) -> Design: ...
    def eliminable_features(self) -> int: ...
    def multiply(self, x: _Floats, outputs: int, /) -> _Floats: ...
    def multiply_transposed(self, values: _Floats, outputs: int, /) -> _Floats: ...

class StridedMatrix:
    @overload
    def __init__(self, columns: tuple[_Stored, ...], /) -> None: ...
    @overload
    def __init__(self, values: _Stored, /) -> None: ...
    def copy_to(self, destination: _Stored, /) -> tuple[float, float]: ...
    def multiply(self, x: _Floats, outputs: int, /) -> _Floats: ...

class ColumnMoments:
    total: float
    mean: _Floats
    spread: _Floats

def magnitude_range(values: _Stored, /) -> tuple[float, float]: ...
def extremes(values: _Floats, /) -> tuple[float, float, bool]: ...
def is_canonical(columns: _Stored, starts: _Stored, features: int, /) -> bool: ...
def renumber_columns(
    columns: _Stored, features: int, also: _Stored, most: int, places: _Stored, /
) -> _Stored: ...
def transposed(
    values: _Stored, columns: _Stored, starts: _Stored, width: int, /
) -> tuple[_Stored, _Stored, _Stored]: ...
def compress_rows(dense: _Stored, values: _Stored, columns: _Stored, starts: _Stored, /) -> int: ...
def class_probabilities(scores: _Floats, /) -> _Floats: ...
def best_classes(scores: _Floats, /) -> _Indices: ...
def centring_shift(moments: ColumnMoments, /) -> _Floats: ...
def factor_sums(
    objective: LinearObjective, shift: _Floats, sums: _Floats, /
) -> tuple[Preconditioner, int | None]: ...
def bordered_gram(
    design: Design, weights: _Floats, shift: _Floats, /
) -> tuple[int, _Floats, _Floats, _Floats]: ...
def scatter(design: Design, weights: _Floats, origin: _Floats, targets: _Floats, /) -> _Floats: ...
def residual_sums(
    design: Design, weights: _Floats, parameters: _Floats, targets: _Floats, /
) -> tuple[_Floats, _Floats]: ...
def gram_product(design: Design, weights: _Floats, directions: _Floats, /) -> _Floats: ...
def column_moments(design: Design, weights: _Floats, /) -> ColumnMoments: ...
def row_gram(design: Design, shift: _Floats, weights: _Floats, /) -> _Floats: ...
def typical_entries(design: Design, shift: _Floats, /) -> _Floats: ...

# Losses.

class Loss:
    def evaluate(self, target: _Floats, prediction: _Floats, /) -> tuple[_Floats, _Floats, _Floats]: ...

def squared_loss() -> Loss: ...
def huber_loss(delta: float, /) -> Loss: ...
def logistic_loss() -> Loss: ...
def softmax_loss(classes: int, /) -> Loss: ...
def tweedie_loss(power: float, /) -> Loss: ...
def hinge_loss() -> Loss: ...
def squared_hinge_loss() -> Loss: ...
def sigmoid_squared_loss() -> Loss: ...

class RunningMoments:
    mean: _Floats
    variance: _Floats
    is_centred: _Stored
    def __init__(self, mean: _Floats, variance: _Floats, is_centred: _Stored) -> None: ...
    def absorb(self, chunk: LinearForm, share: float, /) -> None: ...
    def squares(self) -> _Floats: ...
    def metric(self, objective: LinearForm, curvature: float, /) -> tuple[RowMetric, float]: ...

def make_room(
    streams: Sequence[tuple[StochasticState, RunningMoments]], old: _Stored, new: _Stored, intercept: bool, /
) -> None: ...
def against_rest_loss(binary: Loss, other_target: float, first: int, end: int, /) -> Loss: ...
def dead_zone_loss(is_residual: bool, edge: float, knee: float, reach: float, /) -> Loss: ...
def python_loss(derivatives: Callable[[_Floats, _Floats], tuple[_Floats, ...]], /) -> Loss: ...
def capsule_loss(capsule: Any, /) -> Loss: ...

# Preconditioners.

class Approximation:
    NONE: ClassVar[Approximation]
    DIAGONAL: ClassVar[Approximation]
    SAMPLED_FACTOR: ClassVar[Approximation]
    EXACT_FACTOR: ClassVar[Approximation]
    HEAVY_ROWS: ClassVar[Approximation]
    KERNEL_FACTOR: ClassVar[Approximation]
    name: str
    value: int

class Preconditioner:
    def apply(self, gradient: _Floats, /) -> _Floats: ...

class GivenInverse(Preconditioner):
    def __init__(self, inverse: _Floats, /) -> None: ...

class RowMetric(Preconditioner):
    scale: _Floats
    shift: _Floats
    def __init__(self, scale: _Floats, shift: _Floats, /) -> None: ...
    @staticmethod
    def standardising(objective: LinearForm, curvature: float, /) -> RowMetric: ...
    def largest_decay(self, objective: LinearForm, /) -> float: ...

class Preconditioning:
    def __init__(self, kind: Approximation, fixed: Preconditioner, /) -> None: ...

# Objectives.

class Point:
    x: _Floats
    value: float
    gradient: _Floats
    predictions: _Floats

class Curvature:
    def matrix(self) -> _Floats: ...
    def multiply(self, v: _Floats, /) -> _Floats: ...
    def approximate(self, kind: Approximation, damping: float, /) -> Preconditioner: ...

class Objective:
    size: int
    samples: int
    passes: float
    def evaluate(self, x: _Floats, /) -> Point: ...
    def batch_gradient(self, x: _Floats, rows: _Indices, /) -> _Floats: ...
    def curvature(self, point: Point, fraction: float, /) -> Curvature: ...

class FunctionObjective(Objective):
    def __init__(
        self,
        evaluate: Callable[..., Any],
        hessian: Callable[..., Any],
        x0: _Floats,
        samples: int,
        seed: int,
        /,
    ) -> None: ...

class LinearForm(Objective):
    def set_penalty(self, l2: _Floats, l1: _Floats, /) -> None: ...
    def mean_curvature(self, x: _Floats, /) -> float: ...
    def moments(self) -> ColumnMoments: ...

class LinearObjective(LinearForm):
    def __init__(
        self,
        design: Design,
        loss: Loss,
        target: _Floats,
        weight: _Floats | None,
        offset: _Floats | None,
        seed: int,
    ) -> None: ...
    def value(self, x: _Floats, /) -> float: ...
    def curvature_at_constant(self, intercepts: _Floats, /) -> float: ...
    def set_moments(self, moments: ColumnMoments, /) -> None: ...
    def predictions(self, x: _Floats, /) -> _Floats: ...

def is_convex_so_far(objective: Objective, /) -> bool: ...

# Data in pieces.

class Topic:
    name: str
    value: int

class HessianForm:
    name: str
    value: int

class CentredSums:
    def __init__(self, design: Design, weights: _Floats, /) -> None: ...
    def __add__(self, other: CentredSums, /) -> CentredSums: ...

class Reply: ...

class Question:
    def put_to(self, piece: LinearObjective, /) -> Reply: ...
    def add(self, total: Reply, other: Reply, intercept: bool, /) -> None: ...

class PiecewiseObjective(LinearForm):
    def __init__(
        self, ask: Callable[[Question], Reply], columns: CentredSums, intercept: bool, loss: Loss, /
    ) -> None: ...
    def eliminate(self, begin: int, end: int, /) -> None: ...
    def expect(self, kind: Approximation, always: bool, fraction: float, /) -> None: ...

def exclusive_starts(design: Design, /) -> NDArray[np.intp]: ...
def fingerprint(tables: Sequence[Design], /) -> int: ...

# Batch solvers.

class BatchSolver:
    x: _Floats
    value: float
    gradient: _Floats
    gradient_norm: float
    updates: int
    estimate: float
    gap: float
    unconfirmed_gap: float
    gap_rests_on_penalty: bool
    stalled: bool
    masked: bool
    def advance(self, relative: float, absolute: float, /) -> None: ...

class Newton(BatchSolver):
    def __init__(self, objective: Objective, x0: _Floats, /) -> None: ...

class NewtonCG(BatchSolver):
    def __init__(
        self,
        objective: Objective,
        x0: _Floats,
        preconditioning: Preconditioning,
        fraction: float,
        max_products: int,
        /,
    ) -> None: ...

class LBFGS(BatchSolver):
    def __init__(
        self,
        objective: Objective,
        x0: _Floats,
        preconditioning: Preconditioning,
        memory: int,
        line_accuracy: float,
        /,
    ) -> None: ...

class RegularisedNewton(BatchSolver):
    def __init__(
        self,
        objective: Objective,
        x0: _Floats,
        preconditioning: Preconditioning,
        is_cubic: bool,
        fraction: float,
        max_products: int,
        /,
    ) -> None: ...
    def leave_saddle(self) -> bool: ...

class ProxNewton(BatchSolver):
    def __init__(
        self, objective: LinearObjective | PiecewiseObjective, x0: _Floats, is_positive: bool, /
    ) -> None: ...

class IterativeRefinement(BatchSolver):
    def __init__(self, objective: LinearObjective, x0: _Floats, factor: Preconditioner | None, /) -> None: ...

def restart_from(solver: BatchSolver, x: _Floats, /) -> None: ...

class GradientDescent:
    x: _Floats
    updates: int
    diverged: bool
    def __init__(
        self,
        objective: Objective,
        x0: _Floats,
        preconditioner: Preconditioner,
        nesterov: bool,
        line_accuracy: float,
        /,
    ) -> None: ...
    def advance(self, steps: _Floats, /) -> None: ...

class Cholesky:
    def __init__(self, lower: _Floats, sizes: _Floats, /) -> None: ...
    def least_eigenvalue(self) -> float: ...
    def lower(self) -> _Floats: ...
    def solve(self, right_sides: _Floats, /) -> _Floats: ...

def gram_lasso(
    products: _Floats,
    sizes: _Floats,
    cross: _Floats,
    squares: _Floats,
    x0: _Floats,
    strengths: _Floats,
    l2: _Floats,
    l1: _Floats,
    tolerance: float,
    is_positive: bool,
    /,
) -> tuple[_Floats, _Floats, _Floats, NDArray[np.int32]]: ...

class Decrement:
    gap: float
    step: _Floats

def newton_decrement(
    curvature: Curvature,
    preconditioner: Preconditioner,
    gradient: _Floats,
    target: float,
    hopeless: float,
    weakest: float,
    max_products: int,
    /,
) -> Decrement: ...

# Stochastic solvers.

class Sampler:
    def __init__(self, rows: int, with_replacement: bool, seed: int, /) -> None: ...
    def draw(self, count: int, /) -> _Indices: ...

class StochasticState:
    x: _Floats
    iterate: _Floats
    velocity: _Floats
    weighted_sum: _Floats
    total_weight: float
    updates: int
    def __init__(
        self,
        iterate: _Floats,
        velocity: _Floats = ...,
        weighted_sum: _Floats = ...,
        total_weight: float = 0,
        updates: int = 0,
    ) -> None: ...

class StochasticOptions:
    def __init__(self, average_power: float | None, guarded: bool, /) -> None: ...

class StochasticSolver:
    x: _Floats
    updates: int
    diverged: bool
    def advance(self, steps: _Floats, batch_sizes: _Indices, /) -> None: ...
    def finish(self) -> None: ...

class StochasticGradient(StochasticSolver):
    def __init__(
        self,
        objective: Objective,
        state: StochasticState,
        sampler: Sampler,
        options: StochasticOptions,
        preconditioner: Preconditioner,
        momentum: float,
        nesterov: bool,
        /,
    ) -> None: ...
    def drop_anchor(self) -> float: ...

class UnevenDecay(StochasticSolver):
    def __init__(
        self,
        objective: LinearObjective,
        state: StochasticState,
        sampler: Sampler,
        options: StochasticOptions,
        metric: RowMetric,
        /,
    ) -> None: ...

class RowGradient(StochasticSolver):
    is_lazy: bool
    def __init__(
        self,
        objective: LinearObjective,
        state: StochasticState,
        sampler: Sampler,
        options: StochasticOptions,
        metric: RowMetric,
        period: int,
        coherence: float,
        /,
    ) -> None: ...

class DiagonalScaling:
    def __init__(
        self,
        mean_decay: float,
        square_decay: float,
        corrects_bias: bool,
        epsilon: float,
        unit: _Floats,
        shift: _Floats,
        /,
    ) -> None: ...

def scaled_gradient(
    objective: Objective,
    state: StochasticState,
    sampler: Sampler,
    scaling: DiagonalScaling,
    is_sparse: bool,
    /,
) -> StochasticGradient: ...

class VarianceReduced:
    x: _Floats
    updates: int
    diverged: bool
    epoch_length: int
    smoothness: float
    def __init__(
        self, objective: LinearObjective, x0: _Floats, metric: RowMetric, renews_on_visit: bool, seed: int, /
    ) -> None: ...
    def advance(self, count: int, step: float, /) -> None: ...

class SDCA:
    x: _Floats
    updates: int
    value: float
    gap: float
    is_surveyed: bool
    def __init__(self, objective: LinearObjective, x0: _Floats, seed: int, /) -> None: ...
    def advance(self, count: int, relative: float, absolute: float, /) -> None: ...
    def survey(self) -> None: ...

# Nonlinear least squares.

class Fit:
    residuals: _Floats
    value: float

class Residuals:
    def __init__(
        self,
        residuals: Callable[[_Floats], _Floats],
        jacobian: Callable[[_Floats], _Floats] | None,
        lower: _Floats,
        upper: _Floats,
        /,
    ) -> None: ...
    def fit(self, x: _Floats, /) -> Fit: ...
    def gradient(self, fit: Fit, /) -> _Floats: ...
    def gauss_newton_matrix(self, fit: Fit, /) -> _Floats: ...
    def spread(self, fit: Fit, /) -> tuple[_Floats, list[int]]: ...

class LevenbergMarquardt:
    x: _Floats
    value: float
    gradient_norm: float
    gap: float
    updates: int
    finished: bool
    idle: list[int]
    dependent: list[int]
    suspect: list[int]
    def __init__(
        self, residuals: Residuals, start: Fit, first_radius: float, tolerance: float, every_digit: bool, /
    ) -> None: ...
    def advance(self) -> None: ...
