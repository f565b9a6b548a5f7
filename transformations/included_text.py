"""Puts the text of a Fortran INCLUDE in the place of its line, for as long as passes may have to change it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from loki_offload.analysis import Project
from loki_offload.fortran import Edit, Source, apply_edits, read_lines
from loki_offload.passes import Context, Transformation
from loki_offload.transformations.notes import plain_data

_KEYWORD = re.compile(r"""include(?<!#include)[ \t]*['"]""")  # a plain word is much the fastest to search for
_LINE = re.compile(r"""^[ \t]*include[ \t]*(['"])(.+?)\1[ \t]*(?:![^\r\n]*)?(?:\r?\n|\Z)""", re.I | re.M)


@plain_data
class _Expanded:
    """The fact that some text stands for an INCLUDE line of a file."""

    path: Path
    line: str
    text: str


class ExpandIncludes(Transformation):
    """In the files of the call tree. Messages still name the lines of the included files."""

    def _prunes_calls(self) -> bool:
        return True

    def transform(self, context: Context) -> Iterator[Edit]:
        project = context.project
        for path in context.reached():
            source = project.sources.source(path)
            for edit in _expansions(source, project, (path,)):
                if edit.text.strip() and not _places(edit.text, source):  # or the two could not be told apart later
                    context.facts.add("", _Expanded(path, source.text[edit.start : edit.end], edit.text))
                yield edit


class RestoreIncludes(Transformation):
    """Included text that is still as it was becomes its line again."""

    def transform(self, context: Context) -> Iterator[Edit]:
        taken: list[Edit] = []
        # One file may hold all the text of another.
        for fact in sorted(dict.fromkeys(context.facts.find(_Expanded)), key=lambda each: -len(each.text)):
            source = context.project.sources.source(fact.path)
            for start, end in _places(fact.text, source):
                if not any(each.source is source and each.start < end and start < each.end for each in taken):
                    taken.append(Edit(source, start, end, fact.line, verbatim=True))
        context.facts.forget(_Expanded)
        return iter(taken)


def _places(text: str, source: Source) -> list[tuple[int, int]]:
    """In free form the lines may have other margins, as when a loop around them has come or gone."""
    lines = text.splitlines(keepends=True)
    patterns = (re.escape(line) if source.fixed_form else "[ \t]*" + re.escape(line.lstrip(" \t")) for line in lines)
    return [found.span() for found in re.finditer("^" + "".join(patterns), source.text, re.M)]


def _names_macro(included: Source, includer: Path, project: Project) -> bool:
    """The preprocessor does not see the text behind an INCLUDE, but would once that stands in its place."""
    source = project.sources.source(includer)
    if "define" not in source.text or not (macros := project.sources.file(includer).macros):
        return False
    lines = read_lines(Source(included.path, included.text, source.fixed_form))
    names = (line.code[slice(*word.span())] for line in lines for word in re.finditer(r"\w+", line.mask))
    return not macros.keys().isdisjoint(names)


def _expansions(source: Source, project: Project, around: tuple[Path, ...]) -> Iterator[Edit]:
    """A file that is missing, that includes itself or that macros would change is left to the checks of the passes."""
    for line in _LINE.finditer(source.text) if _KEYWORD.search(source.text.lower()) else ():
        path = project.sources.find_include(line[2], str(source.locate(line.start()).path))
        if path and path not in around and not _names_macro(project.sources.source(path), around[0], project):
            included = project.sources.source(path)
            if inner := list(_expansions(included, project, (*around, path))):
                included = apply_edits(included, inner)
            text = included.text.removeprefix("\ufeff")
            text += "" if text.endswith("\n") or not text else source.newline(line.start())
            yield Edit(source, *line.span(), text, verbatim=True, copied_from=included)
