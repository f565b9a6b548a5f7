"""Leaves to the host the statements that end the program: STOP, and calls of routines that never return."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain

from loki_offload.analysis import DEFAULT, DOUBLE, Invocation, Mode, Project, Symbol, Variable, listed, symbols_on_path
from loki_offload.diagnostics import Location
from loki_offload.fortran import (
    Call,
    Edit,
    Expression,
    Jump,
    Keyword,
    Literal,
    Module,
    Routine,
    Statement,
    builder,
    replace_lines,
)
from loki_offload.passes import Context, fingerprint
from loki_offload.transformations.notes import plain_data
from loki_offload.transformations.syntax import plain
from loki_offload.transformations.variables import attributes_on, keyword_of

from ..editing.additions import Additions
from ..model.device_code import Body, DeviceCode, routine_of
from ..model.relevance import only_for_drivers
from ..model.translation import home_module
from ..model.types import is_real_array
from ..steps.base import Step
from ..steps.originals import call_on_host
from .last_words import LastWords
from .marks import mark
from .output import flush_statement

# These are taken to end the program if they have no source.
USUAL_ABORTS = ("abor1", "abor1fl", "abort", "endrun", "exit", "mpl_abort", "shr_sys_abort", "wrf_error_fatal")
_ONLY_WITHIN_OTHERS = ("mpi_abort",)  # its arguments cannot be recorded, but a routine that ends in it never returns


@plain_data
class Value:
    """A recorded argument. Its kind is in portable words, and empty for the default."""

    keyword: str
    category: str
    kind: str


@plain_data
class Abort:
    """A fact on the key of a mark: what the host is to run. A `callee` is in portable words, and a STOP has none."""

    keyword: str
    callee: str
    arguments: tuple[str, ...]  # as written, or empty for the next of the `values`
    values: tuple[Value, ...]


@plain_data
class _Runs:
    """A note that a routine is still called on the device."""


@plain_data
class _ReadOnHost:
    """A deferred call reads an outside variable, or these members of it."""

    storage: str
    members: tuple[str, ...]
    address: tuple[str, str]  # see `_address_of`
    callee: str
    call: Location


class DeferAborts(Step):
    """The host calls the abort routine itself, so that it may use files, MPI or anything else."""

    needs_notes = False

    def edit(self, code: DeviceCode) -> Iterator[Edit]:
        additions = Additions(code.context)
        for body in reversed(code.bodies):
            if not isinstance(body, Routine) or code.noted(_Runs, body):
                deferred = dict(_deferred(body, code, additions))
                for site in (site for site in code.sites[body] if site.statement not in deferred):
                    code.note(site.callee, _Runs())
                yield from chain.from_iterable(deferred.values())
        yield from additions.edits()


class CheckAborts(Step):
    """The host makes the call after the launch, so it has neither the values of that moment nor the device's copy."""

    needs_notes = False

    def is_due(self, context: Context) -> bool:
        return context.facts.has(_ReadOnHost, "")

    @only_for_drivers
    def edit(self, code: DeviceCode) -> tuple[()]:
        reads = list(code.context.facts.find(_ReadOnHost, ""))
        writes = (access for access in code.project.accesses(*code.block_loops) if access.mode & Mode.WRITE)
        for access in writes:
            if read := next((read for read in reads if _may_see(read, access.variable)), None):
                message = f"the device changes `{access.variable}`, which `{read.callee}` may read on the host"
                way_out = f"pass the values that `{read.callee}` needs as scalar arguments"
                raise access.statement.refusal("block-dependence", message, way_out, f"it is called at {read.call}")
        return ()


def _may_see(read: _ReadOnHost, written: Variable) -> bool:
    root, (attribute, keyword) = written.root, _address_of(written)
    if root.is_global and _storage_of(root) == read.storage:
        return root.common is not None or written.overlaps(Variable(root, read.members))
    attributes = {attribute, read.address[0]}
    is_same_member = "member" in attributes and read.members[-1:] == written.members[-1:]
    return keyword == read.address[1] and "" not in attributes and ("pointer" in attributes or is_same_member)


def _address_of(variable: Variable) -> tuple[str, str]:
    """Whether it is a `pointer`, a `member` of what one shows, a `target` or none of these, and its type."""
    attributes, symbol = attributes_on(variable), symbols_on_path(variable)[-1]
    if not symbol or "imported" in symbol.attributes or attributes.isdisjoint(("pointer", "target")):
        return "", ""
    attribute = "pointer" if "pointer" in symbol.attributes else "member" if "pointer" in attributes else "target"
    return attribute, keyword_of(symbol)


def _storage_of(outside: Symbol) -> str:
    return f"{home_module(outside)}${outside.name}" if outside.common is None else f"/{outside.common}/"


def _deferred(body: Body, code: DeviceCode, additions: Additions) -> Iterator[tuple[Statement, list[Edit]]]:
    for statement in (line for line in code.statements(body) if type(line) is Call or is_deferred_stop(line, body)):
        if found := abort_of(statement, code):
            words = LastWords(statement, routine_of(body), code, additions)
            lines = [f"! On the host: {statement.code}", mark(found[0], *map(words.argument, found[1])), "stop"]
            yield statement, [*words.edits(), replace_lines(statement, lines)]
        elif isinstance(statement, Call) and (flush := flush_statement(statement, code.project)):
            yield statement, [replace_lines(statement, [flush])]


def is_deferred_stop(statement: Statement, body: Body) -> bool:
    """A pure routine keeps its ERROR STOP, as it may be called where nothing else is allowed."""
    is_stop = type(statement) is Jump and statement.keyword.endswith("stop")
    return is_stop and routine_of(body).signature.prefixes.isdisjoint(("pure", "elemental"))


