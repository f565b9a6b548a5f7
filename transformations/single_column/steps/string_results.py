"""Turns a function whose string result has a run-time length into a subroutine that fills a string of its caller."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from loki_offload.analysis import Symbol, is_hidden
from loki_offload.fortran import (
    Constructor,
    Edit,
    Expression,
    Forall,
    If,
    InputOutput,
    Keyword,
    Loop,
    Reference,
    Routine,
    Statement,
    Where,
    builder,
    cased,
    insert_after,
    insert_before,
    replace,
    replace_lines,
)
from loki_offload.fortran.brackets import closing
from loki_offload.fortran.words import names_in
from loki_offload.passes import Context
from loki_offload.transformations.notes import plain_data
from loki_offload.transformations.relinking.text import mentions, statements_in

from ..editing.additions import Additions
from ..editing.signatures import add_dummies, demote_prefix
from ..model.characters import character_length, character_type, has_default_kind
from ..model.device_code import Body, DeviceCode, Site, routine_of, start_of
from ..model.relevance import only_with
from ..sizing.string_lengths import longest, longest_result, result_of
from ..sizing.upper_bounds import at_most
from .base import Step


@plain_data
class _Found:
    """The fact that some kernel is such a function."""


@plain_data
class _Outputs:
    """A note of the dummies that take the place of a function's result."""

    text: str
    length: str


class FindStringResults(Step):
    needs_notes = False

    @only_with("character")
    def edit(self, code: DeviceCode) -> Iterable[Edit]:
        if any(_has_string_result(kernel, code) for kernel in code.kernels):
            code.context.facts.add("", _Found())
        return ()


class PassStringResults(Step):
    """A compiler would take such a result from the heap. The caller's string is a local like any other."""

    def is_due(self, context: Context) -> bool:
        return context.facts.has(_Found, "")

    def edit(self, code: DeviceCode) -> Iterator[Edit]:
        additions = Additions(code.context)
        for body in code.bodies:
            renaming: dict[str, str] = {}
            if isinstance(body, Routine) and _has_string_result(body, code):
                yield from _as_subroutine(body, renaming, code, additions)
            sites = [site for site in code.sites[body] if code.noted(_Outputs, site.callee)]
            calls = _Calls(body, sites, renaming, code, additions)
            for statement in dict.fromkeys(site.statement for site in sites):
                yield from calls.edits(statement)
            others = set(statements_in(body) if renaming and isinstance(body, Routine) else ()) - calls.restated
            for statement in sorted(others - {body.header, body.last}, key=lambda each: each.start):
                yield from (replace(place, text) for place, text in calls.renamings(statement))
        yield from additions.edits()


def _has_string_result(kernel: Routine, code: DeviceCode) -> bool:
    result = result_of(kernel, code) if kernel.is_function else None
    if not (result and character_length(result)) or result.rank or result.is_indirect or not has_default_kind(result):
        return False
    sources = (result.scope.lookup(name) for name in names_in(character_length(result)))
    return any(isinstance(source, Symbol) and "parameter" not in source.attributes for source in sources)


def _as_subroutine(
    function: Routine, renaming: dict[str, str], code: DeviceCode, additions: Additions
) -> Iterator[Edit]:
    header, signature, result = function.header, function.signature, result_of(function, code)
    name, length = result.spelling, additions.name(function, "loki_length")
    if result.name == function.name:
        name = renaming[result.name] = cased(function, additions.name(function, "loki_result"))
    before = header.mask[: signature.name_node.begin]
    yield replace(header.fragment(before.rindex("function"), len(before)), cased(function, "subroutine "))
    if signature.type:
        start = header.code.index(signature.type.code)
        stop = len(before) - len(before[start + len(signature.type.code) :].lstrip())
        yield replace(header.fragment(start, stop), "")
        additions.declare(function, builder.declaration(character_type(result), name))
    if clause := re.search(r"\s*result\s*\([^()]*\)", header.mask[signature.name_node.stop :]):
        yield replace(header.fragment(*(signature.name_node.stop + end for end in clause.span())), "")
    if "elemental" in signature.prefixes:
        yield from demote_prefix(function, pure=True)
    yield from add_dummies(function, [name, length])
    yield replace(function.last, cased(function, builder.end("subroutine", signature.name_node.code)))
    additions.declare(function, builder.declaration("intent(out)", name))
    additions.declare(function, builder.declaration(["integer", "intent(out)"], length))
    measuring = builder.assignment(length, additions.intrinsic(function, "len", name))
    yield insert_before(next(iter(code.elements(function)), function.last), [measuring])
    code.note(function, _Outputs(name, length))


