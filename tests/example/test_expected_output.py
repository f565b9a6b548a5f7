"""Generated code is kept beside its input, so that a change to it shows in review. `make expected` writes it anew."""

import re
from pathlib import Path

import pytest

from loki_offload import DataOffload, Dimension, FieldOffload, SccFieldOpenmp
from loki_offload.cli import main
from support import read_files, transformed
from support.second_opinion import assert_still_parses

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "column_physics"
MODES = [("fields", "offload"), ("fields", "scc-field"), ("arrays", "offload"), ("arrays", "scc-openmp")]
MODES = [(EXAMPLE, *pair) for pair in MODES] + [(EXAMPLE.with_name("own_scheme"), "showers", "acc")]
GROUPS = ("state_type",)
CASES = {
    "conformance/cases/optional_group": FieldOffload(GROUPS) | DataOffload(remove_openmp=True),
    "columns/cases/fields/field_host_pointer": FieldOffload(GROUPS, transfers="directives") | DataOffload(),
    "columns/cases/fields/strided_field_in_two_groups": SccFieldOpenmp(field_group_types=GROUPS),
}
SAMPLE = re.compile(r"^<!-- from (\S+) -->\n```fortran\n(.*?)^```", re.M | re.S)
PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))) if SAMPLE.search(page.read_text())]


@pytest.fixture
def compare(request):
    """Checks the files that differ from their inputs. The suffix keeps them out of every search for sources."""

    def check(folder, inputs, outputs):
        changed = {f"{name}.txt": text for name, text in outputs.items() if text != inputs.get(name)}
        if request.config.getoption("--update-expected"):
            folder.mkdir(parents=True, exist_ok=True)
            for path in folder.iterdir():
                path.unlink()
            for name, text in changed.items():
                (folder / name).write_text(text)
        assert sorted(changed) == sorted(path.name for path in folder.iterdir())
        for name, text in changed.items():
            assert text == (folder / name).read_text(), "if the change is meant, run `make expected`"

    return check


@pytest.mark.parametrize(("example", "config", "mode"), MODES, ids=lambda value: getattr(value, "name", None))
def test_the_example(example, config, mode, tmp_path, compare):
    options = ["-c", f"{example / config}.yaml", "-m", mode, "-s", str(example / "src"), "-b", str(tmp_path)]
    assert main(["convert", "--no-cache", *options]) == 0
    assert_still_parses((example / "src").rglob("*"), tmp_path.iterdir())
    outputs = {f"{name.partition('.')[0]}.F90": text for name, text in read_files(tmp_path).items()}
    compare(example / "expected" / f"{config}-{mode}", read_files(example / "src"), outputs)


@pytest.mark.parametrize("case", CASES)
def test_a_case(case, compare):
    files = read_files(ROOT / "tests" / case)
    dimensions = {"horizontal": Dimension(indices=("jl",), sizes=("klon", "nproma"))}
    compare(ROOT / "tests" / case / "expected", files, transformed(CASES[case], files, dimensions=dimensions).files)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_samples_in_the_manual_are_generated_code(page):
    """A sample follows a comment with its path in the example. It may leave out lines; `...` is any text."""
    for name, sample in SAMPLE.findall(page.read_text()):
        rest = re.sub(r"&\n\s*(!\$\w+ )?& ", "", (EXAMPLE / name).read_text())
        for line in sample.splitlines():
            found = re.search(rf"^ *{'.*'.join(map(re.escape, line.strip().split('...')))}$", rest, re.M)
            assert found, f"{name} has no line `{line.strip()}` here"
            rest = rest[found.end() :]
