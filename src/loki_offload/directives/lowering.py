"""Spells neutral directives in OpenACC or OpenMP. A clause is translated, needs no spelling, or is refused."""

from __future__ import annotations

import re
from typing import NamedTuple

from loki_offload.diagnostics import nearest
from loki_offload.directives.neutral import Clause, clauses_of
from loki_offload.fortran import builder
from loki_offload.fortran.statements import Directive


class Spelling(NamedTuple):
    """`clauses` has a format for each neutral clause: "" if the model needs none, as it does that anyway."""

    name: str
    clauses: dict[str, str] = {}  # noqa: RUF012


def _same(*names: str) -> dict[str, str]:
    return {name: name + "({})" for name in names}


def _maps(**kinds: str) -> dict[str, str]:
    return {name.rstrip("_"): f"map({kind}: {{}})" for name, kind in kinds.items()}


_PRIVATE = _same("private", "firstprivate", "reduction", "collapse")
_ACC_QUEUE = _same("async", "wait", "if")
# OpenMP's constructs wait by default, which meets whatever order a queue promised.
_OMP_QUEUE = {"async": "", "wait": "", **_same("if", "device")}
_ACC_IN, _ACC_OUT = {"in": "copyin({})"}, {"out": "copyout({})"}
_ACC_DATA = {**_ACC_IN, **_ACC_OUT, "inout": "copy({})", **_same("create", "present", "default", "deviceptr", "attach")}
# `map(present, ...)` needs OpenMP 5.1. `to` moves nothing if the data is there, and is still right if it is not.
_OMP_DATA = {**_maps(in_="to", inout="tofrom", out="from", create="alloc", present="to", attach="alloc"), "default": ""}
_ACC_LAUNCH = {**_PRIVATE, **_ACC_QUEUE, **_ACC_DATA, "vlength": "vector_length({})"}
_OMP_LAUNCH = {**_PRIVATE, **_OMP_QUEUE, **_OMP_DATA, "vlength": "thread_limit({})"}

SPELLINGS: dict[str, dict[str, Spelling]] = {
    "openacc": {
        "create": Spelling("declare", {"device": "create({})"}),
        "update": Spelling("update", {"device": "device({})", "host": "self({})", **_ACC_QUEUE}),
        "unstructured-data": Spelling("enter data", {**_ACC_IN, **_same("create", "attach"), **_ACC_QUEUE}),
        "exit unstructured-data": Spelling(
            "exit data", {**_ACC_OUT, **_same("delete", "detach", "finalize"), **_ACC_QUEUE}
        ),
        "structured-data": Spelling("data", {**_ACC_DATA, **_ACC_QUEUE}),
        "end structured-data": Spelling("end data"),
        "device-present": Spelling("data", {"vars": "present({})", **_ACC_QUEUE}),
        "end device-present": Spelling("end data"),
        "device-ptr": Spelling("data", {"vars": "deviceptr({})", **_ACC_QUEUE}),
        "end device-ptr": Spelling("end data"),
        "routine seq": Spelling("routine seq"),
        "routine vector": Spelling("routine vector"),
        "loop gang": Spelling("parallel loop gang", _ACC_LAUNCH),
        "end loop gang": Spelling("end parallel loop"),
        "loop gang vector": Spelling("parallel loop gang vector", _ACC_LAUNCH),
        "end loop gang vector": Spelling("end parallel loop"),
        "loop vector": Spelling("loop vector", _same("private", "reduction", "collapse")),
        "end loop vector": Spelling(""),
        "loop seq": Spelling("loop seq", _same("private", "reduction")),
        "serial": Spelling("serial", _ACC_LAUNCH),
        "end serial": Spelling("end serial"),
        "wait": Spelling("wait", {"queue": "({})"}),
        "omp-update-global-vars": Spelling("", {"in": ""}),
    },
    "openmp": {
        "create": Spelling("declare target", {"device": "({})"}),
        "update": Spelling(
            "target update", {"device": "to({})", "host": "from({})", "async": "", "wait": "", "if": "if({})"}
        ),
        "unstructured-data": Spelling(
            "target enter data", {**_maps(in_="to", create="alloc", attach="alloc"), **_OMP_QUEUE}
        ),
        "exit unstructured-data": Spelling(
            "target exit data", {**_maps(out="from", delete="release", detach="release"), "finalize": "", **_OMP_QUEUE}
        ),
        "structured-data": Spelling("target data", {**_OMP_DATA, **_OMP_QUEUE}),
        "end structured-data": Spelling("end target data"),
        "device-present": Spelling("target data", {**_maps(vars="to"), **_OMP_QUEUE}),
        "end device-present": Spelling("end target data"),
        "routine seq": Spelling("declare target"),
        "routine vector": Spelling("declare target"),
        "loop gang": Spelling("target teams distribute", _OMP_LAUNCH),
        "end loop gang": Spelling("end target teams distribute"),
        "loop gang vector": Spelling("target teams distribute parallel do", _OMP_LAUNCH),
        "end loop gang vector": Spelling("end target teams distribute parallel do"),
        "loop vector": Spelling("parallel do", _PRIVATE),
        "end loop vector": Spelling("end parallel do"),
        "loop seq": Spelling(""),
        "serial": Spelling("target", {**_OMP_LAUNCH, "reduction": "map(tofrom: {})"}),
        "end serial": Spelling("end target"),
        "wait": Spelling("", {"queue": ""}),
        "omp-update-global-vars": Spelling("target enter data", _maps(in_="to")),
    },
}
# With the LOOP construct. An END is optional, and could not tell which of two spellings its start has.
_OMP_LOOPS = {
    "loop gang": Spelling("target teams loop bind(teams)", _OMP_LAUNCH),
    "loop gang vector": Spelling("target teams loop", _OMP_LAUNCH),
    "loop vector": Spelling("loop bind({})", _same("private", "reduction", "collapse")),
    **dict.fromkeys(("end loop gang", "end loop gang vector", "end loop vector"), Spelling("")),
}
_NAMES = sorted(SPELLINGS["openacc"], key=len, reverse=True)
_SENTINELS = {"openacc": "!$acc", "openmp": "!$omp"}
_STAND_ALONE = ("unstructured-data", "exit unstructured-data", "update")
_NEED_DATA = ("structured-data", "device-present", "device-ptr", *_STAND_ALONE)
_MEMBER_OR_CALL = re.compile(r"%|\w\s*\(")


