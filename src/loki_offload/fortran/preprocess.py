"""C preprocessing of Fortran. Lines that hold no macro are copied, and pcpp is loaded only for the others."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from loki_offload.diagnostics import Diagnostic
from loki_offload.fortran.cpp_lines import SEAM, CppLine, cpp_lines
from loki_offload.fortran.source import Origin, Origins, Source

if TYPE_CHECKING:
    from loki_offload.fortran.macros import Macros

T = TypeVar("T")
MAX_INCLUDE_DEPTH = 200
MAX_INCLUDES = 20_000
MAX_INCLUDED_LINES = 500_000
MAX_CONTINUATIONS = 255  # Fortran's own limit
_WORD = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_SIMPLE_TEST = re.compile(r"([01])|(!?)\s*defined\s*(?:\(\s*(\w+)\s*\)|\s(\w+))")
_FILE_NAME = re.compile(r"""("[^"\0]+"|'[^'\0]+'|<[^>\0]+>)""")
_CALL = re.compile(r"([A-Za-z_]\w*)\s*\(|[()]|'[^']*'|\"[^\"]*\"")


def preprocess(
    source: Source,
    defines: Iterable[str],
    include_dirs: Iterable[Path],
    included: dict[Path, Source],
    warnings: list[Diagnostic],
    absent: set[str] | None = None,
) -> Source:
    """The text that a compiler would see. `defines` are as after -D; `included` gains each file that is read.

    `absent` gains each path at which an included file was looked for in vain.
    """
    return _Run(tuple(include_dirs), included, warnings, set() if absent is None else absent).text_of(source, defines)


@dataclass
class _Branch:
    opening: CppLine
    active: bool
    taken: bool  # no later branch of this conditional can be active
    after_else: bool = False


@dataclass
class _File:
    source: Source
    lines: Iterator[CppLine]
    included_at: CppLine | None = None
    branches: list[_Branch] = field(default_factory=list)


