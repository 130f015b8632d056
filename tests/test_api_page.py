"""The API reference names everything public, with its true arguments, and links lead somewhere."""

import dataclasses
import inspect
import re
from pathlib import Path

import pytest

import sgfast as sg

DOCS = Path(__file__).parents[1] / "docs"
QUOTED = re.findall(r"`([^`\n]+)`", (DOCS / "api.md").read_text())
NAMES = {quoted.removeprefix("sg.").partition("(")[0] for quoted in QUOTED}


@pytest.mark.parametrize(
    "module", [sg, sg.losses, sg.schedules, sg.estimators, sg.theory], ids=lambda module: module.__name__
)
def test_every_public_name_is_there(module):
    assert set(module.__all__) <= NAMES


def test_every_field_of_a_result_is_there():
    fields = {field.name for kind in (sg.Result, sg.History, sg.State) for field in dataclasses.fields(kind)}
    assert {name for name in fields if not name.startswith("_")} | set(sg.Status.__members__) <= NAMES


@pytest.mark.parametrize("module", [sg, sg.losses, sg.schedules], ids=lambda module: module.__name__)
def test_the_signatures_are_true(module):
    for name in module.__all__:
        for written in (quoted for quoted in QUOTED if quoted.startswith(f"{name}(")):
            parameters = inspect.signature(getattr(module, name)).parameters.values()
            plain = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
            assert written == name + str(plain).replace("'", '"')


@pytest.mark.parametrize("page", sorted(DOCS.glob("*.md")), ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = DOCS / (file or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]
