"""Imports point one way, also those inside functions."""

import ast
import graphlib
import importlib.util
import re
from collections import defaultdict
from pathlib import Path

import nbformat
import pytest

PACKAGE = Path(__file__).parents[1] / "tokenizer_kit"
NOTEBOOKS = sorted(path for path in PACKAGE.with_name("notebooks").glob("*.ipynb") if path.stem != "out")
LAYERS = [
    {"errors", "lazy", "console"},
    {"options", "markup"},
    {"storage"},
    {"compiling"},
    {"intrinsics"},
    {"kernels"},
    {"read"},
    {"tokenizer"},
    {"corpus"},
    {"training", "exporting", "packing", "retrieval", "spans"},
    {"adapting", "evaluation"},
    {"models"},
    {"auditing"},
    {"plot"},
    {"__init__"},
    {"notebook", "cli"},
]
HEIGHTS = {name: height for height, names in enumerate(LAYERS) for name in names}
ONLY_IN = {
    "IPython": {"notebook"},
    "ipywidgets": {"notebook"},
    "matplotlib": {"notebook", "plot"},
    "torch": {"models", "auditing"},
}


def imports(code, package=None):
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


@pytest.fixture(scope="module")
def imported():
    """The dotted names that each module imports. A package's own module is `package.__init__`."""
    found = {}
    for path in PACKAGE.rglob("*.py"):
        parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
        found[".".join(parts)] = set(imports(path.read_bytes(), ".".join(parts[:-1])))
    return found


@pytest.fixture(scope="module")
def graph(imported):
    """The modules of the kit that each one imports."""

    def home(name):
        homes = [module for module in (name, f"{name}.__init__") if module in imported]
        return homes[0] if homes else home(name.rpartition(".")[0])

    return {
        module: {home(name) for name in names if name.split(".")[0] == PACKAGE.name} - {module}
        for module, names in imported.items()
    }


def layer(module):
    return module.split(".")[1]


def test_a_package_imports_only_those_below_it(graph):
    pairs = [(one, other) for one in graph for other in graph[one] if layer(one) != layer(other)]
    assert [(one, other) for one, other in pairs if HEIGHTS[layer(other)] >= HEIGHTS[layer(one)]] == []


def test_no_modules_import_each_other(graph):
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(graph)


def test_no_package_uses_the_private_names_of_another():
    own, used = defaultdict(set), set()
    for path in PACKAGE.rglob("*.py"):
        package = path.relative_to(PACKAGE).parts[0]
        for node in ast.walk(ast.parse(path.read_bytes())):
            match node:
                case ast.FunctionDef(name) | ast.ClassDef(name) | ast.Name(name, ast.Store()):
                    own[package].add(name)
                case ast.Attribute(ast.Name("self" | "cls"), name):
                    own[package].add(name)
                case ast.Attribute(_, name) | ast.alias(name) if re.match("_[^_]", name):
                    used.add((package, name))
    of_the_kit = set().union(*own.values()) - {"_replace", "_asdict", "_make"}  # those of named tuples
    assert sorted((package, name) for package, name in used if name in of_the_kit - own[package]) == []


def test_libraries_for_display_and_models_stay_in_their_packages(imported):
    top = re.compile(r"(?:tokenizer_kit\.lazy\.)?(\w+)").match
    used = {(module, top(name)[1]) for module, names in imported.items() for name in names}
    assert [
        (module, top) for module, top in used if top in ONLY_IN and layer(module) not in ONLY_IN[top]
    ] == []


def test_below_the_plots_only_one_module_imports_pandas(imported):
    users = {module for module, names in imported.items() for name in names if name.split(".")[0] == "pandas"}
    assert {module for module in users if HEIGHTS[layer(module)] < HEIGHTS["plot"]} == {"tokenizer_kit.lazy"}


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_imports_only_what_later_releases_keep(path):
    """Users copy the notebooks, and run their copies after an upgrade."""
    code = "\n".join(cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "code")
    inner = [name for name in imports(code) if name.startswith("tokenizer_kit.")]
    assert {name.split(".")[1] for name in inner} == {"notebook"}
