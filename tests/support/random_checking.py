"""Transforms random cases one by one, and runs them together to save on compiling."""

from itertools import zip_longest

from loki_offload.diagnostics import Refusal
from support.compiling import run_fortran
from support.emulating import run_emulated
from support.random_programs import main_program, random_case
from support.transforming import transformed


def check_cases(pipeline, seeds, regular=False, **options):
    """Fail at the first case whose results change. Returns the new text of each driver that was not refused."""
    before, after = {}, {}
    for seed in seeds:
        files = random_case(seed, regular)
        try:
            after[seed] = transformed(pipeline, files, [f"driver_{seed}"], **options).files
        except Refusal:
            continue
        before |= files
    main = main_program(after)
    expected = run_fortran(before | main).stdout
    program = {name: text for files in after.values() for name, text in files.items()} | main
    for how, run in run_emulated(program, [f"driver_{seed}" for seed in after]).items():
        seed = next(iter(after))
        for wanted, got in zip_longest(expected.splitlines(), run.stdout.splitlines()):
            seed = int(wanted.split()[1]) if wanted and wanted.startswith("case") else seed
            assert got == wanted, f"seed {seed} differs ({how}):\n{run.stderr}\n{after[seed][f'case_{seed}.F90']}"
    return [files[f"case_{seed}.F90"] for seed, files in after.items()]
