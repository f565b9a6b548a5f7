"""One stage: make the passes, have Loki read the sources, run the passes, print the result."""

from __future__ import annotations

import base64
import difflib
import inspect
import logging
import pickle
import re
import sys
from functools import partial
from typing import Any

import loki
from loki.batch import ModuleItem, Pipeline, Transformation
from loki.tools import as_tuple, load_module

from . import item_data, plain_statements, repairs, sections, speedups
from .fresh_code import import_from_source
from .lowering import leave_lossy_directives
from .printer import printed
from .progress import Progress
from .scheduler import HandedScheduler

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
LIBRARIES = tuple(sys.modules)  # what Loki itself brings in
# The parent reports missing routines, and what the front end loses.
_SETTLED_ELSEWHERE = ("self.item_cache", "Missing type information", "Unable to find the module", "will be replicated")


class _Warnings(logging.Handler):
    def __init__(self, found: list[dict[str, Any]], progress: Progress) -> None:
        super().__init__(logging.WARNING)
        self.found, self.progress = found, progress

    def emit(self, record: logging.LogRecord) -> None:
        message = _COLOUR.sub("", record.getMessage())
        if self.progress.place["phase"] in ("load", "apply") and not any(t in message for t in _SETTLED_ELSEWHERE):
            self.found.append({**self.progress.place, "message": message})


def run(request: dict[str, Any], reply: dict[str, Any], progress: Progress) -> None:
    logger = logging.getLogger("Loki")
    logger.handlers[:], logger.propagate = [_Warnings(reply["warnings"], progress)], False
    logger.setLevel(logging.WARNING)
    logging.getLogger("fparser").disabled = True
    repairs.apply(progress)
    sections.apply()
    plain_statements.apply()
    reply["patches"] = speedups.apply(request["tested"] and request["speedups"])
    sys.path += [entry for entry in request["import_path"] if entry not in sys.path]
    dimensions = {name: loki.Dimension(**table) for name, table in request["dimensions"].items()}
    passes = [each for step in request["steps"] for each in _passes(step, dimensions, progress)]
    progress.step = ""

    if request["planning"]:
        reply["planned"] = _planned_files(passes, request, dimensions, progress)
        return
    reply["whole"] = any(map(_may_visit_any_routine, passes))
    texts = {path: forms[-1 if reply["whole"] else 0] for path, forms in request["files"].items()}
    print_file = partial(printed, style=request["style"], cuf=request["cuf"])

    def reprint(path: str, source: Any) -> None:
        reply["files"][path] = {"reprint": print_file(source)}

    scheduler = HandedScheduler(texts, request, dimensions, progress, reprint)
    reply["visited"] = [item.name for item in scheduler.items]
    item_data.restore(request["item_data"], scheduler)

    for transformation in passes:
        scheduler.run(transformation)

    for source in scheduler.results():
        path = scheduler.path_of(source)
        progress.at("print", path or "")
        if path is None:
            reply.setdefault("added", {})[source.path.name] = {
                "text": print_file(source),
                "from": str(source.orig_path),
            }
        else:
            texts_of_file = reply["files"][path]
            changed = {print_file(source), texts_of_file.get("result")} - {None, texts_of_file["reprint"]}
            if len(changed) > 1:
                progress.step = type(passes[-1]).__name__
                progress.at("apply", path)
                raise ValueError("the passes made two versions of this file, as only some callers follow a renaming")
            texts_of_file["result"] = changed.pop() if changed else texts_of_file["reprint"]
    reply["routines"] = list(scheduler.renamed_entries().items())
    reply["item_data"] = item_data.saved(scheduler) if request["followed"] else {}


def _planned_files(passes: list[Any], request: dict[str, Any], dimensions: Any, progress: Progress) -> list[str]:
    if not any(transformation.creates_items for transformation in passes):
        return []
    texts = {path: forms[0] for path, forms in request["files"].items()}
    scheduler = HandedScheduler(texts, request, dimensions, progress, lambda path, source: None)
    for transformation in passes:
        scheduler.run(transformation)
    return [source.path.name for source in scheduler.results() if scheduler.path_of(source) is None]


def _passes(step: dict[str, Any], dimensions: dict[str, Any], progress: Progress) -> list[Any]:
    progress.step = name = step["classname"]
    progress.at("load")
    progress.place["module"] = step["module"]
    import_from_source(step["module"])
    if step["given"]:
        made = _value(step["given"], dimensions)
    elif not (made := getattr(module := load_module(step["module"], path=step["path"]), name, None)):
        raise LookupError(f"{step['module']} has no such class{_suggestion(name, dir(module))}")
    if not isinstance(made, (Transformation, Pipeline)):
        _check_options(made, list(step["options"]), progress)
        made = made(**{option: _value(value, dimensions) for option, value in step["options"].items()})
    if not isinstance(made, (Transformation, Pipeline)):
        raise TypeError(f"it makes a {type(made).__name__}, which is neither a Transformation nor a Pipeline")
    if not isinstance(made, Pipeline):
        return [made]
    for member in made.transformations:
        leave_lossy_directives(member)
    return list(made.transformations)


def _check_options(maker: Any, options: list[str], progress: Progress) -> None:
    """A class rejects an unknown option; Loki's pipelines drop it in silence, which earns a warning."""
    members = maker.keywords.get("classes") if isinstance(maker, partial) and maker.func is Pipeline else None
    makers = [base for member in members for base in member.__mro__] if members else [maker]
    parameters = [parameter for each in makers for parameter in inspect.signature(each).parameters.values()]
    if not members and any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return
    known = [parameter.name for parameter in parameters]
    for option in (option for option in options if option not in known):
        progress.place["option"] = option
        if not members:
            raise TypeError(f"it has no option `{option}`{_suggestion(option, known)}")
        logging.getLogger("Loki").warning(f"no pass of {progress.step} takes `{option}`{_suggestion(option, known)}")
    progress.place.pop("option", None)


def _suggestion(word: str, known: list[str]) -> str:
    return "".join(f"; did you mean `{close}`?" for close in difflib.get_close_matches(word, known, 1))


def _value(tagged: list[Any], dimensions: dict[str, Any]) -> Any:
    kind, value = tagged
    if kind == "dimensions":
        found = tuple(dimensions[each] if isinstance(each, str) else loki.Dimension(**each) for each in value)
        return found[0] if len(found) == 1 else found
    # Only objects of the calling program come as pickles; they are never read from a cache.
    return pickle.loads(base64.b64decode(value)) if kind == "object" else value


def _may_visit_any_routine(transformation: Any) -> bool:
    """A pass of the user's that is given modules or files may work on routines that are not in the call tree."""
    if type(transformation).__module__.startswith("loki."):
        return False
    kinds = as_tuple(transformation.item_filter)
    return bool(transformation.traverse_file_graph or not kinds or issubclass(ModuleItem, kinds))
