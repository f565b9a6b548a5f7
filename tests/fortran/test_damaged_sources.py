"""However a source is damaged, the passes end in a result or a diagnostic. DAMAGE_ROUNDS sets a longer run."""

import os
import random
import re
from pathlib import Path

import pytest

from loki_offload.diagnostics import Refusal
from loki_offload.transformations.data_offload import DataOffload
from loki_offload.transformations.field_offload import FieldOffload
from support import case_files, transformed

CASES = sorted(path.name for path in (Path(__file__).parents[1] / "conformance" / "cases").iterdir())
DEBRIS = [
    *"()&;%,:='\"!*[]\t\r\f\0é\udcff", "\n", "=>", "::", " 10 ", "\nend\n", "\ncontains\n", "\n#if A\n", "\n#else\n",
    "\n#endif\n", "\n!$loki data\n", "\n!$loki end data\n", "\n!$loki update (\n", "\n!$omp parallel &\n", "\n!$ ",
    "if (x) ", "call ", "do ", "\nelse\n", "\ngoto 10\n", "\nassociate(q => st)\n", "\n#define st pq\n", "st", "(:)",
    "\ninterface\n", "\ntype t\n", "\ninclude ''\n", "\nuse driver_mod\n", "\nblock\n", "\nselect type (st)\n",
]  # fmt: skip
PIPELINE = FieldOffload(field_group_types=("state_type", "model_type", "chem_type")) | DataOffload(remove_openmp=True)


def damaged(text, chance):
    by_line = chance.random() < 0.3
    pieces = text.splitlines(keepends=True) if by_line else re.findall(r"\w+|\s+|.", text)
    for _ in range(chance.randint(1, 3)):
        start = chance.randrange(len(pieces))
        new = chance.choice([[], [chance.choice(pieces)], [chance.choice(DEBRIS)]])
        pieces[start : start + chance.randint(0, 2)] = new
    return "".join(pieces)


@pytest.mark.parametrize("seed", range(4))
def test_a_result_or_a_located_diagnostic(seed):
    outcomes = set()
    for turn in range(int(os.environ.get("DAMAGE_ROUNDS", "50"))):
        chance = random.Random(f"{seed} {turn}")
        files = case_files(chance.choice(CASES))
        name = chance.choice(["driver.F90", *(name for name in files if name != "main.F90")])
        files[name] = damaged(files[name], chance)
        try:
            transformed(PIPELINE, files, strict=False)
            outcomes.add("result")
        except Refusal as refusal:
            errors = [each for each in refusal.diagnostics if each.severity == "error"]
            assert errors
            assert all(each.help and (each.location or each.code == "missing-routine") for each in errors)
            outcomes.add("diagnostic")
        except Exception as error:
            error.add_note(f"turn {turn}:\n{files[name]!a}")
            raise
    assert outcomes == {"result", "diagnostic"}
