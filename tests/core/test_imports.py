"""No module imports itself by way of others, be it only for annotations or inside a function."""

from graphlib import TopologicalSorter

import grimp


def test_there_is_no_import_cycle():
    graph = grimp.build_graph("loki_offload", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert imports["loki_offload.transformations.promises"], "the linked folders were not read"
    TopologicalSorter(imports).prepare()  # its CycleError lists the modules
