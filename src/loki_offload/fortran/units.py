"""Files, modules, routines, derived types and interface blocks."""

from __future__ import annotations

import re
from typing import cast

from loki_offload.diagnostics import Diagnostic
from loki_offload.fortran.brackets import closing, items, outside
from loki_offload.fortran.declarations import Declaration, Entity, Specification, Storage, TypeSpec, read_type
from loki_offload.fortran.lazy import cached_property
from loki_offload.fortran.nodes import Construct, Element, Expression, Statement
from loki_offload.fortran.statements import Assignment, Include, Preprocessor

_PREFIX = re.compile(r"(pure|impure|elemental|recursive|non_recursive|module|simple|attributes\s*\([^)]*\))\s*")
_ROUTINE = re.compile(r"(subroutine|function)(\s*)([a-z][\w$]*)\s*")
_OTHER_ROUTINE = re.compile(r"(program|module\s*procedure)(\s*)([a-z_][\w$]*)")


class Contains(Specification):
    pass


class Unit(Construct):
    """A construct with a scope of its own. A CONTAINS statement opens its second branch."""

    is_unit = True

    def __init__(self, header: Statement, name: str = "") -> None:
        super().__init__(header, name)
        self.problems: list[Diagnostic] = []
        # Preprocessor lines whose branches open or close constructs, so that the tree shows only one build.
        self.irregular: list[Statement] = []

    @cached_property
    def routines(self) -> list[Routine]:
        """The routines directly in it."""
        return [element for branch in self.branches for element in branch.body if isinstance(element, Routine)]

    @cached_property
    def statements(self) -> list[Statement]:
        """Its own statements in source order, with the headers and ends of constructs."""
        return list(self.find(Statement))


class File(Unit):
    """A whole source. Its body also holds statements outside any unit, as in an included file."""

    def all_routines(self) -> list[Routine]:
        """Every routine that it defines, at any depth."""
        found: list[Routine] = []
        pending: list[Element] = list(reversed(self.body))
        while pending:
            unit = pending.pop()
            if isinstance(unit, Routine):
                found.append(unit)
            if isinstance(unit, Routine | Module):
                pending += reversed(unit.routines)
        return found

    def release(self) -> None:
        """End its use. Without their cycles its nodes are freed at once, which costs a third of finding them later."""
        pending: list[Construct] = [self]
        for construct in pending:
            for child in construct.children():
                child._release() if isinstance(child, Statement) else pending.append(cast("Construct", child))
            del construct.branch, construct.branches, construct.header, construct.footer
            vars(construct).clear()

    @cached_property
    def macros(self) -> dict[str, str]:
        """The macros that it defines, with the text of all their definitions."""
        found: dict[str, str] = {}
        if "define" in self.source.text:
            for name, text in re.findall(r"^[ \t]*#[ \t]*define[ \t]+(\w+)((?:.*\\\r?\n)*.*)", self.source.text, re.M):
                found[name] = f"{found.get(name, '')} {text}"
        return found


class Module(Unit):
    """A module, a submodule or BLOCK DATA."""

    @property
    def extends(self) -> str:
        """The module or submodule that a submodule belongs to."""
        found = re.match(r"submodule\s*\((?:.*:)?\s*([\w$]+)", self.header.mask)
        return found.group(1) if found else ""

    @cached_property
    def plain_parts(self) -> tuple[dict[str, list[Entity]], list[Element]] | None:
        """The entities of each name, and all other elements. None if more than its declarations shape its variables."""
        entities: dict[str, list[Entity]] = {}
        others = []
        for element in (element for branch in self.branches for element in branch.body):
            if isinstance(element, Storage | Include | Assignment):
                return None
            if isinstance(element, Declaration) and not element.sets_access:
                for entity in element.entities:
                    entities.setdefault(entity.name, []).append(entity)
            else:
                others.append(element)
        return entities, others


class Signature:
    """What the first statement of a routine says."""

    def __init__(self, header: Statement) -> None:
        mask, position = header.mask, 0
        self.prefixes: set[str] = set()
        self.type: TypeSpec | None = None
        self.arguments: list[Expression] = []
        found = _OTHER_ROUTINE.fullmatch(mask)
        while not found and not (found := _ROUTINE.match(mask, position)):
            if prefix := _PREFIX.match(mask, position):
                self.prefixes.add(prefix.group(1))
                position = prefix.end()
                continue
            spec, position = read_type(header, position)
            if spec is None:
                break
            self.type, position = spec, len(mask) - len(mask[position:].lstrip())
        self.kind = found.group(1).split()[-1] if found else ""
        self.name = self.result = found.group(3) if found else ""
        self.name_node = header.fragment(*found.span(3)) if found else header.fragment(0, 0)
        rest = mask[found.end() :] if found else ""
        if found and rest.startswith("("):
            end = closing(mask, found.end())
            self.arguments = [header.fragment(*span) for span in items(mask, found.end() + 1, end)]
            rest = mask[end + 1 :].strip()
        elif self.kind == "function":
            self.kind = ""
        if found and not found.group(2) and not header.source.fixed_form:
            self.kind = ""  # `real functional(n)`
        if rest and not re.match(r"result|bind", rest):
            self.kind = ""
        if result := re.search(r"result\s*\(\s*([\w$]+)", rest):
            self.result = result.group(1)


class Routine(Unit):
    """A subroutine, function or main program, or the body of an interface."""

    def __init__(self, header: Statement, signature: Signature) -> None:
        super().__init__(header, signature.name)
        self.signature = signature

    @cached_property
    def dummies(self) -> list[str]:
        return [argument.key for argument in self.signature.arguments]

    @cached_property
    def changed_macros(self) -> frozenset[str]:
        """Those that it defines or undefines, so that a test of one may come out otherwise at another place."""
        settings = (line.code for line in self.find(Preprocessor) if line.keyword in ("define", "undef"))
        return frozenset(name for line in settings for name in re.findall(r"\w+", line)[1:2])

    @property
    def is_function(self) -> bool:
        return self.signature.kind == "function"

    @property
    def is_interface(self) -> bool:
        return isinstance(self.parent, Interface)

    @cached_property
    def qualified_name(self) -> str:
        """`module#name`, or `#name` outside a module, as in configurations."""
        host = self.parent
        if isinstance(host, Routine):
            return f"{host.qualified_name}#{self.name}"
        return f"{host.name if isinstance(host, Module) else ''}#{self.name}"


class TypeDefinition(Unit):
    @cached_property
    def extends(self) -> str:
        mask = self.header.mask
        found = re.search(r"extends\s*\(\s*([\w$]+)", mask[: max(outside(mask, "::"), 0)])
        return found.group(1) if found else ""


class Interface(Unit):
    """An interface block. It has a name if it is generic."""