class _Run:
    def __init__(
        self, folders: tuple[Path, ...], included: dict[Path, Source], warnings: list[Diagnostic], absent: set[str]
    ) -> None:
        self._folders, self._included, self._warnings, self._absent = folders, included, warnings, absent
        self._files: list[_File] = []
        self._definitions: dict[str, str] = {"__FILE__": "", "__LINE__": ""}  # by name, the text that follows it
        self._new_names: list[str] = []  # defined or undefined since pcpp was last used
        self._once: set[Path] = set()
        self._missing: CppLine | None = None
        self._include_count = self._included_lines = 0
        self._pieces: list[str] = []
        self._origins: list[Origin] = []
        self._length = 0

    def text_of(self, source: Source, defines: Iterable[str]) -> Source:
        for define in defines:
            head, equals, value = define.partition("=")
            name = head.partition("(")[0]
            self._definitions[name] = f"{head[len(name) :]} {value if equals else 1}"
            self._new_names.append(name)
        if source.text.startswith("\ufeff"):
            self._emit("\ufeff", source, 0, True)
        self._files.append(_File(source, cpp_lines(source, source.fixed_form)))
        while self._files:
            file = self._files[-1]
            line = next(file.lines, None)
            if line is None:
                self._leave(file)
            elif line.keyword is not None:
                self._directive(line, file)
            elif not file.branches or file.branches[-1].active:
                self._code(line, file)
        text = "".join(self._pieces)
        return source if text == source.text else replace(source, text=text, origins=Origins(self._origins))

    def _leave(self, file: _File) -> None:
        if file.branches:
            raise file.branches[-1].opening.refusal("cpp-syntax", "this conditional never ends", "add `#endif`")
        self._files.pop()
        if file.included_at and self._pieces and not self._pieces[-1].endswith(("\n", "\r", "\ufeff")):
            place = file.included_at
            self._emit(place.source.newline(place.start), place.source, place.start, False)

    def _code(self, line: CppLine, file: _File) -> None:
        if line.code and not self._definitions.keys().isdisjoint(_WORD.findall(line.code)):
            following = islice(file.lines, MAX_CONTINUATIONS)
            while self._has_open_call(line.code):
                more = next(following, None)
                if more is None or more.keyword is not None:
                    way_out = "close its brackets, with no directive between its arguments"
                    raise line.refusal("cpp-syntax", "this use of a macro does not end", way_out)
                line = line.joined(more)
            code = line.code
            line = replace(line, code=self._with_pcpp(line, lambda macros: macros.expanded(code)))
        self._copy(line)

    def _has_open_call(self, code: str) -> bool:
        opened: list[bool] = []
        for found in _CALL.finditer(code):
            if found[0] == ")":
                del opened[-1:]
            elif found[0][-1] == "(":
                opened.append(self._definitions.get(found[1], "").startswith("("))
        return any(opened)

    def _directive(self, line: CppLine, file: _File) -> None:
        keyword = line.keyword
        if keyword in ("if", "ifdef", "ifndef"):
            reached = not file.branches or file.branches[-1].active
            active = reached and self._test(line)
            file.branches.append(_Branch(line, active, active or not reached))
        elif keyword in ("elif", "elifdef", "elifndef", "else", "endif"):
            self._next_branch(line, file.branches)
        elif file.branches and not file.branches[-1].active:
            return
        elif keyword in ("define", "undef"):
            self._define(line)
        elif keyword == "include":
            self._include(line)
        elif keyword == "error":
            raise line.refusal("cpp-error", f"#error {line.argument}", "check the macros given with -D")
        elif keyword == "warning":
            self._warn(line, "cpp-error", f"#warning {line.argument}", "check the macros given with -D")
        elif keyword == "pragma" and line.argument == "once":
            self._once.add(line.source.path)
        elif keyword in ("pragma", "ident"):
            self._copy(line)
        elif keyword != "line" and not (keyword or "").isdecimal() and (keyword or line.argument):
            way_out = "correct it; a template for another preprocessor, such as fypp, must go through that first"
            raise line.refusal("cpp-syntax", "this is not a directive of the C preprocessor", way_out)

    def _next_branch(self, line: CppLine, branches: list[_Branch]) -> None:
        if not branches or (branches[-1].after_else and line.keyword != "endif"):
            message = f"`#{line.keyword}` follows " + ("`#else`" if branches else "no `#if`")
            raise line.refusal("cpp-syntax", message, "pair each `#if` with one `#endif`, and at most one `#else`")
        if line.keyword == "endif":
            branches.pop()
            return
        branch = branches[-1]
        branch.after_else = line.keyword == "else"
        branch.active = not branch.taken and (branch.after_else or self._test(line))
        branch.taken |= branch.active

    def _test(self, line: CppLine) -> bool:
        keyword, test = line.keyword or "", line.argument.partition("//")[0].strip()
        if keyword.endswith("def"):
            test = f"{'!' * keyword.endswith('ndef')}defined({self._name(line)})"
        unknown = [name for name in _WORD.findall(test) if name != "defined" and name not in self._definitions]
        if unknown and self._missing:
            message = f"this file was not found, so macros such as `{unknown[0]}` are taken to be undefined"
            self._warn(self._missing, "cpp-missing-include", message, "give its folder with -I")
            self._missing = None
        if simple := _SIMPLE_TEST.fullmatch(test):
            return simple[1] == "1" if simple[1] else ((simple[3] or simple[4]) in self._definitions) != bool(simple[2])
        return self._with_pcpp(line, lambda macros: macros.holds(test))

    def _name(self, line: CppLine) -> str:
        found = _WORD.match(line.argument)
        if not found:
            raise line.refusal("cpp-syntax", f"`#{line.keyword}` needs the name of a macro", "add the name")
        return found[0]

    def _define(self, line: CppLine) -> None:
        name = self._name(line)
        self._definitions.pop(name, None)
        self._new_names.append(name)
        if line.keyword == "define":
            rest = line.argument[len(name) :]
            self._definitions[name] = rest if rest.startswith("(") else f" {rest}"
            parameters, _, body = rest.partition(")") if rest.startswith("(") else ("", "", "")
            quoted = {word for text in re.findall(r"""'[^']*'|"[^"]*\"""", body) for word in _WORD.findall(text)}
            if inside := sorted(quoted & set(_WORD.findall(parameters))):
                message = f"`{inside[0]}` is not replaced inside the quotes, though gfortran would replace it"
                way_out = "take it out of the quotes and pass a string, or rename the parameter"
                self._warn(line, "cpp-quoted-parameter", message, way_out)

    def _include(self, line: CppLine) -> None:
        found = _FILE_NAME.match(line.argument)
        found = found or _FILE_NAME.match(self._with_pcpp(line, lambda m: m.expanded(line.argument)))
        if not found:
            raise line.refusal("cpp-syntax", "`#include` needs a file name", 'write `#include "name.h"`')
        name = found[0][1:-1]
        folders = self._folders if found[0][0] == "<" else (line.source.path.parent, *self._folders)
        paths = [Path(os.path.normpath(folder / name)) for folder in folders]
        path = next((each for each in paths if each in self._included or os.path.isfile(each)), None)  # noqa: PTH113
        self._absent.update(map(str, paths[: paths.index(path)] if path else paths))
        if path is None:
            # The compiler may have folders that we were not given, and interfaces are often generated later.
            self._missing = self._missing or (None if name.endswith(".intfb.h") else line)
            self._copy(line if _FILE_NAME.match(line.argument) else replace(line, code=f"#include {found[0]}"))
        elif path not in self._once:
            self._enter(path, line)

    def _enter(self, path: Path, line: CppLine) -> None:
        if path not in self._included:
            self._included[path] = Source.read(path)
        header = self._included[path]
        self._include_count += 1
        self._included_lines += len(header.line_starts)
        open_paths = [file.source.path for file in self._files]
        if len(open_paths) > MAX_INCLUDE_DEPTH and path in open_paths:
            circle = [path, *reversed(open_paths[-1 : -open_paths[::-1].index(path) - 1 : -1]), path]
            message = f"includes go round in a circle: {' -> '.join(each.name for each in circle)}"
            raise line.refusal("include-cycle", message, "remove one `#include`, or guard the file with `#ifndef`")
        too_many = self._include_count > MAX_INCLUDES or self._included_lines > MAX_INCLUDED_LINES
        if too_many or len(open_paths) > MAX_INCLUDE_DEPTH:
            message = (
                f"one source may include {MAX_INCLUDES:,} files of {MAX_INCLUDED_LINES:,} lines in all, "
                f"{MAX_INCLUDE_DEPTH} deep"
            )
            raise line.refusal("cpp-limit", message, "look for files that include one another many times")
        self._files.append(_File(header, cpp_lines(header, self._files[0].source.fixed_form), line))

    @cached_property
    def _pcpp(self) -> Macros:
        from loki_offload.fortran.macros import Macros

        return Macros()

    def _with_pcpp(self, line: CppLine, action: Callable[[Macros], T]) -> T:
        from loki_offload.fortran.macros import MacroError

        place = line.source.locate(line.start)
        try:
            while self._new_names:
                name = self._new_names.pop()
                self._pcpp.macros.pop(name, None)
                if name in self._definitions:
                    self._pcpp.define(name + self._definitions[name])
            self._pcpp.define(f"__LINE__ {place.line}")
            self._pcpp.define('__FILE__ "' + str(place.path).replace('"', '""') + '"')
            return action(self._pcpp)
        except MacroError as error:
            raise line.refusal(*error.args) from None
        except (IndexError, ValueError, TypeError, ArithmeticError):  # how pcpp meets some malformed text
            raise line.refusal("cpp-syntax", "cannot expand this line", "correct it, or its macros") from None

    def _copy(self, line: CppLine) -> None:
        text = line.before + line.code.replace(SEAM, "") + line.after
        self._emit(text, line.source, line.start, line.source.text.startswith(text, line.start))

    def _emit(self, text: str, source: Source, offset: int, copied: bool) -> None:
        last = self._origins[-1] if self._origins else None
        follows = last and last.copied and last.source is source and offset - last.offset == self._length - last.start
        if not (copied and follows):
            self._origins.append(Origin(self._length, source, offset, copied))
        self._pieces.append(text)
        self._length += len(text)

    def _warn(self, line: CppLine, code: str, message: str, way_out: str) -> None:
        warning = replace(line.refusal(code, message, way_out).diagnostics[0], severity="warning")
        if warning not in self._warnings:
            self._warnings.append(warning)
