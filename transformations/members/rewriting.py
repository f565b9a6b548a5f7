"""The edits that carry out the decisions, file by file."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from loki_offload.analysis import Symbol, intrinsic_name, short_name
from loki_offload.fortran import (
    Associate,
    Edit,
    Expression,
    File,
    Keyword,
    Module,
    Reference,
    Routine,
    Statement,
    Unit,
    builder,
    cased,
    declare,
    parse_expression,
    remove,
    replace,
)
from loki_offload.passes import Context, Tasks
from loki_offload.transformations.relinking.text import respelt_list, without
from loki_offload.transformations.single_column.editing.additions import Additions
from loki_offload.transformations.single_column.steps.originals import keep_original, remember
from loki_offload.transformations.syntax import plain
from loki_offload.transformations.twinning import lines_of, renamed, with_original

from .decisions import Decisions
from .links import Links
from .paths import Member, holder_among
from .references import CallSite, References, Rules, Use, first_subscript
from .signatures import Signatures, declarations
from .survey import Dummy, calls_in_driver, name_offset, outermost_routine, tests_of


@dataclass
class _Work:
    """What one file's task needs to know. The dummies are its own and those of its callees."""

    routines: list[str] = field(default_factory=list)  # callers first
    calls: dict[str, list[int]] = field(default_factory=dict)  # by caller
    dummies: list[tuple[Dummy, tuple[Member, ...]]] = field(default_factory=list)
    twins: dict[str, str] = field(default_factory=dict)
    drivers: dict[str, tuple[int, ...]] = field(default_factory=dict)


def rewritten_files(decisions: Decisions, tasks: Tasks, rules: Rules, context: Context) -> Iterator[Edit]:
    by_routine: dict[str, list[tuple[Dummy, tuple[Member, ...]]]] = {}
    for dummy, members in decisions.split.items():
        by_routine.setdefault(dummy.routine, []).append((dummy, members))
    twins, works, path_of = _twin_names(decisions, context), dict[Path, _Work](), decisions.survey.path_of
    known: dict[Path, dict[str, None]] = {}
    for routine in by_routine:
        works.setdefault(path_of(routine), _Work()).routines.append(routine)
        known.setdefault(path_of(routine), {})[routine] = None
    for site in decisions.sites:
        work = works.setdefault(path_of(site.caller), _Work())
        work.calls.setdefault(site.caller, []).append(site.offset)
        known.setdefault(path_of(site.caller), {})[site.callee] = None
        if site.caller in decisions.chosen:
            work.drivers[site.caller] = decisions.chosen[site.caller]
    for path, work in works.items():
        work.dummies = [pair for routine in known[path] for pair in by_routine[routine]]
        work.twins = {routine: twins[routine] for routine in known[path] if routine in twins}
        yield from tasks.run(("rewrite", work), [path], partial(_edits, work, rules))


def _twin_names(decisions: Decisions, context: Context) -> dict[str, str]:
    """No source or earlier step has these words, so they can be made public and imported anywhere."""
    names: dict[str, str] = {}
    sources = context.project.sources
    for routine in sorted(decisions.twins):
        name = stem = f"{short_name(routine)[:40]}_members"
        count = 1
        while name in names.values() or sources.candidates(name) or any(map(sources.has_word, (name, f"{name}_mod"))):
            count += 1
            name = f"{stem}_{count}"
        names[routine] = name
    return names


def _edits(work: _Work, rules: Rules, context: Context) -> list[Edit]:
    project, additions = context.project, Additions(context)
    signatures, links = Signatures(work.dummies, rules.allocatables == "pointers", project), Links(project)
    own = [project.scopes.routine(address) for address in work.routines]
    edits: list[Edit] = []
    callers: dict[Routine, list[Routine]] = {}
    hosts = dict.fromkeys(project.scopes.address(outermost_routine(routine)) for routine in own)
    for address in dict.fromkeys([*work.drivers, *hosts]):
        caller = project.scopes.routine(address)
        if address in work.drivers:
            references = calls_in_driver(caller, work.drivers[address], rules, project)
        else:
            references = References(links, rules, project).read_kernel(caller)
        editor = _BodyEditor(references, signatures, work.twins, additions, context)
        edits += editor.edits(set(work.calls.get(address, ())))
        for site in references.sites:
            callers.setdefault(site.target.routine, []).append(caller)
    for routine in own:
        edits += declarations(routine, signatures, additions)
    edits += additions.edits()
    places: dict[Unit, int] = {}
    twins = [(routine, name) for routine in own if (name := work.twins.get(project.scopes.address(routine)))]
    for order, (routine, name) in enumerate(twins):
        edits += renamed(routine, name)
        if isinstance(routine.parent, Module) and not project.scope(routine.parent).exports(name):
            edits.append(declare(routine.parent, [builder.declaration("public", name)]))
        original = routine.source.text[slice(*lines_of(routine))]
        if rules.originals_are_host_code:
            remember(routine, context)
            original = keep_original(routine, context)
        edits = with_original(routine, name, original, callers.get(routine, []), edits, places, -order)
    return edits


