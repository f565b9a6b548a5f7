"""Every mode of the bundled examples gives the results of the original."""

from pathlib import Path

import pytest
import yaml

from loki_offload.cli import main
from support import require

EXAMPLE = Path(__file__).parents[2] / "examples" / "column_physics"
MODES = [
    (name, mode)
    for name in ("fields.yaml", "arrays.yaml")
    for mode in yaml.safe_load((EXAMPLE / name).read_text())["pipelines"]
]


@pytest.mark.parametrize(("config", "mode"), MODES)
def test_mode_is_verified(config, mode, capsys):
    require("gfortran")
    status = main(["verify", "--mode", mode, "--config", str(EXAMPLE / config), "--source", str(EXAMPLE / "src")])
    assert (status, capsys.readouterr().err) == (0, "")


@pytest.mark.parametrize(("mode", "status"), [("acc", 0), ("omp", 0), ("first-try", 1)])
def test_the_scheme_needs_its_promise(mode, status, capsys):
    require("gfortran")
    folder = EXAMPLE.with_name("own_scheme")
    assert main(["verify", "-m", mode, "-c", str(folder / "showers.yaml"), "-s", str(folder / "src")]) == status
    assert capsys.readouterr().err.count("error_status") == 2 * status


def test_the_heavy_kernel_is_verified(capsys):
    require("gfortran")
    folder = EXAMPLE.with_name("heavy_column")
    status = main(["verify", "-m", "scc", "-c", str(folder / "heavy.yaml"), "-s", str(folder / "src")])
    assert (status, capsys.readouterr().err) == (0, "")
