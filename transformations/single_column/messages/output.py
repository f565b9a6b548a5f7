"""Takes PRINT, WRITE and FLUSH apart, and says which cannot wait until after the launch."""

from __future__ import annotations

from collections.abc import Iterator

from loki_offload.analysis import Project
from loki_offload.diagnostics import Refusal
from loki_offload.fortran import (
    Call,
    Expression,
    InputOutput,
    Keyword,
    Literal,
    Node,
    Operation,
    Parenthesised,
    Range,
    Reference,
    Routine,
)
from loki_offload.fortran.brackets import closing
from loki_offload.transformations.notes import plain_data

_ON_TEXT = ("trim", "adjustl", "adjustr")
_RECORDED = ("integer", "real", "complex", "logical", "character", "")


@plain_data
class Output:
    """Without a `unit` it goes to standard output. The `format` is Fortran for a string, with `*` for list-directed."""

    unit: Expression | None
    is_internal: bool
    format: Expression | str
    advance: Expression | None
    items: tuple[Expression, ...]


def output_of(statement: InputOutput, project: Project) -> Output:
    """Raises a Refusal for what the host cannot do later."""
    keyword, parts = statement.keyword, statement.expressions
    if keyword not in ("print", "write", "flush"):
        raise _cannot_wait(statement, "a device cannot do input, nor work on files")
    opening = statement.mask.find("(")
    has_list = keyword != "print" and statement.mask[len(keyword) :].lstrip().startswith("(")
    count = sum(part.stop <= closing(statement.mask, opening) for part in parts) if has_list else 1
    given = dict(zip(("fmt",) if keyword == "print" else ("unit", "fmt"), parts[:count], strict=False))
    given = {name: part for name, part in given.items() if not isinstance(part, Keyword)}
    given |= {part.name: part.value for part in parts[:count] if isinstance(part, Keyword)}
    for name in sorted(given.keys() - {"unit", "fmt", "advance"}):
        raise _cannot_wait(statement, f"the host does this output after the launch, which `{name}=` does not allow")
    if keyword == "write" and "fmt" not in given:
        raise _cannot_wait(statement, "a device cannot write unformatted files")
    unit = given["unit"] if "unit" in given and given["unit"].key != "*" else None
    is_internal = unit is not None and project.type(unit).category == "character"
    if unit and is_internal and project.rank(unit) != 0:
        raise _cannot_wait(unit, "a device cannot write into an array of strings")
    for value in values_in(parts[count:]):
        _check_value(value, project)
    return Output(unit, is_internal, _format(given.get("fmt"), project), given.get("advance"), parts[count:])


def flush_statement(call: Call, project: Project) -> str:
    """What stands for a call of the FLUSH that compilers provide. Empty for any other call."""
    invocation = project.invocation(call.callee) if call.name == "flush" else None
    if not invocation or invocation.targets or len(call.arguments) > 1 or len(call.callee.parts) > 1:
        return ""
    return f"flush({call.arguments[0].code if call.arguments else '*'})"


def values_in(items: tuple[Expression, ...]) -> Iterator[Expression]:
    for item in items:
        yield from values_in(loop[0]) if (loop := InputOutput.implied_loop(item)) else (item,)


def postfix(value: Expression, project: Project) -> list[Expression | str]:
    """The operands of a text, each operation after its own. The host does those, as a device has no room for them."""
    if isinstance(value, Parenthesised):
        return postfix(value.operands[0], project)
    is_joined = isinstance(value, Operation) and set(value.operators) == {"//"}
    if is_joined and not all(isinstance(operand, Literal) for operand in value.operands) and not project.rank(value):
        first, *others = (postfix(operand, project) for operand in value.operands)
        return [*first, *(step for other in others for step in (*other, "concat"))]
    if isinstance(value, Reference) and value.name in _ON_TEXT and len(value.parts) == len(value.operands) == 1:
        call, operand = project.invocation(value), value.operands[0]
        if call and call.intrinsic and not isinstance(operand, Keyword) and not project.rank(operand):
            return [*postfix(operand, project), value.name]
    whole = trimmed_by_substring(value, project)
    return [whole, "trim"] if whole else [value]


def trimmed_by_substring(value: Expression, project: Project) -> Expression | None:
    """The second `text` in `text(1:len_trim(text))`."""
    span = value.operands[0] if isinstance(value, Reference) and len(value.operands) == 1 else None
    if not isinstance(span, Range) or not isinstance(end := span.upper, Reference) or end.name != "len_trim":
        return None
    call, whole = project.invocation(end), end.operands[0]
    is_same = value.key in (f"{whole.key}(:{end.key})", f"{whole.key}(1:{end.key})")
    return whole if is_same and call and call.intrinsic else None


def _format(given: Expression | None, project: Project) -> Expression | str:
    if given is None or given.key == "*":
        return "'*'"
    if not given.key.isdecimal():
        if project.type(given).category != "character" or project.rank(given):
            raise _cannot_wait(given, "this is neither a label nor a string, so the host cannot repeat the output")
        return given
    routine = given.statement.enclosing(Routine)
    found = [line for line in routine.statements if line.label == int(given.key)] if routine else []
    if len(found) != 1 or not found[0].mask.startswith("format") or found[0].line.spliced:
        way_out = "if the preprocessor picks it, pass --cpp with your -D and -I flags"
        raise given.refusal("device-io", "this label does not stand for one FORMAT statement of the routine", way_out)
    text = found[0].code[len("format") :].strip().replace("'", "''")
    return f"'{text}'"


def _check_value(value: Expression, project: Project) -> None:
    found = project.type(value)
    is_number = found.category in ("integer", "real", "complex")
    if found.category not in _RECORDED or (is_number and isinstance(found.kind, int) and found.kind not in (4, 8)):
        way_out = "list its members, or convert it to a kind of 4 or 8 bytes"
        raise value.refusal("device-io", "a device cannot record a value of this type or kind for output", way_out)


def _cannot_wait(place: Node, message: str) -> Refusal:
    way_out = "move it out of the block loop, or remove it with RemoveCalls (`intrinsic_names`)"
    return place.refusal("device-io", message, way_out)
