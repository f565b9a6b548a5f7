"""The Fortran module that records and replays messages. Each file gets the parts that it uses, so no build changes."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path

from loki_offload.analysis import MAX_NAME_LENGTH
from loki_offload.fortran import Edit, File, Routine, Unit, builder, insert_before
from loki_offload.passes import Context, fingerprint

from ..editing.additions import Additions

# The sections of the template that each name needs.
_SECTIONS = {
    **dict.fromkeys(("start", "is_filled", "leave"), ("block",)),
    **dict.fromkeys(("start_column", "next_loop", "join"), ("columns",)),
    **dict.fromkeys(("end", "apply", "put"), ("record",)),
    **dict.fromkeys(("write", "flush"), ("write", "record", "put_text")),
    **dict.fromkeys(("format", "end_in", "end_as"), ("string", "record", "put_text")),
    **dict.fromkeys(("offer", "choose", "take"), ("offer", "record", "take_interface")),
    **dict.fromkeys(("open", "replay"), ("host", "host_types")),
    **dict.fromkeys(("character", "integer", "real", "logical"), ("arguments",)),
    "abort": ("abort", "record"),
    "fill_in": ("fill_in",),
}
_BODY = ("block", "columns", "record", "write", "string", "abort", "offer", "put_text")
_BITS = "transfer(real({}, real64), 0_int64)"
# For each type its specifics, each with its declaration and the number and values of its words.
_PUTS = {
    "integer": {f"int{bits}": (f"integer(kind=int{bits})", "1, int(value, int64), 0_int64") for bits in (32, 64)},
    "real": {f"real{bits}": (f"real(kind=real{bits})", f"2, {_BITS.format('value')}, 0_int64") for bits in (32, 64)},
    "complex": {
        f"complex{bits}": (f"complex(kind=real{bits})", f"2, {_BITS.format('value')}, {_BITS.format('aimag(value)')}")
        for bits in (32, 64)
    },
    "logical": {"logical": ("logical", "1, merge(1_int64, 0_int64, value), 0_int64")},
    "character": {"text": ("character(len=*)", "")},
}
_ARGUMENTS = {
    "character": ("character(len=:), allocatable", "item%text"),
    "integer": ("integer(kind=int64)", "item%whole"),
    "real": ("real(kind=real64)", "real(item%number)"),
    "logical": ("logical", "item%whole /= 0"),
}
# An output list whose types are picked at run time, by loops of one turn or none.
_LISTED = {
    "int32": "int(items(k)%whole, int32)",
    "int64": "items(k)%whole",
    "real32": "real(items(k)%number, real32)",
    "real64": "real(items(k)%number)",
    "complex32": "cmplx(items(k)%number, kind=real32)",
    "complex64": "items(k)%number",
    "logical": "items(k)%whole /= 0",
    "text": "items(k)%text",
}
_ITEMS, _ATOMIC = re.compile(r"\{items (\d)\}"), re.compile(r"\{((?:end )?atomic[a-z ]*)\}")


class Runtime:
    """That of one file."""

    def __init__(self, file: File, context: Context, additions: Additions) -> None:
        self._file, self._additions, self._is_openacc = file, additions, context.directive == "openacc"
        unit = next(element for element in file.body if isinstance(element, Unit))
        self._module = f"loki_messages_{unit.name or 'main'}"  # a unit's name is unique in a program
        if len(self._module) > MAX_NAME_LENGTH or context.project.sources.defining(self._module):
            self._module = f"{self._module[: MAX_NAME_LENGTH - 9]}_{fingerprint(self._module)[:8]}"
        self._used: set[str] = set()
        self._ranks: dict[str, int] = {}

    def name(self, routine: Routine, name: str) -> str:
        """What a routine calls `loki_<name>`."""
        self._used.add(name)
        return self._additions.spelt(routine, f"{self._module}$loki_{name}")

    def put(self, routine: Routine, category: str, rank: int) -> str:
        """The generic that records a value. What is not known may be of any type."""
        for known in [category] if category else _PUTS:
            self._ranks[known] = max(rank, self._ranks.get(known, 0))
        return self.name(routine, "put")

    def edits(self) -> Iterator[Edit]:
        if self._used:
            yield insert_before(self._file.body[0], [*map(self._spelt, self._lines()), ""])

    def _lines(self) -> Iterator[str]:
        wanted = {section for name in self._used for section in _SECTIONS.get(name, ())}
        wanted |= {"put_text"} if "character" in self._ranks else set()
        puts = dict(self._puts())
        body = [line for section in _BODY if section in wanted for line in _template()[section]]
        body += (line for lines in puts.values() for line in lines)
        body += (
            line for section in ("host", "fill_in", "arguments") if section in wanted for line in _template()[section]
        )
        for name in (name for name in _ARGUMENTS if name in self._used):
            body += _filled("argument", name=name, type=_ARGUMENTS[name][0], value=_ARGUMENTS[name][1])
        yield from _template()["start"]
        yield from _filled("put_interface", puts=", ".join(puts)) if puts else ()
        yield from (
            line for section in ("take_interface", "host_types") if section in wanted for line in _template()[section]
        )
        yield from ["contains", *body[1:]] if body else ()
        yield from _template()["end"]

    def _puts(self) -> Iterator[tuple[str, list[str]]]:
        for category, highest in sorted(self._ranks.items()):
            for name, (declared, words) in _PUTS[category].items():
                yield f"put_{name}", _filled("put_scalar", name=name, type=declared, words=words) if words else []
                for rank in range(1, highest + 1):
                    shape = {"colons": ",".join(":" * rank), "slice": ",".join([*":" * (rank - 1), "i"])}
                    inner = f"{name}_{rank - 1}" if rank > 1 else name
                    yield (
                        f"put_{name}_{rank}",
                        _filled("put_array", name=name, type=declared, rank=rank, inner=inner, **shape),
                    )

    def _spelt(self, line: str) -> str:
        loops = (f"({value}, j = 1, merge(1, 0, items(k)%tag == is_{name}))" for name, value in _LISTED.items())
        line = _ITEMS.sub(lambda found: f"({', '.join(loops)}, {builder.loop_control('k', found[1], 'n')})", line)
        return _ATOMIC.sub(r"!$acc \1" if self._is_openacc else r"!$omp \1", line).replace("{module}", self._module)


def _filled(section: str, **values: object) -> list[str]:
    return [line.format(**values) for line in _template()[section]]


@cache
def _template() -> Mapping[str, list[str]]:
    text = Path(__file__).with_name("runtime.F90.in").read_text(encoding="utf-8")
    _, *sections = re.split(r"(?m)^!> ", text)
    return {name: lines for name, *lines in map(str.splitlines, sections)}
