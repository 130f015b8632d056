"""The manual's examples run, and its table of methods is true."""

import re
from pathlib import Path

import numpy as np
import pytest
from reference import small_problem

import sgfast as sg
from sgfast.methods import Method

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if BLOCK.search(page.read_text())
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_of_a_page_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    text, namespace = page.read_text(), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        padding = "\n" * text.count("\n", 0, block.start(1))  # So that a traceback names the page's line.
        exec(compile(padding + block[1], page, "exec"), namespace)


def bowl(x, *_):
    return 1 + (x - 1) @ (x - 1) / 2, x - 1


# Each column's problem, with its starting point.
PROBLEMS = {
    "smooth": lambda: (small_problem("logistic", l2=0.1).model(), np.ones(6)),
    "l1": lambda: (small_problem("logistic", l2=0.1, l1=0.01).model(), np.ones(6)),
    "hinge": lambda: (small_problem("hinge", l2=0.1).model(), np.ones(6)),
    "Function": lambda: (sg.Function(bowl), np.zeros(2)),
    "FiniteSum": lambda: (sg.FiniteSum(bowl, 20), np.zeros(2)),
    "Expectation": lambda: (sg.Expectation(bowl), np.zeros(2)),
    "LeastSquares": lambda: (sg.LeastSquares(lambda x: np.append(x - 1, 1)), np.zeros(2)),
}


@pytest.fixture(scope="module")
def table():
    """For each method, its cell in each column."""
    lines = re.search(
        r"^\| *`?Method`? *\|.*smooth.*\n(\|.*\n)+", (ROOT / "docs/methods.md").read_text(), re.M
    )[0]
    header, _, *rows = ([cell.strip(" `") for cell in line.split("|")[1:-1]] for line in lines.splitlines())
    return {row[0]: dict(zip(header[1:], row[1:], strict=True)) for row in rows}


def test_the_table_lists_every_method(table):
    public = {name: getattr(sg, name) for name in sg.__all__}
    methods = {name for name, kind in public.items() if isinstance(kind, type) and issubclass(kind, Method)}
    assert set(table) == methods


@pytest.mark.parametrize("column", PROBLEMS)
def test_the_table_says_which_methods_accept_a_problem(table, column):
    problem, x0 = PROBLEMS[column]()
    actual = {}
    for name in table:
        try:
            result = sg.minimize(problem, getattr(sg, name)(), x0=x0, max_iter=200)
        except ValueError as error:
            actual[name] = ""
            assert any(f"{other}(" in str(error) and table[other][column] for other in table), error
        else:
            actual[name] = "yes"
            assert not np.array_equal(result.x, x0), name
    assert actual == {name: cells[column] for name, cells in table.items()}