def abort_of(statement: Statement, code: DeviceCode) -> tuple[str, list[Expression]] | None:
    """The key of a STOP or call that the host can repeat, with the values that the device must record for it."""
    if isinstance(statement, Jump):
        keyword, callee, given = statement.keyword.replace("error", "error "), "", statement.expressions
    elif isinstance(statement, Call) and (callee := _abort_routine(statement, code)):
        keyword, given = "call", statement.arguments
    else:
        return None
    recorded = [argument for argument in given if not _is_plain_literal(plain(argument))]
    values = [value for argument in recorded if (value := _value(argument, code.project))]
    if len(values) < len(recorded) or statement.line.spliced:
        return None
    written = tuple("" if argument in recorded else argument.code for argument in given)
    abort = Abort(keyword, callee, written, tuple(values))
    key = str(int(fingerprint(repr(abort)), 16) % 10**9 + 1)
    code.context.facts.add(key, abort)
    invocation = code.project.invocation(statement.callee) if isinstance(statement, Call) else None
    for routine in invocation.routines if invocation else ():
        call_on_host(code.address(routine), code.context)
        for variable, mode in code.project.summary(routine).modes.items():
            if mode & Mode.READ and variable.root.is_global and "parameter" not in variable.root.attributes:
                what = _storage_of(variable.root), variable.members, _address_of(variable)
                code.context.facts.add("", _ReadOnHost(*what, routine.name, statement.location))
    return key, list(map(plain, recorded))


def _abort_routine(call: Call, code: DeviceCode) -> str:
    """The name by which a driver can make the same call, if that never returns and needs only values."""
    invocation = code.project.invocation(call.callee)
    if any(code.project.rank(plain(argument)) for argument in call.arguments):
        return ""
    if not invocation or invocation.object or call.name in _ONLY_WITHIN_OTHERS or len(call.callee.parts) > 1:
        return ""
    if not all(_takes_values(routine, code.project) for routine in invocation.routines):
        return ""
    if not _never_returns(invocation, code, ()):
        return ""
    if not invocation.targets:
        meaning = code.project.lookup(call.name, call)
        module = home_module(meaning) if isinstance(meaning, Symbol) else ""
        return f"{module}${meaning.name}" if module and isinstance(meaning, Symbol) else call.name
    routine, *others = (target.routine for target in invocation.targets)
    if isinstance(routine.parent, Module) and not others:
        return f"{routine.parent.name}${routine.name}"
    symbols = code.project.scope(routine).symbols
    needs_interface = any(isinstance(argument, Keyword) for argument in call.arguments) or any(
        not symbols[name].attributes.isdisjoint(("optional", "value", "target")) for name in routine.dummies
    )
    is_external = not isinstance(routine.parent, Routine | Module) and "bind" not in routine.header.mask
    return routine.name if is_external and not needs_interface else ""


def _takes_values(routine: Routine, project: Project) -> bool:
    """Whether it needs the host, changes no argument, and reads no array of reals, which may be on the device."""
    summary = project.summary(routine)
    if not (summary.host_only or summary.unseen):
        return False
    read = (variable.root for variable, mode in summary.modes.items() if mode & Mode.READ)
    if any(map(is_real_array, read)):
        return False
    symbols = project.scope(routine).symbols
    return all(name in symbols and symbols[name].intent in ("", "in") for name in routine.dummies)


def _never_returns(invocation: Invocation, code: DeviceCode, callers: tuple[Routine, ...]) -> bool:
    if invocation.indirect:
        return False
    if not invocation.routines:
        return listed([invocation.name], (*USUAL_ABORTS, *_ONLY_WITHIN_OTHERS, *code.settings.abort_routines))
    return all(routine not in callers and _ends_program(routine, code, callers) for routine in invocation.routines)


def _ends_program(routine: Routine, code: DeviceCode, callers: tuple[Routine, ...]) -> bool:
    """Whether no path in any build leads to its end."""

    def search() -> bool:
        graph = code.project.control_flow(routine)
        seen, pending = {graph.entry}, [graph.entry]
        for node in pending:
            call = code.project.invocation(node.statement.callee) if isinstance(node.statement, Call) else None
            if not (call and _never_returns(call, code, (*callers, routine))):
                pending += (target for target, _ in node.successors if target not in seen)
                seen.update(target for target, _ in node.successors)
        return graph.exit not in seen

    return code.for_this_task((_ends_program, routine), search)


def _is_plain_literal(value: Expression) -> bool:
    """Whether it means the same in any routine."""
    is_text = value.key.startswith(("'", '"'))
    if isinstance(value, Literal):
        return is_text or "_" not in value.key
    parts = value.operands if is_text or value.key.startswith("(") else ()
    return bool(parts) and all(map(_is_plain_literal, parts))


def _value(argument: Expression, project: Project) -> Value | None:
    found, designator = project.type(plain(argument)), project.resolve(plain(argument))
    kind = "" if found.kind == DEFAULT else "kind(1d0)" if found.kind == DOUBLE else found.kind
    if isinstance(kind, Symbol):
        kind = f"{home_module(kind)}${kind.name}" if home_module(kind) else None
    may_be_absent = designator and "optional" in designator.root.attributes
    is_spelt = kind is not None and not str(kind).startswith("named")
    if found.category not in ("integer", "real", "logical", "character") or found.rank != 0 or may_be_absent:
        return None
    keyword = argument.name if isinstance(argument, Keyword) else ""
    return Value(keyword, found.category, builder.text_of(kind or "")) if is_spelt else None
