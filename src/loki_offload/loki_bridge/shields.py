"""Other spellings of ordinary constructs that Loki misreads, and the way back from those that are not Fortran."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from loki_offload.fortran import Declaration, If, Module, Routine, Select, SelectType, Statement, Where
from loki_offload.fortran.brackets import closing, items, outside
from loki_offload.fortran.constructs import End, Loop, LoopHeader
from loki_offload.fortran.declarations import TYPE_KEYWORD, Entity
from loki_offload.fortran.reader import masked

MARK = "!loki-offload:"
FILLER = f"{MARK}filler"
# A `!$` line is a comment to Loki, which would hide it from the pass.
OPENMP_ONLY = ("#define LOKI_OFFLOAD_OPENMP", "#undef LOKI_OFFLOAD_OPENMP")
STRING = re.compile(r"""(?:'[^']*')+|(?:"[^"]*")+""")
_MACRO = re.compile(rf"{STRING.pattern}|\b__(FILE|FILENAME|LINE|DATE|VERSION)__\b")
_SHIELDED_MACRO = re.compile(r"\bLOKI_OFFLOAD_(FILE|FILENAME|LINE|DATE|VERSION)_\b")
_NAMELESS_END = re.compile(r"end\s*(?:subroutine|function|module)?")
_UNNAMED = ", name='LOKI_OFFLOAD_UNNAMED'"  # Loki drops a BIND(C) that gives no name
_DOUBLE = "(KIND=KIND(0.0D0))"
_OLD_TYPE = re.compile(
    r"double\s*(precision|complex)\s*|(integer|real|logical|complex|character)\s*\*\s*(\d+|(?=\())\s*|byte\b\s*"
)


def shielded(statement: Statement, added: Mapping[str, list[str]]) -> list[str]:
    """Lines that mean what a statement means, without its label. `added` are further attributes of its names."""
    code = statement.code
    if isinstance(statement, Declaration) and statement.type:
        return list(_declarations(statement, added))
    if isinstance(statement, Declaration) and statement.mask.startswith(("external", "enumerator")):
        keyword = next(iter(statement.attributes)).upper()
        return [f"{keyword} :: {entity.node.code}" for entity in statement.entities if entity.name not in added]
    unit = statement.parent
    if isinstance(unit, Routine | Module) and statement is unit.footer and _NAMELESS_END.fullmatch(statement.mask):
        # Loki's first scan needs to be told what ends.
        return [f"END {unit.signature.kind.upper() if isinstance(unit, Routine) else 'MODULE'} {unit.name}"]
    if isinstance(unit, Routine) and statement is unit.header:
        if spec := unit.signature.type:
            code = code.replace(spec.code, f"{_modern_type(spec.code)} ", 1)
        return [re.sub(r"(?i)\bbind\s*\(\s*c\s*\)", f"BIND(c{_UNNAMED})", code)]
    if statement.mask.startswith("data") and not statement.executable:
        return list(_data_sets(statement))
    return [code, FILLER] if _needs_filler(statement) else [code]


def _needs_filler(statement: Statement) -> bool:
    """Loki's transformers drop a branch that is or becomes empty, and the bodies after it move up."""
    construct, branch = statement.parent, statement.branch
    if not construct or not branch or statement is not branch.header or construct.inline:
        return False
    if isinstance(construct, Select | SelectType):
        return statement is not construct.header
    return isinstance(construct, Where) or (isinstance(construct, If) and not branch.body)


def labelled(statement: Statement, lines: list[str]) -> list[str]:
    """Put the label back. Loki keeps none on END or PRINT, but does on CONTINUE."""
    label, construct = statement.label, statement.parent
    if label is None:
        return lines
    loops = (each.header for each in statement.ancestors() if isinstance(each, Loop))
    ends_loop = any(isinstance(header, LoopHeader) and header.end_label == label for header in loops)
    if ends_loop or (not statement.executable and not isinstance(statement, End)) or statement.mask == "continue":
        return [f"{label} {lines[0]}", *lines[1:]]
    if not isinstance(statement, End) or isinstance(construct, Loop):
        return [f"{label} CONTINUE", *lines]
    if isinstance(construct, Routine):
        return [f"{label} CONTINUE", *lines] if len(construct.branches) == 1 else [f"{label} {lines[0]}"]
    return [*lines, f"{label} CONTINUE"]


