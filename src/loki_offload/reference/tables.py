"""Markdown tables of what the code defines."""

from __future__ import annotations

import argparse
import dataclasses
import inspect
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from loki_offload.directives.lowering import SPELLINGS
from loki_offload.fortran import cpp_lines, expression_kinds, macros, preprocess, reader, source, structure
from loki_offload.passes import registry
from loki_offload.scheduler.config import files, sections, tree
from loki_offload.scheduler.config.options import default_of, describe, option_docs, option_types
from loki_offload.scheduler.config.steps import REPLACED
from loki_offload.transformations.single_column import SingleColumn
from loki_offload.transformations.single_column.levels import groups, small_callees, windows
from loki_offload.transformations.single_column.messages import aborts, copies, replay
from loki_offload.transformations.single_column.steps import launch_shapes

Parsers = Mapping[str, argparse.ArgumentParser]
_LIMITS = {
    "sources": {
        "Bytes in a file": source.MAX_FILE_BYTES,
        "Statements in a file": reader.MAX_STATEMENTS,
        "Continuation lines of a statement": reader.MAX_CONTINUATIONS,
        "Characters in a statement": reader.MAX_CHARACTERS,
        "Nesting of constructs": structure.MAX_DEPTH,
        "Nesting of brackets": expression_kinds.MAX_NESTING,
        "Nesting of preprocessor conditionals": reader.MAX_CONDITIONALS,
    },
    "preprocessing": {
        "Depth of includes": preprocess.MAX_INCLUDE_DEPTH,
        "Files that one source includes": preprocess.MAX_INCLUDES,
        "Their lines in all": preprocess.MAX_INCLUDED_LINES,
        "Depth of macros within macros": macros.MAX_DEPTH,
        "Characters that pass through macro expansion for one line": macros.MAX_LINE_WORK,
        f"The same for a source, beyond {macros.ALLOWANCE} times the length of those lines": macros.MAX_FILE_WORK,
        "Continuation lines of one use of a macro": preprocess.MAX_CONTINUATIONS,
        "C comments on one line": cpp_lines.MAX_COMMENTS,
    },
    "configuration": {
        "Bytes in a file": files.MAX_BYTES,
        "Values in a file, with YAML aliases expanded": tree.MAX_VALUES,
        "Nesting of tables and lists": tree.MAX_DEPTH,
        "Depth of `extends`": files.MAX_EXTENDS,
    },
    "single-column": {
        "Levels in a window": windows.WIDEST,
        "Levels between the accesses of two loops that are fused": groups.LONGEST_LAG,
        "Statements in a kernel that is inlined": small_callees.MOST_STATEMENTS,
        "A constant size of a block that `vector_length: auto` takes": launch_shapes.MOST_THREADS,
    },
    "messages": {
        "Characters in a status's text of assumed length": copies.LONGEST_TEXT,
        "Bytes in a block's log under a memory budget, by default": replay.BYTES_IN_CHUNKS,
    },
}


def commands(parsers: Parsers) -> str:
    rows = ((f"[`{name}`](#{name})", parser.description or "") for name, parser in parsers.items() if name)
    return _table(("Command", "Does"), rows)


def flags(parsers: Parsers, command: str = "", *others: str) -> str:
    """Those of a command, or else those that go before it. What it shares with `others` is only named."""
    own = dict(_flags(parsers[command]))
    lines = []
    for other in others:
        theirs = dict(_flags(parsers[other]))
        shared = [name for name in own if own[name] == theirs.get(name)]
        names = ", ".join(re.findall(r"^`[^` ]+", name)[0] + "`" for name in shared)
        lines += [f"As for [`{other}`](#{other}): {'all its options' if len(shared) == len(theirs) else names}."]
        own = {name: meaning for name, meaning in own.items() if name not in shared}
    return "\n\n".join([*lines, _table(("Option", "Meaning"), own.items())] if own else lines)


def _flags(parser: argparse.ArgumentParser, prefix: str = "") -> Iterator[tuple[str, str]]:
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for choice in action._choices_actions:
                yield f"`{choice.dest}`", choice.help or ""
                yield from _flags(action.choices[choice.dest], f"{choice.dest} ")
        elif action.dest not in ("help", "version", "command", "arguments"):
            value = "|".join(map(str, action.choices)) if action.choices else action.metavar or action.dest.upper()
            first, *more = action.option_strings or [""]
            usage = f"{prefix}{first} {value if action.nargs != 0 else ''}"
            repeats = "; may be repeated" if isinstance(action, argparse._AppendAction) else ""
            yield ", ".join(f"`{' '.join(each.split())}`" for each in (usage, *more)), (action.help or "") + repeats