def neutral_name(directive: Directive) -> str:
    """Which neutral offload directive this is, or "" for any other, markers such as `!$loki data` included."""
    return next((name for name in _NAMES if directive.starts_with("loki", name)), "")


def lower(directive: Directive, model: str, loop_bind: str | None = None) -> list[str]:
    """The lines for a neutral directive; none if the model needs none, or if it moves no data.

    With `loop_bind`, OpenMP's loops are LOOP constructs, and a vector loop has that binding.
    """
    name = neutral_name(directive)
    spelling = SPELLINGS[model].get(name)
    if loop_bind and model == "openmp" and name in _OMP_LOOPS:
        spelling = _as_loop_construct(name, directive, loop_bind)
    if spelling is None:
        way_out = "lower to OpenACC, or map the data and use `present` (turn off `assume_deviceptr`)"
        raise directive.refusal("no-spelling", f"OpenMP has no form of `{name}` for a region", way_out)
    given = [clause for clause in clauses_of(directive) if clause.name not in name.split() or clause.items is not None]
    if name.startswith("end"):
        given = []  # Loki repeats the clauses there
    test = next((clause for clause in given if clause.name == "if" and _MEMBER_OR_CALL.search(clause.argument)), None)
    if test and model == "openmp" and name in _STAND_ALONE:
        # Within a data region, ifx stops with an internal error at an IF clause with a member or an intrinsic.
        lines = _lines(name, [clause for clause in given if clause is not test], spelling, model)
        return builder.if_construct((test.argument, lines)) if lines else []
    return _lines(name, given, spelling, model)


def _as_loop_construct(name: str, directive: Directive, binding: str) -> Spelling:
    """FIRSTPRIVATE on TEAMS LOOP makes one copy for a team, which will not do if its threads share out the loop."""
    is_threaded = name == "loop gang vector" or (name == "loop gang" and binding == "thread")
    if is_threaded and any(clause.name == "firstprivate" for clause in clauses_of(directive)):
        return SPELLINGS["openmp"]["loop gang vector"]
    return _OMP_LOOPS[name]._replace(name=_OMP_LOOPS[name].name.format(binding))


def _lines(name: str, given: list[Clause], spelling: Spelling, model: str) -> list[str]:
    texts = [_spelt(clause, spelling, model) for clause in given]
    if model == "openmp" and any(clause.name == "finalize" for clause in given):
        return _finalised(texts)
    moves_data = any(text.startswith(("map", "to", "from")) if model == "openmp" else text for text in texts)
    if not spelling.name or (name in _NEED_DATA and not moves_data):
        return []
    return [
        " ".join([_SENTINELS[model], spelling.name, *filter(None, texts)]).replace(
            " (", "(", name in ("create", "wait")
        )
    ]


def _finalised(texts: list[str]) -> list[str]:
    """FINALIZE copies out and frees whatever the reference count; in OpenMP that takes two steps."""
    copies = [text.replace("map(from: ", "from(") for text in texts if text.startswith("map(from")]
    frees = [text.replace("map(from", "map(delete").replace("map(release", "map(delete") for text in texts if text]
    conditions = [text for text in texts if text and not text.startswith("map")]
    update = [" ".join(["!$omp target update", *copies, *conditions])] if copies else []
    return [*update, " ".join(["!$omp target exit data", *frees])]


def _spelt(clause: Clause, spelling: Spelling, model: str) -> str:
    if clause.name not in spelling.clauses:
        way_out = f"remove it, or write the {_SENTINELS[model]} directive yourself"
        if close := nearest(clause.name, spelling.clauses):
            way_out = f"did you mean `{close}`?"
        raise clause.node.refusal("no-spelling", f"the clause `{clause.name}` has no spelling here in {model}", way_out)
    pattern = spelling.clauses[clause.name]
    if clause.items is None:
        return pattern.removesuffix("({})")
    if clause.name == "reduction" and pattern.startswith("map"):
        return pattern.format(clause.argument.partition(":")[2].strip())  # one thread needs no operator
    return pattern.format(clause.argument) if clause.items else ""