class _Calls:
    """Puts calls before the statements of a body that refer to such functions."""

    def __init__(
        self, body: Body, sites: list[Site], renaming: dict[str, str], code: DeviceCode, additions: Additions
    ) -> None:
        self._body, self._sites, self._renaming, self._code, self._additions = body, sites, renaming, code, additions
        self._routine = routine_of(body)
        self.restated: set[Statement] = set()

    def renamings(self, statement: Statement) -> Iterator[tuple[Expression, str]]:
        """For the result of the body itself, which can no longer have its name."""
        for place in mentions(statement, self._renaming):
            if self._code.project.lookup(place.key, statement) is result_of(self._routine, self._code):
                yield place, self._renaming[place.key]

    def edits(self, statement: Statement) -> Iterator[Edit]:
        construct, lines = statement.parent, list[str]()
        assert construct and statement.branch
        is_header = statement.branch.header is statement
        is_else_if = is_header and isinstance(construct, If) and construct.header is not statement
        is_while = is_header and isinstance(construct, Loop) and not construct.control
        is_masked = any(isinstance(each, Where | Forall) for each in statement.ancestors())
        is_stated = statement in self._code.statements(self._body)
        lists = (part for whole in statement.expressions for part in whole.find(Constructor))
        loops = [part for part in lists if InputOutput.implied_loop(part)]
        is_masked = is_masked or any(loop.holds(site.invocation.reference) for loop in loops for site in self._sites)
        if is_masked or not is_stated or (is_else_if and construct.name):
            message = "a string of run-time length comes from a function here, and a device has no stack for that"
            raise statement.refusal("cannot-hoist", message, "assign it to a variable in a statement of its own")
        self.restated.add(statement)
        if not (is_else_if or is_while):
            changes = self._changes(statement.fragment(0, len(statement.code)), lines)
            yield insert_before(start_of(statement), lines)
            yield from (replace(place, cased(statement, text)) for place, text in changes)
            return
        keyword = re.search(r"(while|if)\s*\(", statement.mask)
        assert keyword
        end = closing(statement.mask, keyword.end() - 1)
        test = self._text(statement.fragment(keyword.end(), end), lines)
        if is_while:
            opening = len(statement.mask[: keyword.start()].rstrip(", "))
            yield replace(statement.fragment(opening, end + 1), "")
            yield insert_after(statement, [*lines, builder.guarded(builder.expression(".not. {}", test), "exit")])
        else:
            yield replace_lines(statement, ["else", *builder.indented([*lines, builder.if_then(test)])])
            yield insert_before(construct.last, [builder.end("if")])

    def _changes(self, part: Expression, lines: list[str]) -> list[tuple[Expression, str]]:
        """The new text for pieces of a statement. The calls that must come first are added to `lines`."""
        statement, found = part.statement, list[tuple[Expression, str]]()

        def is_free(piece: Expression) -> bool:
            is_taken = any(other.begin <= piece.begin < other.stop for other, _ in found)
            return part.begin <= piece.begin and piece.stop <= part.stop and not is_taken

        own = (site for site in self._sites if site.statement is statement)
        for site in sorted(own, key=lambda each: each.invocation.reference.begin):
            if is_free(site.invocation.reference):
                found.append((site.invocation.reference, self._call(site, lines)))
        return [*found, *(pair for pair in self.renamings(statement) if is_free(pair[0]))]

    def _text(self, part: Expression, lines: list[str]) -> str:
        text = part.code
        for place, new in sorted(self._changes(part, lines), key=lambda pair: -pair[0].begin):
            text = text[: place.begin - part.begin] + new + text[place.stop - part.begin :]
        return text

    def _call(self, site: Site, lines: list[str]) -> str:
        routine, reference, given = self._routine, site.invocation.reference, site.invocation.arguments
        (outputs,) = self._code.noted(_Outputs, site.callee)
        arguments = [self._argument(each, lines) for each in given]
        text, length = (self._additions.name(routine, f"loki_{wish}") for wish in (site.callee.name, "length"))
        room = self._additions.spelt(routine, self._room(site))
        self._additions.declare(routine, builder.declaration(f"character(len={room})", text))
        self._additions.declare(routine, builder.declaration("integer", length))
        by_keyword = len(given) < len(site.callee.dummies) or any(isinstance(each, Keyword) for each in given)
        arguments += [f"{outputs.text}={text}", f"{outputs.length}={length}"] if by_keyword else [text, length]
        name = site.statement.code[reference.begin : reference.parts[-1].name_stop]
        # The callee may set only a part, and what follows that must not seem to come from another column.
        lines += [builder.assignment(text, "''"), builder.call(builder.reference(name, arguments))]
        return self._start(text, length, room, reference)

    def _start(self, string: str, length: str, room: str | None, place: Expression) -> str:
        """A kernel may size a string of its own by this one. MIN then shows how much the driver must allocate."""
        sites = (site for site in self._code.sites[self._body] if site.statement is place.statement)
        given = (actual for site in sites for actual in site.target.arguments.values())
        if room and any((actual.begin, actual.stop) == (place.begin, place.stop) for actual in given):
            length = self._additions.intrinsic(self._routine, "min", length, room)
        return builder.subscripted(string, [builder.triplet(1, length)])

    def _argument(self, given: Expression, lines: list[str]) -> str:
        """TRIM would take its result from the heap too."""
        if isinstance(given, Keyword):
            return f"{given.name}={self._argument(given.value, lines)}"
        project = self._code.project
        is_trim = isinstance(given, Reference) and given.name == "trim" and len(given.operands) == 1
        if is_trim and not is_hidden("trim", given.statement, project.scopes):
            inner = given.operands[0]
            if isinstance(inner, Reference) and inner.is_name:
                name = self._text(inner, lines)
                length = self._additions.intrinsic(self._routine, "len_trim", name)
                room = longest(inner, self._body, self._code)
                return self._start(name, length, room and self._additions.spelt(self._routine, room), given)
        return self._text(given, lines)

    def _room(self, site: Site) -> str:
        code, body, reference = self._code, self._body, site.invocation.reference
        is_scalar = "elemental" not in site.callee.signature.prefixes or not code.project.rank(reference)
        most = longest_result(site, code) if is_scalar else None
        room = most and at_most(most, site.statement, body, code)
        meanings = (code.project.lookup(name.rpartition("$")[2], site.statement) for name in names_in(room or ""))
        varies = any(isinstance(each, Symbol) and "parameter" not in each.attributes for each in meanings)
        if not room or (varies and isinstance(body, Loop)):
            message = f"nothing limits the length of the string that `{site.callee.name}` gives here"
            way_out = "make the call in a kernel, with scalar variables that have a declared length, or a bound"
            raise reference.refusal("cannot-hoist", message, way_out)
        return room
