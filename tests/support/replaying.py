"""Runs a pipeline with a cache in memory, as a series of builds would."""

from functools import partial
from unittest import mock

from loki_offload import api
from loki_offload.analysis.sources import Sources
from loki_offload.analysis.store import Store
from loki_offload.diagnostics import Refusal
from loki_offload.passes.transformation import flattened
from loki_offload.stopwatch import Stopwatch


class Builds:
    """`redone` has the files on which a pass worked in the last build."""

    def __init__(self, pipeline, drivers=("driver",), **options):
        self._transform = partial(api.transform_text, pipeline, drivers=drivers, **options)
        self._saved = {}
        self.redone = set()

    def build(self, files):
        store, stopwatch = Store(self._saved), Stopwatch()
        self.redone = stopwatch.transformed
        with mock.patch.object(api, "Sources", partial(Sources, store=store, stopwatch=stopwatch)):
            result = self._transform(files)
        self._saved = store.encoded()
        return result

    def checked(self, files):
        """What a build gives, or the messages that it is refused with. A run without a cache must give the same."""
        warm, cold = _outcome(self.build, files), _outcome(self._transform, files)
        assert warm == cold
        return warm


def built_twice(pipeline, files, drivers, **options):
    """What `transform_text` gives. Built-in passes must give it again from the cache."""
    modules = (type(step).__module__ for step, _ in flattened(pipeline))
    if not all(each.startswith("loki_offload.") and "loki_bridge" not in each for each in modules):
        return api.transform_text(pipeline, files, drivers, **options)
    builds = Builds(pipeline, drivers, **options)
    result = builds.build(files)
    assert builds.build(files) == result
    # A task that ends in a refusal leaves no record, and `loop-on-host` stands for one.
    assert not builds.redone or any(each.code in ("missing-type", "loop-on-host") for each in result.warnings)
    return result


def _outcome(transform, files):
    try:
        return transform(files)
    except Refusal as refusal:
        return refusal.diagnostics
