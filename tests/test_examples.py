"""The README's main job."""

import runpy
from pathlib import Path

EXAMPLE = Path(__file__).parents[1] / "examples" / "fit.py"


def test_the_example_fits_its_data_and_says_so(capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", [str(EXAMPLE)])
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    assert "converged" in capsys.readouterr().out.lower()
