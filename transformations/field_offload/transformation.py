"""The FieldOffload pass."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, get_args

from loki_offload.analysis import NameMaker, data_regions
from loki_offload.diagnostics import Diagnostic, nearest
from loki_offload.fortran import Edit, Routine
from loki_offload.passes import Context, Transformation
from loki_offload.transformations.facts import HostHelper
from loki_offload.transformations.field_offload.block_pointers import AimBlockPointers, BlockPointer
from loki_offload.transformations.field_offload.callers import FindViewUsers, ViewsAfter
from loki_offload.transformations.field_offload.driver import DriverVariables
from loki_offload.transformations.field_offload.exchange import Exchange
from loki_offload.transformations.field_offload.exposing import ExposeGroups
from loki_offload.transformations.field_offload.fetching import HostSync
from loki_offload.transformations.field_offload.listing import ListedGroups
from loki_offload.transformations.field_offload.other_names import published
from loki_offload.transformations.field_offload.region import RegionOffload
from loki_offload.transformations.field_offload.restoring import Restoring
from loki_offload.transformations.field_offload.runtime import expect_runtime
from loki_offload.transformations.field_offload.stale_views import stale_view_uses
from loki_offload.transformations.field_offload.views import RegionViews
from loki_offload.transformations.field_offload.whole_groups import PassViews
from loki_offload.transformations.intrinsic_aliases import with_aliases
from loki_offload.transformations.members import KeptWhole
from loki_offload.transformations.promises import Padding, check_choice, overwrites_for
from loki_offload.transformations.scaling import Scalable
from loki_offload.transformations.time_step.option import defer_residency

_NAME = re.compile(r"[a-z]\w{0,62}", re.I | re.ASCII)
_TYPE = re.compile(r"\b(?:type|class) *\( *(\w+)", re.I)


@dataclass(frozen=True)
class FieldOffload(Scalable):
    """Move the FIELD API fields of each `!$loki data` region to the device, and use them there in place of views."""

    field_group_types: tuple[str, ...] = ()
    """The derived types that hold views. Their extensions count too."""
    devptr_prefix: str = "loki_devptr_"
    """The start of the names of device pointers."""
    offload_index: str = "IBL"
    """The block index of a group that no UPDATE_VIEW gives one."""
    field_prefix: str | Mapping[str, str] = "F_"
    """Leads from a view's name to its field's if UPDATE_VIEW has no source. A table sets it for each type."""
    transfers: Literal["field_api", "directives"] = "field_api"
    """With `directives`, FIELD API only hands out host pointers, and data directives move them."""
    host_sync: HostSync = "rdwr"
    """How written fields are left. Only `rdwr` restores the views."""
    padding: Padding = "kept"
    """`undefined` promises that the columns past the last real one hold nothing of value."""
    trust_intent_out: bool = False
    """Promises that kernels set every element of an INTENT(OUT) array before they read it."""
    residency: bool = True
    """Data stays on the device between the regions of a driver, and over the loops around them."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("transfers", self.transfers, ("field_api", "directives"))
        check_choice("host_sync", self.host_sync, get_args(HostSync))
        check_choice("padding", self.padding, get_args(Padding))
        if self.host_sync == "none" and self.transfers == "directives":
            raise ValueError("`host_sync: none` needs FIELD API's own transfers, as directives free their copies")
        listed = self.field_group_types
        object.__setattr__(self, "field_group_types", (listed,) if isinstance(listed, str) else tuple(listed))
        prefixes = [self.field_prefix] if isinstance(self.field_prefix, str) else self.field_prefix.values()
        given = [("devptr_prefix", self.devptr_prefix), ("offload_index", self.offload_index)]
        for option, value in [*given, *(("field_prefix", each) for each in prefixes)]:
            if not _NAME.fullmatch(value):
                raise ValueError(f"`{option}` must be a Fortran name, not {value!r}")

    def steps(self) -> Sequence[Transformation]:
        return ExposeGroups(self), PassViews(self), FindViewUsers(self), self

    @property
    def pays_for_views(self) -> bool:
        """Whether restored views cost uploads."""
        stays = self.transfers == "field_api" and not (self.request.limits_memory or self.release)
        return stays and self.host_sync == "rdwr"

    def transform(self, context: Context) -> Iterator[Edit]:
        yield from super().transform(context)
        yield from published(context)
        expect_runtime(context)
        if any(context.facts.find(BlockPointer)):
            context.defer(AimBlockPointers(), first=True)  # scaling gives the sections other names
        defer_residency(self, context)

    def transform_driver(self, driver: Routine, context: Context) -> Iterator[Edit]:
        return with_aliases(self._edits(driver, context), driver, context.project)

    def _edits(self, driver: Routine, context: Context) -> Iterator[Edit]:
        project = context.project
        regions = data_regions(driver, project)
        groups, kept_whole = ListedGroups(self, project), list(context.facts.find(KeptWhole, driver))
        variables = DriverVariables(driver, NameMaker(driver, project), self.devptr_prefix)
        if regions:
            self._check_spelling(groups.names, driver, context)
        self.scale(driver, context)
        # Released FIELD API cannot move part of a field.
        by_directives = self.transfers == "directives" or self.request.limits_memory
        offloads = [
            RegionOffload(
                RegionViews(region, project, groups, kept_whole), variables, self.offload_index, by_directives, context
            )
            for region in regions
        ]
        after = next(context.facts.find(ViewsAfter, driver), None)
        for offload in offloads:
            yield from offload.edits(Restoring(offload.views, after) if self.host_sync == "rdwr" else None)
        for error in stale_view_uses(offloads, self.host_sync) if offloads and self.host_sync != "rdwr" else ():
            context.report(error)
        if offloads and not any(each.severity == "error" for each in context.diagnostics):
            host_sync = "rdonly" if self.release and self.host_sync == "none" else self.host_sync
            exchange = Exchange(offloads, variables, groups, overwrites_for(self, context), host_sync)
            yield from exchange.edits(self.residency and not self.release and not self.request.streams)
        for name in variables.runtime_names(project):
            context.facts.add(driver, name)
            context.facts.add(driver, HostHelper(driver.qualified_name, name.local.lower()))
        yield from variables.declarations()

    def _check_spelling(self, listed: set[str], driver: Routine, context: Context) -> None:
        """A listed type that no source knows is a typing error if the driver uses a like one. Else it may be."""
        symbols = context.project.scope(driver).symbols.values()
        used = {each.type.name: each for each in symbols if each.is_derived and each.type and each.entities}
        sources = context.project.sources
        for name in sorted(listed - set(used)):
            if sources.has_word(name):
                continue
            message = f"`field_group_types` lists `{name}`, which no source defines"
            place = context.project.selection.locations.get(f"field_group_types={name}")
            if close := nearest(name, set(used) - listed, 0.85):
                declaration = used[close].entities[0].declaration
                error = declaration.error("missing-type", message, f"did you mean `{close}`?")
                notes = (f"the driver uses it at {declaration.location}",)
                context.report(replace(error, location=place, notes=notes) if place else error)
            else:
                known = {each.lower() for text in sources.texts() for each in _TYPE.findall(text)}
                close = nearest(name, known - listed)
                way_out = f"did you mean `{close}`?" if close else "remove it, or add its folder with --source"
                context.report(Diagnostic("missing-type", message, place, way_out, (), "warning"))
