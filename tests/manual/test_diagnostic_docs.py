"""The diagnostic codes in the source and those in the reference are the same."""

import ast
import functools
import re
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = "src/loki_offload/reference/catalogue/diagnostics"
CODE = re.compile(r"[a-z0-9]+(-[a-z0-9]+)*")


@functools.cache
def nodes():
    paths = {path.resolve() for top in ("src", "transformations", "pipelines") for path in (ROOT / top).rglob("*.py")}
    return [node for path in sorted(paths) for node in ast.walk(ast.parse(path.read_text()))]


def strings_in(node):
    """The values that an expression may have, where they are written out."""
    if isinstance(node, ast.IfExp):
        return strings_in(node.body) | strings_in(node.orelse)
    text = node.value if isinstance(node, ast.Constant) else None
    return {text} if isinstance(text, str) and CODE.fullmatch(text) else set()


def raised_codes():
    """What is given to Diagnostic, or to any function that takes a `code` and a `message`."""
    position = {"Diagnostic": 0}
    for node in nodes():
        if isinstance(node, ast.FunctionDef):
            names = [each.arg for each in node.args.args if each.arg != "self"]
            if {"code", "message"} <= set(names):
                position[node.name] = names.index("code")
    found = set()
    for node in nodes():
        if isinstance(node, ast.Call):
            index = position.get(getattr(node.func, "attr", None) or getattr(node.func, "id", None))
            if index is not None and len(node.args) > index + 1:
                found |= strings_in(node.args[index])
    return found


@functools.cache
def entries():
    """Each documented code with its text. One entry may have several codes in its heading."""
    found = []
    for page in sorted((ROOT / PAGES).glob("*.md")):
        for heading, text in re.findall(r"^### (`.*)\n((?:(?!#{1,3} ).*\n)*)", page.read_text(), re.M):
            found += [(code, text) for code in re.findall(r"`([a-z0-9-]+)`", heading)]
    return found


def test_every_code_is_documented():
    assert {"leaves-region", "results-differ"} <= raised_codes()
    missing = sorted(raised_codes() - {code for code, _ in entries()})
    assert not missing, f"add a heading in {PAGES} for each of {' '.join(missing)}"


def test_every_documented_code_exists():
    written = {text for node in nodes() for text in strings_in(node)}
    # Such as f"unknown-{noun}", with the noun written out elsewhere.
    stems = {each.values[0].value for each in nodes() if isinstance(each, ast.JoinedStr) and len(each.values) == 2
             and isinstance(each.values[0], ast.Constant)}  # fmt: skip
    written |= {stem + word for stem in stems if stem.endswith("-") for word in written}
    assert {code for code, _ in entries()} - written == set()


def test_each_code_has_one_entry():
    assert [code for code, count in Counter(code for code, _ in entries()).items() if count > 1] == []
    assert [code for code, text in entries() if not text.strip()] == []