def passes(*pages: str) -> str:
    """`pages` are NAME=LINK, for those whose page does not follow from their name. `-` is no link."""
    links = dict(each.split("=") for each in pages)
    rows = []
    for name in (each for each in registry.BUILT_IN if each[0].isupper()):  # the others are pipelines
        link = links.get(name) or re.sub(r"\B([A-Z])", r"-\1", name).lower() + ".md"
        summary = (inspect.getdoc(registry.load(name)) or "").partition("\n\n")[0]
        rows.append((f"[{name}]({link})" if link != "-" else name, summary))
    return _table(("Name", "Does"), rows)


def options(name: str, *others: str) -> str:
    """Those of a pass, but for those that one of `others` has with the same default."""
    known = {(row[0], row[2]) for other in others for row in _fields(registry.load(other))}
    rows = (row for row in _fields(registry.load(name)) if (row[0], row[2]) not in known)
    return _table(("Option", "Type", "Default", "Meaning"), rows)


def keys(section: str) -> str:
    return _table(("Key", "Type", "Default", "Meaning"), _fields(getattr(sections, section)))


def _fields(kind: Any) -> Iterator[tuple[str, str, str, str]]:
    hints, docs = option_types(kind), option_docs(kind)
    for field in sorted(dataclasses.fields(kind), key=lambda each: each.name):
        default = default_of(field)
        shown = "" if default in (None, "", (), {}) else "`" + json.dumps(default).replace('"', "") + "`"
        yield f"`{field.name}`", describe(hints[field.name]).partition(", as")[0], shown, docs.get(field.name, "")


def limits(part: str) -> str:
    return _table(("Limit", "Value"), ((what, f"{value:,}") for what, value in _LIMITS[part].items()))


def suffixes() -> str:
    forms = {"Free": source.SUFFIXES - source.FIXED_SUFFIXES, "Fixed": source.FIXED_SUFFIXES}
    return _table(("Form", "Suffixes"), ((form, _listed(found)) for form, found in forms.items()))


def replaced() -> str:
    return _listed(REPLACED)


def usual_aborts() -> str:
    return _listed(aborts.USUAL_ABORTS)


def _listed(names: Iterable[str]) -> str:
    return ", ".join(map(_code, sorted(names)))


def spellings() -> str:
    """The neutral directives, and then their clauses."""
    models = SPELLINGS["openacc"], SPELLINGS["openmp"]
    directives = []
    clauses: dict[str, tuple[dict[str, None], ...]] = {}
    for name in (each for each in models[0] if not each.startswith("end ")):
        spelt = [_code(model[name].name) if name in model else "refused" for model in models]
        directives.append((_code(name), *spelt))
        for index, model in enumerate(models):
            for clause, form in model[name].clauses.items() if name in model else ():
                shown = _code(re.sub(r"(?<=\w)\({}\)| ?{}", "", form))
                clauses.setdefault(clause, ({}, {}))[index][shown] = None
    rows = ((_code(name), *(", ".join(each) or "refused" for each in forms)) for name, forms in clauses.items())
    heads = "OpenACC", "OpenMP"
    return _table(("`!$loki`", *heads), directives) + "\n\n" + _table(("Clause", *heads), rows)


def _code(text: str) -> str:
    return f"`{text}`" if text.strip("()") else "its argument" if text else "nothing"


def steps() -> str:
    """SingleColumn's, by the modules that hold them."""
    names: dict[Any, list[str]] = {}
    for stage in SingleColumn(loop_bind="thread").steps():
        for step in getattr(stage, "members", [stage]):
            names.setdefault(inspect.getmodule(step), []).append(type(step).__name__)
    rows = ((", ".join(found), module.__doc__.partition("\n\n")[0]) for module, found in names.items())
    return _table(("Step", "Job"), rows)


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    cells = [[" ".join(cell.split()).replace("|", r"\|") for cell in row] for row in (heads, *rows)]
    lines = [f"| {' | '.join(row)} |" for row in cells]
    return "\n".join([lines[0], "|---" * len(heads) + "|", *lines[1:]])
