"""The import graph has no cycles, even through `TYPE_CHECKING` or the registries' strings."""

import graphlib

import grimp

from g2tk.architectures import ARCHITECTURES
from g2tk.cli.main import COMMANDS
from g2tk.corpus.datasets import CORPORA
from g2tk.corpus.importing.importer import FORMATS
from g2tk.decoding.model_translator import SEARCHES
from g2tk.metrics.registry import METRICS

LAZY_IMPORTS = {
    "g2tk.architectures": [f"g2tk.models.{architecture.model_class}" for architecture in ARCHITECTURES.values()],
    "g2tk.cli.main": [f"g2tk.cli.{command}" for command in COMMANDS],
    "g2tk.corpus.datasets": [dataset.converter for dataset in CORPORA.values()],
    "g2tk.corpus.importing.importer": [f"g2tk.corpus.importing.{reader}" for reader in FORMATS.values()],
    "g2tk.decoding.model_translator": [f"g2tk.decoding.{search}" for search in SEARCHES.values()],
    "g2tk.metrics.registry": METRICS.values(),
}


def test_the_import_graph_has_a_topological_order():
    graph = grimp.build_graph("g2tk", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    for module, targets in LAZY_IMPORTS.items():
        imports[module] |= {target.partition(":")[0] for target in targets}
    assert set(graphlib.TopologicalSorter(imports).static_order()) == graph.modules
