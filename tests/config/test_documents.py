"""The examples in the manual work."""

import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    found = re.findall(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text(), re.MULTILINE | re.DOTALL)
    assert found
    return found


@pytest.mark.parametrize("page", ["python-api.md", "writing-a-pass.md"])
def test_python_examples(page):
    exec(compile("\n".join(blocks(page, "python")), page, "exec", dont_inherit=True), {"__name__": "example"})


def test_the_example_pass_runs_from_the_example_configuration(work):
    page = "writing-a-pass.md"
    work.write({"tools/my_passes.py": blocks(page, "python")[0]})
    strip, _ = work.load(blocks(page, "yaml")[0]).pipelines["offload"].transformations
    assert strip.names == ("log_value", "log_array")


def test_configuration_examples(work):
    for text in blocks("reference/configuration.md", "yaml"):
        assert not work.load(text, mode="offload" if "pipelines" in text else "").warnings


def test_the_published_schema_is_current(work):
    current = work.run("config", "schema").out == (DOCS / "configuration.schema.json").read_text()
    assert current, "run `make reference`"