def _as_reference(text: Expression) -> Reference:
    reference = parse_expression(text.statement, text.begin, text.stop)
    assert isinstance(reference, Reference)
    return reference


class _BodyEditor:
    """Inner texts are settled first, as the text of an argument may be written several times."""

    def __init__(
        self,
        references: References,
        signatures: Signatures,
        twins: dict[str, str],
        additions: Additions,
        context: Context,
    ) -> None:
        self._references, self._signatures, self._twins = references, signatures, twins
        self._additions, self._project = additions, context.project
        self._texts: dict[Statement, list[tuple[Expression, str]]] = {}

    def edits(self, passing_members: set[int]) -> Iterator[Edit]:
        for use in self._references.uses:
            if use.dummy in self._signatures and use.dummy.rank:
                self._name_table(use)
            elif use.dummy in self._signatures:
                self._put(use.text, self._spelt(use.dummy, use.member, use.text.statement))
        self._ask_pointers_if_associated()
        self._start_sections()
        for site in reversed(self._references.sites):
            self._call(site, name_offset(site) in passing_members)
        yield from self._without_associations()
        for call, dummy in self._references.omitted.items():
            if dummy in self._signatures:
                self._texts.pop(call, None)
                yield remove(call)
        for texts in self._texts.values():
            yield from (replace(node, text) for node, text in texts if text.lower() != node.code.lower())

    def _name_table(self, use: Use) -> None:
        """The subscripts stay in place, as they may have uses of their own."""
        statement, names = use.text.statement, self._signatures.names(use.dummy)
        named = _as_reference(use.text).parts[0]
        if use.member.role != "status" and named.arguments is None:  # an ASSOCIATE name for an element
            self._put(use.text, self._from_table(use.dummy, use.member, use.text))
            return
        table = names[use.member] if use.member.role != "status" else next(iter(names.values()))
        self._put(statement.fragment(use.text.begin, named.name_stop), cased(statement, table))
        if use.member.role != "status":
            self._put(statement.fragment(named.stop, use.text.stop), cased(statement, f"%{use.member.links[-1].name}"))

    def _from_table(self, dummy: Symbol, member: Member | None, actual: Expression) -> str:
        """For a reference to the whole array, or into one element."""
        statement, designator = actual.statement, self._project.resolve(_as_reference(actual))
        assert designator
        if member is None or member.role == "status":
            return cased(statement, ".true.")
        table = cased(statement, self._signatures.names(dummy)[member])
        picks = [self._text_of(pick) for pick in designator.steps[0].subscripts or ()]
        return builder.subscripted(table, picks) + cased(statement, f"%{member.links[-1].name}") if picks else table

    def _ask_pointers_if_associated(self) -> None:
        asked = self._references.asked_if_allocated
        inquiries = {(argument.statement, argument.begin): inquiry for argument, inquiry in asked.items()}
        for dummy, member, text in self._references.uses if inquiries else ():
            inquiry = inquiries.get((text.statement, text.begin))
            is_dummy = dummy in self._signatures and member in self._signatures.names(dummy)
            if inquiry and is_dummy and self._signatures.is_made_pointer(member):
                self._put(inquiry, self._asked("associated", self._text_of(text), text.statement))

    def _start_sections(self) -> None:
        starts = {(each.statement, each.parts[-1].name_stop): each for each in self._references.sequence_starts}
        for dummy, member, text in self._references.uses if starts else ():
            element = starts.get((text.statement, text.stop))
            is_dummy = dummy in self._signatures and member in self._signatures.names(dummy)
            if element and is_dummy and (member.is_table or self._signatures.is_made_pointer(member)):
                self._put(first_subscript(element), f"{self._text_of(first_subscript(element))}:")

    def _put(self, node: Expression, text: str) -> None:
        texts = self._texts.setdefault(node.statement, [])
        texts[:] = [(inner, own) for inner, own in texts if not node.begin <= inner.begin < node.stop]
        texts.append((node, text))

    def _text_of(self, node: Expression) -> str:
        inner = (pair for pair in self._texts.get(node.statement, ()) if node.begin <= pair[0].begin < node.stop)
        code, text, position = node.statement.code, "", node.begin
        for part, own in sorted(inner, key=lambda pair: pair[0].begin):
            text, position = text + code[position : part.begin] + own, part.stop
        return text + code[position : node.stop]

    def _spelt(self, dummy: Symbol, member: Member, place: Statement) -> str:
        names = self._signatures.names(dummy)
        holder = holder_among(names, member)
        assert holder
        text = names[holder] + member.beyond(holder)
        if member.role == "status" and holder.role != "status":
            text = self._asked(member.links[-1].test, text, place)
        return cased(place, text)

    def _asked(self, test: str, text: str, place: Statement) -> str:
        return builder.reference(cased(place, intrinsic_name(test, place, self._project.scopes)), [text])

    def _call(self, site: CallSite, passes_members: bool) -> None:
        reference, callee = site.invocation.reference, site.target.routine
        statement, symbols = reference.statement, self._project.scope(callee).symbols
        for name, part in site.parts.items():
            if part.dummy in self._signatures and not (passes_members and symbols[name] in self._signatures):
                self._put(
                    site.target.arguments[name], self._spelt(part.dummy, Member(part.links, "remainder"), statement)
                )
        if not passes_members:
            return
        written = {plain(argument): argument for argument in site.invocation.arguments}
        texts: dict[Expression, list[str]] = {}
        others: list[str] = []
        by_keyword = False
        for name in callee.dummies:
            actual = site.target.arguments.get(name)
            argument = written.get(actual) if actual else None
            by_keyword = by_keyword or actual is None or isinstance(argument, Keyword)
            if symbols[name] in self._signatures:
                pairs = list(self._members_for(symbols[name], site))
            elif actual and (argument is None or site.invocation.object):
                pairs = [(name, self._text_of(actual))]
            else:
                continue
            listed = [f"{cased(statement, new)}={text}" if by_keyword else text for new, text in pairs]
            if argument is None or site.invocation.object:
                others += listed
            else:
                texts[argument] = listed
        last = reference.parts[-1]
        name_node = statement.fragment(reference.begin, last.name_stop)
        called = cased(statement, self._callee_name(callee, statement)) or name_node.code
        if site.invocation.object or others:
            kept = [] if site.invocation.object else site.invocation.arguments
            given = [text for argument in kept for text in texts.get(argument, [self._text_of(argument)])]
            self._put(reference, builder.reference(called, [*given, *others]))
            return
        self._put(name_node, called)
        for node, text in respelt_list(site.invocation.arguments, texts):
            self._put(node, text)

    def _members_for(self, dummy: Symbol, site: CallSite) -> Iterator[tuple[str, str]]:
        """The new dummies that get an argument, each with its text."""
        actual, part = site.target.arguments.get(dummy.name), site.parts.get(dummy.name)
        statement = site.invocation.reference.statement
        for member, name in self._signatures.names(dummy).items():
            is_own_status = member.role == "status" and len(member.links) == 1
            if actual is None:
                yield from [(name, cased(statement, ".false."))] if is_own_status else ()
            elif part and part.dummy in self._signatures and part.dummy.rank:
                yield name, self._from_table(part.dummy, member.seen_from(part.links), actual)
            elif part and part.dummy in self._signatures:
                seen = member.seen_from(part.links)
                yield name, self._spelt(part.dummy, seen, statement) if seen else cased(statement, ".true.")
            elif member.role != "status":
                yield name, self._text_of(actual) + cased(statement, member.path)
            elif tests := tests_of(actual, self._project) if is_own_status else [member.links[-1].test]:
                yield name, self._asked(tests[0], self._text_of(actual) + cased(statement, member.path), statement)
            else:
                yield name, cased(statement, ".true.")

    def _callee_name(self, callee: Routine, place: Statement) -> str:
        """That of the twin, if there is one."""
        name, caller = self._twins.get(self._project.scopes.address(callee), ""), place.enclosing(Routine)
        assert caller
        if not name or isinstance(callee.parent, Routine) or callee.holds(place):
            return name
        module = f"{name}_mod" if isinstance(callee.parent, File) or callee.parent is None else callee.parent.name
        return self._additions.spelt(caller, f"{module}${name}")

    def _without_associations(self) -> Iterator[Edit]:
        gone = {selector for selector, part in self._references.selectors.items() if part.dummy in self._signatures}
        for construct in dict.fromkeys(selector.statement.parent for selector in self._references.selectors):
            assert isinstance(construct, Associate)
            selectors = list(construct.selectors.values())
            if gone.issuperset(selectors):
                yield from (remove(construct.header), remove(construct.last))
                continue
            header, starts = construct.header, [construct.header.mask.index("(") + 1]
            starts += (header.mask.index(",", selector.stop) + 1 for selector in selectors[:-1])
            items = [
                header.fragment(len(header.mask) - len(header.mask[start:].lstrip()), selector.stop)
                for start, selector in zip(starts, selectors, strict=True)
            ]
            yield from without(header, items, [place for place, selector in enumerate(selectors) if selector in gone])
