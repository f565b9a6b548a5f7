"""What the OpenACC directives that a region has already do with its data. Those of OpenMP are dropped, as a rule."""

from __future__ import annotations

import re

from loki_offload.analysis import Project, Region, Variable
from loki_offload.directives import clauses_of
from loki_offload.fortran import Directive, Statement, parse_expression
from loki_offload.transformations.syntax import launched_by

_LAUNCH = re.compile(r"parallel|kernels|serial")
_OPENACC = {"defined(_OPENACC)", "_OPENACC"}  # a build without it has no device
_VARIABLE = re.compile(r"[a-z][\w%]*(\(|$)")  # not a COMMON block or a modifier


def launched_in(region: Region) -> set[Statement]:
    """The statements of its compute constructs. An IF clause or the preprocessor may leave one on the host."""
    lines = (line for line in region.statements if isinstance(line, Directive) and line.sentinel in ("acc", "loki"))
    launches = (line for line in lines if _LAUNCH.match(line.mask))
    sure = (line for line in launches if all(clause.name != "if" for clause in clauses_of(line)))
    bodies = (each for line in sure for each in launched_by(line) if line.build_tests <= each.build_tests | _OPENACC)
    return {statement for element in bodies for statement in element.find(Statement)}


def sent_by(directive: Directive, project: Project) -> list[Variable]:
    """What an update copies to the device."""
    clauses = clauses_of(directive) if directive.starts_with("acc", "update") else ()
    items = (item for clause in clauses if clause.name == "device" for item in clause.items or ())
    references = (parse_expression(directive, item.begin, item.stop) for item in items if _VARIABLE.match(item.key))
    return [designator.variable for designator in map(project.resolve, references) if designator]
