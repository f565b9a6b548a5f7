"""Runs a stage: hands the code over, checks that Loki kept faith with it, and takes the changes back as edits."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from loki_offload.analysis import Project
from loki_offload.diagnostics import Diagnostic, Refusal
from loki_offload.fortran import Edit, File, Routine, Source
from loki_offload.fortran.edits import apply_edits
from loki_offload.fortran.structure import parse_file
from loki_offload.hashing import fingerprint
from loki_offload.loki_bridge import guard
from loki_offload.loki_bridge.blind_spots import check_declarations, check_openings, check_strings, macro_faults
from loki_offload.loki_bridge.failures import failure, located
from loki_offload.loki_bridge.handed import Handed
from loki_offload.loki_bridge.mending import mended
from loki_offload.loki_bridge.merge import Merge
from loki_offload.loki_bridge.printout import Printout, Unrestorable
from loki_offload.loki_bridge.process import Reply, ask
from loki_offload.loki_bridge.reach import WORD, Reach, statements_of
from loki_offload.loki_bridge.request import has_objects, request_for
from loki_offload.loki_bridge.settings import LokiPass, LokiRun, LokiSettings
from loki_offload.loki_bridge.soundness import broken_code
from loki_offload.passes import Context

_FAULTS_SHOWN = 10


def run_stage(members: Sequence[LokiPass], followed: bool, context: Context) -> list[Edit]:
    project, settings = context.project, members[0].settings
    by_real_path = {path.resolve(): path for path in project.sources.originals} if settings.headers else {}
    headers = [by_real_path[real] for path in settings.headers if (real := Path(path).resolve()) in by_real_path]
    reach = Reach(project, headers)
    headers = [path for path in headers if path in reach.files]
    if not (reach.files and project.selection.seeds):
        return []
    handed = {str(path): Handed(file, reach) for path, file in reach.files.items()}
    whole = {path: Handed(each.file, reach, True) if each.kept else each for path, each in handed.items()}
    texts = {path: list(dict.fromkeys([handed[path].text, whole[path].text])) for path in handed}
    request = request_for(members, context, texts, headers, reach.missing_modules)
    request["followed"] = followed
    request["units"] = {path: each.unit_names for path, each in handed.items()}
    reply = _reply(request, settings, project)
    if "planned" in reply:
        for name in reply["planned"]:
            context.add_file(name, "")
        return []
    handed = whole if reply.get("whole") else handed
    changes: dict[Path, Source] = {}
    edits = list(_checked_edits(reply, handed, reach, context, changes, keep_text=settings.style is None))
    if "failure" in reply:
        raise Refusal(failure(reply["failure"], handed, request["python"][0], project.selection))
    _check_seeds(set(reply["visited"]), reach, context)
    for warning in reply["warnings"]:
        place = located(warning, handed, project.selection)
        context.report(Diagnostic("loki-warning", warning["message"], place, severity="warning"))
    if errors := broken_code(project, changes, reach.files):
        raise Refusal(*errors)
    if routine := next((unit for unit in reach.whole if isinstance(unit, Routine)), None):
        context.facts.add(routine, LokiRun(json.dumps(reply["item_data"])))
    _rename_entries(dict(reply["routines"]), context)
    return edits


def _reply(request: dict[str, Any], settings: LokiSettings, project: Project) -> Reply:
    text = json.dumps(request, default=_as_plain)
    key = fingerprint("loki", text)
    reply: Reply | None = None if has_objects(request) else project.sources.store.get(key)
    if reply is None:
        reply = ask(text, settings)
        if "failure" not in reply and not has_objects(request):
            project.sources.store.put(key, reply, files=[request["python"][0], *reply.pop("depends")])
    return reply


def _as_plain(value: object) -> object:
    return dict(value) if isinstance(value, Mapping) else sorted(value) if isinstance(value, set) else str(value)


def _checked_edits(
    reply: Reply,
    handed: Mapping[str, Handed],
    reach: Reach,
    context: Context,
    changes: dict[Path, Source],
    keep_text: bool,
) -> Iterator[Edit]:
    """The edits for all files, whose outcome goes to `changes`. A misreading is reported before a failure, of which
    it is the likely cause."""
    visited = set(reply.get("visited", ()))
    routines = [unit for unit in reach.whole if isinstance(unit, Routine) and unit.qualified_name in visited]
    words = {word for unit in routines for each in statements_of(unit, True) for word in WORD.findall(each.mask)}
    printed = (texts for texts in reply["files"].values() if "result" in texts)
    inlined = {name for texts in printed for name in guard.names_given_up(texts["reprint"], texts["result"])}
    copies = reply.get("added", {})
    merges, errors = [], []
    if unread := handed.get(reply.get("failure", {}).get("file")):
        errors += [fault.diagnostic for fault in guard.unfit_statements(unread)]
    for path, texts in reply["files"].items():
        file = handed[path]
        results = {name: copy["text"] for name, copy in copies.items() if copy["from"] == path}
        if "result" in texts and (texts["result"] != texts["reprint"] or not keep_text):
            results[""] = texts["result"]
        reprint = _printout(file, texts["reprint"])
        faults, pairs = guard.compare(file, reprint)
        faults = [*guard.unfit_statements(file)] or [*faults, *macro_faults(file, pairs, context.project)]
        errors += [fault.diagnostic for fault in faults if results or guard.matters(fault, visited, words, inlined)]
        merges += [(name, file, reprint, pairs, mended(text, texts["reprint"])) for name, text in results.items()]
    if errors:
        raise Refusal(*list(dict.fromkeys(errors))[:_FAULTS_SHOWN])
    for name, file, reprint, pairs, text in merges:
        edits = list(Merge(file, reprint, pairs, _printout(file, text, reprint)).edits(keep_text))
        after = parse_file(apply_edits(file.source, edits))
        _check_nesting(file.file, after)
        check_declarations(file.file, after, routines)
        check_strings(file, edits)
        check_openings(file.file, edits)
        if name:
            context.add_file(name, after.source.text)
        elif edits:
            changes[file.source.path] = after.source
            yield from edits
    for name, copy in copies.items():
        if copy["from"] not in reply["files"]:
            context.add_file(name, _new_file(name, copy["text"]))


def _new_file(name: str, text: str) -> str:
    empty = Printout(Path(name), "").source
    return apply_edits(empty, [Edit(empty, 0, 0, Printout(Path(name), text).source.text)]).text


def _printout(file: Handed, text: str, before: Printout | None = None) -> Printout:
    try:
        return Printout(file.source.path, text, before)
    except Unrestorable:
        statement = next(row.statement for row in file.rows if row.statement and row.statement.line.openmp_only)
        message = "Loki moves a statement of this file from behind its `!$` sentinel"
        way_out = "use `#ifdef _OPENMP` in its place, and pass --cpp"
        raise statement.refusal("loki-unfaithful", message, way_out) from None


def _check_nesting(file: File, after: File) -> None:
    """Loki takes a preprocessor line for a statement, so a pass can start a construct inside a conditional."""
    before = sum(len(routine.irregular) for routine in file.all_routines())
    irregular = [conditional for routine in after.all_routines() for conditional in routine.irregular]
    if len(irregular) > before:
        message = "a Loki pass opens or closes a construct inside this conditional"
        raise irregular[-1].refusal("loki-unfaithful", message, guard.PREPROCESS)


def _check_seeds(visited: set[str], reach: Reach, context: Context) -> None:
    """Loki passes over a routine that its first scan does not find."""
    seeds = context.project.selection.seeds
    for unit in reach.whole:
        if (
            isinstance(unit, Routine)
            and {unit.name, unit.qualified_name} & set(seeds)
            and not (unit.qualified_name in visited or isinstance(unit.parent, Routine))
        ):
            way_out = "move its code to a subroutine, in a module or on its own, and name that under `routines`"
            raise unit.header.refusal("loki-unreadable", f"Loki does not find `{unit.name}`", way_out)


def _rename_entries(renamed: Mapping[str, str], context: Context) -> None:
    """Let later steps find the routines of the configuration under their new names."""
    selection = context.project.selection
    if any(old != new for old, new in renamed.items()):
        routines = {renamed.get(name, name): keys for name, keys in selection.routines.items()}
        context.move_on(Project(context.project.sources, replace(selection, routines=routines)))
