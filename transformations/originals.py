"""What `suffix` has left behind in the original files, which host code and the renamed copies go on using."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from loki_offload.analysis import Project
from loki_offload.passes import Context
from loki_offload.transformations.facts import OriginalStays


def with_originals(context: Context) -> Context:
    project, staying = context.project, [Path(fact.path) for fact in context.facts.find(OriginalStays)]
    if not staying:
        return context
    return replace(context, project=Project(project.sources.with_originals(staying), project.selection))
