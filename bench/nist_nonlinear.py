"""NIST's 27 nonlinear Statistical Reference Datasets, for the benchmark and the tests."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy import arctan, cos, exp, pi, sin


def _chwirut(b, x):
    return exp(-b[0] * x) / (b[1] + b[2] * x)


def _cubic_ratio(b, x):
    return (b[0] + x * (b[1] + x * (b[2] + x * b[3]))) / (1 + x * (b[4] + x * (b[5] + x * b[6])))


def _enso(b, x):
    year, first, second = 2 * pi * x / 12, 2 * pi * x / b[3], 2 * pi * x / b[6]
    cycles = b[4] * cos(first) + b[5] * sin(first) + b[7] * cos(second) + b[8] * sin(second)
    return b[0] + b[1] * cos(year) + b[2] * sin(year) + cycles


def _gauss(b, x):
    peaks = b[2] * exp(-(((x - b[3]) / b[4]) ** 2)) + b[5] * exp(-(((x - b[6]) / b[7]) ** 2))
    return b[0] * exp(-b[1] * x) + peaks


def _lanczos(b, x):
    return b[0] * exp(-b[1] * x) + b[2] * exp(-b[3] * x) + b[4] * exp(-b[5] * x)


def _saturation(b, x):
    return b[0] * (1 - exp(-b[1] * x))


MODELS = {
    "Bennett5": lambda b, x: b[0] * (b[1] + x) ** (-1 / b[2]),
    "BoxBOD": _saturation,
    "Chwirut1": _chwirut,
    "Chwirut2": _chwirut,
    "DanWood": lambda b, x: b[0] * x ** b[1],
    "ENSO": _enso,
    "Eckerle4": lambda b, x: b[0] / b[1] * exp(-0.5 * ((x - b[2]) / b[1]) ** 2),
    "Gauss1": _gauss,
    "Gauss2": _gauss,
    "Gauss3": _gauss,
    "Hahn1": _cubic_ratio,
    "Kirby2": lambda b, x: (b[0] + x * (b[1] + x * b[2])) / (1 + x * (b[3] + x * b[4])),
    "Lanczos1": _lanczos,
    "Lanczos2": _lanczos,
    "Lanczos3": _lanczos,
    "MGH09": lambda b, x: b[0] * x * (x + b[1]) / (x * (x + b[2]) + b[3]),
    "MGH10": lambda b, x: b[0] * exp(b[1] / (x + b[2])),
    "MGH17": lambda b, x: b[0] + b[1] * exp(-x * b[3]) + b[2] * exp(-x * b[4]),
    "Misra1a": _saturation,
    "Misra1b": lambda b, x: b[0] * (1 - (1 + b[1] * x / 2) ** -2),
    "Misra1c": lambda b, x: b[0] * (1 - (1 + 2 * b[1] * x) ** -0.5),
    "Misra1d": lambda b, x: b[0] * b[1] * x / (1 + b[1] * x),
    "Nelson": lambda b, x: b[0] - b[1] * x[0] * exp(-b[2] * x[1]),
    "Rat42": lambda b, x: b[0] / (1 + exp(b[1] - b[2] * x)),
    "Rat43": lambda b, x: b[0] / (1 + exp(b[1] - b[2] * x)) ** (1 / b[3]),
    "Roszman1": lambda b, x: b[0] - b[1] * x - arctan(b[2] / (x - b[3])) / pi,
    "Thurber": _cubic_ratio,
}


@dataclass(frozen=True)
class Reference:
    residuals: Callable[[np.ndarray], np.ndarray]
    starts: np.ndarray
    parameters: np.ndarray
    deviations: np.ndarray


def load(data_folder: Path, name: str) -> Reference:
    lines = (data_folder / "nist-nonlinear" / f"{name}.dat").read_text().splitlines()
    table = np.loadtxt([line.split("=")[1] for line in lines[40:60] if "=" in line]).T
    columns = np.loadtxt(lines[60:]).T.copy()
    model, x, y = MODELS[name], columns[1:].squeeze(), np.log(columns[0]) if name == "Nelson" else columns[0]
    return Reference(lambda b: model(b, x) - y, table[:2], table[2], table[3])


def digits(estimate: np.ndarray, certified: np.ndarray) -> float:
    """The correct digits of the worst entry, up to the 11 that NIST certifies."""
    return float(-np.log10(max(np.max(np.abs(estimate / certified - 1)), 1e-11)))
