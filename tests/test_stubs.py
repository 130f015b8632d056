"""The stub of the compiled core names exactly what the core holds."""

import ast
from pathlib import Path

import sgfast as sg
from sgfast._native import core

STUB = ast.parse(Path(sg.__file__).with_name("_core_baseline.pyi").read_text())


def public(names):
    return {name for name in names if not name.startswith("_")}


def declared(scope):
    definitions = [node.name for node in scope.body if isinstance(node, ast.ClassDef | ast.FunctionDef)]
    return public(definitions + [node.target.id for node in scope.body if isinstance(node, ast.AnnAssign)])


def test_the_stub_names_everything_in_the_module():
    assert declared(STUB) == public(vars(core))


def test_each_class_has_its_bases_and_members():
    for node in STUB.body:
        if isinstance(node, ast.ClassDef):
            kind = getattr(core, node.name)
            bases = {base.__name__ for base in kind.__bases__} - {"pybind11_object"}
            assert {base.id for base in node.bases} == bases, node.name
            assert declared(node) == public(vars(kind)), node.name