def plain_literals(code: str) -> str:
    """Loki misreads doubled double quotes, and puts values of its own in the place of some macros."""

    def respelt(found: re.Match[str]) -> str:
        text = found.group()
        if found.group(1):
            return f"LOKI_OFFLOAD_{found.group(1)}_"
        if text[0] == '"' and '""' in text[1:-1]:
            return "'" + text[1:-1].replace('""', '"').replace("'", "''") + "'"
        return text

    return _MACRO.sub(respelt, code) if "__" in code or '""' in code else code


def unshielded(line: str) -> str:
    """A line of Loki's in the user's terms."""
    if "LOKI_OFFLOAD_" in line:
        line = _SHIELDED_MACRO.sub(r"__\1__", line.replace(_UNNAMED, ""))
    if _DOUBLE in line and (index := masked(line).find(f"real{_DOUBLE.lower()}")) >= 0:
        line = f"{line[:index]}DOUBLE PRECISION{line[index + len('real' + _DOUBLE) :]}"
    return line


def _modern_type(code: str) -> str:
    old = _OLD_TYPE.match(code.lower())
    if not old:
        return code
    double, keyword, size = old.groups()
    if double:
        return f"{'REAL' if double == 'precision' else 'COMPLEX'}{_DOUBLE}"
    if not keyword:
        return "INTEGER(KIND=1)"
    if keyword == "character":
        return f"CHARACTER(LEN={size or code[old.end() + 1 : -1]})"
    return f"{keyword.upper()}(KIND={int(size) // 2 if keyword == 'complex' else size})" if size else code


def _declarations(statement: Declaration, added: Mapping[str, list[str]]) -> Iterator[str]:
    """Loki gives all names of a statement one length and one DIMENSION, so those with their own are set apart."""
    assert statement.type
    code, mask, entities = statement.code, statement.mask, statement.entities
    colons = outside(mask, "::")
    if not entities or not TYPE_KEYWORD.match(mask) or len(entities) != len(items(mask, entities[0].span[0])):
        yield code
        return
    kind = _modern_type(statement.type.code)
    attributes = [code[start:end] for start, end in items(mask, len(statement.type.code), max(colons, 0))]
    overrides = "dimension" in statement.attributes and any(entity.own_shape for entity in entities)
    if not overrides and not added and not any(_own_length(entity) for entity in entities):
        same = kind == statement.type.code
        yield code if same else f"{', '.join([kind, *attributes])} :: {code[entities[0].span[0] :]}"
        return
    for entity in entities:
        own_kind, text = kind, entity.node.code
        if (length := _own_length(entity)) and statement.type.keyword == "character" and "kind" not in kind.lower():
            own_kind = _modern_type(f"character{code[length[0] : length[1]]}")
            text = code[entity.span[0] : length[0]] + code[length[1] : entity.span[1]]
        kept = [each for each in attributes if not (entity.own_shape and each.lower().startswith("dimension"))]
        kept += added.get(entity.name, [])
        yield f"{', '.join([own_kind, *kept])} :: {text}"


def _own_length(entity: Entity) -> tuple[int, int] | None:
    mask = entity.declaration.mask
    after = entity.own_shape[1] + 1 if entity.own_shape else entity.span[0] + len(entity.name)
    found = re.compile(r"\s*(\*\s*)(\d+|\()").match(mask, after, entity.span[1])
    if not found:
        return None
    return found.start(1), closing(mask, found.start(2)) + 1 if found.group(2) == "(" else found.end()


def _data_sets(statement: Statement) -> Iterator[str]:
    """Loki prints each list of a DATA statement as a statement of its own."""
    start = len("data")
    while (opening := outside(statement.mask, "/", start)) > 0:
        end = outside(statement.mask, "/", opening + 1) + 1
        if not end:
            break
        yield f"DATA {statement.code[start:end].lstrip(', ')}"
        start = end
    if statement.code[start:].strip():
        yield f"DATA {statement.code[start:]}"
