"""The tasks of the pass: read each file, solve for the call tree on plain data, and rewrite what that concerns."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from loki_offload.analysis import mentioning_anywhere, statements_anywhere
from loki_offload.diagnostics import Diagnostic
from loki_offload.fortran import Edit
from loki_offload.passes import Context, Tasks
from loki_offload.transformations.intrinsic_aliases import with_imports
from loki_offload.transformations.legalize_indices.declarations import redeclare
from loki_offload.transformations.legalize_indices.fixed_kinds import mentions
from loki_offload.transformations.legalize_indices.flows import FileFlows, Variable
from loki_offload.transformations.legalize_indices.meanings import home_of
from loki_offload.transformations.legalize_indices.reading import Reading
from loki_offload.transformations.legalize_indices.rewriting import Rewriter
from loki_offload.transformations.legalize_indices.solved_file import SolvedFile
from loki_offload.transformations.legalize_indices.solving import Solution
from loki_offload.transformations.legalize_indices.widening import Share, Widening

_Roles = dict[str, str]  # by address


class _Mentions(NamedTuple):
    by_name: dict[str, int]


class _Warnings(NamedTuple):
    """Those of a routine. A variable gets only one in the whole call tree, so tasks cannot report them."""

    overflows: dict[str, Diagnostic]
    unreadable: list[Diagnostic]
    narrowed: list[Diagnostic]


def legalize(options: object, context: Context) -> Iterator[Edit]:
    by_file = context.project.call_tree.by_file("driver", "kernel")
    roles = {path: {item.address: item.role for item in items} for path, items in by_file.items()}
    tasks = Tasks(context, "LegalizeIndices", options, shared_files=roles)
    files: dict[Path, FileFlows] = {}
    for path in roles:
        tasks.run(("read", roles[path]), [path], partial(_read, path, roles[path]))
        files[path] = next(context.notes.find(FileFlows, str(path)))
    solution = _solution(list(files.values()), context)
    widening = Widening(solution, partial(_count_mentions, tasks, context))
    for path, file in files.items():
        if widening.concerns(file):
            share = widening.share_of(file)
            yield from tasks.run(("rewrite", roles[path], share), [path], partial(_rewrite, roles[path], share))
    warnings = [each for address in solution.routines for each in context.notes.find(_Warnings, address)]
    for warning in _in_order(warnings, widening.large):
        context.report(warning)


def _reading(roles: _Roles, context: Context) -> Reading:
    reading = context.shared(Reading, partial(Reading, roles, context))
    reading.bounds.ask_again()
    return reading


def _read(path: Path, roles: _Roles, context: Context) -> None:
    context.notes.add(str(path), _reading(roles, context).flows)


def _solution(files: list[FileFlows], context: Context) -> Solution:
    routines = {address: routine for file in files for address, routine in file.routines.items()}
    items = (item for item in context.project.call_tree.items.values() if item.role in ("driver", "kernel"))
    order = (address for item in items for address in (item.address, *routines[item.address].internal))
    variables: dict[str, Variable] = {}
    for file in files:
        variables.update({key: each for key, each in file.variables.items() if each.own or key not in variables})
    return Solution({address: routines[address] for address in order}, variables)


def _count_mentions(tasks: Tasks, context: Context, names: set[str]) -> Counter[str]:
    names_in: dict[Path, set[str]] = defaultdict(set)
    for name, paths in mentioning_anywhere(context.project.sources, names).items():
        for path in paths:
            names_in[path].add(name)
    counts = Counter[str]()
    for path, wanted in names_in.items():
        tasks.run(("count", wanted), [path], partial(_count_in, path, sorted(wanted)))
        counts.update(next(context.notes.find(_Mentions, str(path))).by_name)
    return counts


def _count_in(path: Path, names: list[str], context: Context) -> None:
    file = context.project.sources.file(path)
    found = statements_anywhere(file, context.project.scopes)
    statements = [each for each in found if each.source is file.source or each.executable or each.line.kind]
    context.notes.add(str(path), _Mentions({name: sum(mentions(each, name) for each in statements) for name in names}))


def _rewrite(roles: _Roles, share: Share, context: Context) -> Iterator[Edit]:
    file = SolvedFile(_reading(roles, context), share)
    widened = defaultdict(list)
    for symbol in file.widened:
        widened[home_of(symbol)].append(symbol)
    for routine, uses in file.uses.items():
        rewriter = Rewriter(routine, file)
        edits = [*rewriter.edits(), *(redeclare(routine, widened[routine], rewriter.kind) if widened[routine] else ())]
        yield from with_imports([*rewriter.import_kind(), *edits], routine, context.project) if edits else ()
        message = "cannot read this, so its arithmetic is not widened"
        way_out = "correct it; if it relies on the preprocessor, pass --cpp"
        unreadable = [statement.warning("index-overflow", message, way_out) for statement in uses.unreadable]
        warnings = _Warnings(file.overflows(routine), unreadable, rewriter.warnings)
        context.notes.add(context.project.scopes.address(routine), warnings)


def _in_order(warnings: list[_Warnings], large: list[str]) -> Iterator[Diagnostic]:
    """A dummy that is only passed a large value is reported at the argument."""
    first = {key: warning for each in reversed(warnings) for key, warning in each.overflows.items()}
    yield from (first[key] for key in large if key in first)
    yield from (warning for each in warnings for warning in each.unreadable)
    yield from (warning for each in warnings for warning in each.narrowed)
