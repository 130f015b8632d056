"""Loads the one compiled core that suits this processor."""

import importlib
import os
from typing import TYPE_CHECKING

from ._cpu import supported

isa: str = os.environ.get("SGFAST_ISA") or supported[-1]
if isa not in supported:
    raise ImportError(f"SGFAST_ISA is {isa!r}, but this processor supports only {', '.join(supported)}")

if TYPE_CHECKING:  # Every core has the same interface.
    from . import _core_baseline as core
else:
    core = importlib.import_module(f"._core_{isa}", __package__)
