"""What this installation is made of."""

import platform
lazy from importlib.metadata import version

from ._native import core, isa, supported
from ._threads import default_threads
lazy from . import __version__


def show_config() -> None:
    """Print the instruction set, the default number of threads and the versions in use."""
    facts = {
        "sgfast": __version__,
        "instruction set": f"{isa} (this processor supports {', '.join(supported)})",
        "threads": default_threads() if core.has_openmp else "1 (built without OpenMP)",
        "compiler": core.compiler,
        "Eigen": ".".join(map(str, core.eigen_version)),
        "Python": platform.python_version(),
        "NumPy": version("numpy"),
        "SciPy": version("scipy"),
    }
    for name, fact in facts.items():
        print(f"{name:>15}: {fact}")
