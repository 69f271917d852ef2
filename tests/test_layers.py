"""The shape of the source: imports run one way, and users' text is never run."""

import ast
from collections import Counter
from graphlib import TopologicalSorter
from importlib import import_module
from pathlib import Path

import pytest

import symjac

PACKAGE = Path(symjac.__file__).parent
LAYERS = [  # from the top; parts of one layer don't import each other, except in the public one
    {"__main__"},
    {"cli"},
    PUBLIC := {"__init__", "api", "check", "tables", "plots", "laws", "layers", "pytorch"},
    {"derivations"},
    {"jacobian", "kernels", "simulation"},
    {"propagation"},
    {"model"},
    {"free"},
    {"gaussian"},
    {"prover"},
    {"formulas"},
    {"reports"},
    {"inputs"},
    {"symbolic"},
    {"boundary"},
    {"numerics"},
    {"limits"},
    {"errors", "messages", "progress", "symbols"},
]
LEVEL = {part: level for level, layer in enumerate(LAYERS) for part in layer}
RUNS_TEXT = {"eval", "exec", "compile", "sympify", "parse_expr", "S"}
SOURCES = {path.relative_to(PACKAGE): path.read_text(encoding="utf-8") for path in PACKAGE.rglob("*.py")}


def imported_parts(source):
    """The top-level parts of symjac that a module imports, inside functions too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "imports are absolute"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            continue
        for package, part, *_ in (f"{name}.".split(".") for name in names):
            if package == "symjac" and part != "__version__":
                yield part if part in LEVEL else "__init__"


def forbidden_imports(part, source):
    allowed = {part, *(PUBLIC if part in PUBLIC else ())}
    return {other for other in imported_parts(source) if LEVEL[other] <= LEVEL[part] and other not in allowed}


def text_runners(source):
    calls = (node.func for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call))
    names = {ast.unparse(function) for function in calls}
    return {name for name in names if name.rpartition(".")[2] in RUNS_TEXT} - {"re.compile", "cls.eval"}


def test_imports_run_downwards():
    found = {str(path): forbidden_imports(Path(path.parts[0]).stem, text) for path, text in SOURCES.items()}
    assert {path: parts for path, parts in found.items() if parts} == {}


def module_name(path):
    return ".".join(("symjac", *path.with_suffix("").parts)).removesuffix(".__init__")


def test_no_modules_import_each_other_in_a_circle():
    modules = {module_name(path): text for path, text in SOURCES.items()}
    graph = {}
    for name, text in modules.items():
        graph[name] = {
            f"{node.module}.{alias.name}" if f"{node.module}.{alias.name}" in modules else node.module
            for node in ast.walk(ast.parse(text))
            if isinstance(node, ast.ImportFrom) and node.module in modules
            for alias in node.names
        } - {"symjac"}  # it loads its names on first use
    assert set(TopologicalSorter(graph).static_order()) >= set(modules)  # a circle raises CycleError, which lists it


def test_no_class_name_is_defined_twice():
    trees = (ast.parse(text) for text in SOURCES.values())
    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_nothing_evaluates_text():
    assert {str(path): names for path, text in SOURCES.items() if (names := text_runners(text))} == {}


def test_these_checks_see_a_breach():
    assert forbidden_imports("formulas", "def f():\n    from symjac.api import networks") == {"api"}
    assert forbidden_imports("simulation", "from symjac import jacobian, numerics") == {"jacobian"}
    assert forbidden_imports("numerics", "import symjac as sj") == {"__init__"}
    assert text_runners("sp.sympify(text) + eval(text)") == {"sp.sympify", "eval"}


@pytest.mark.parametrize("package", ["symjac", "symjac.check", "symjac.tables"])
def test_no_submodule_would_replace_a_public_function(package):
    module = import_module(package)
    submodules = {path.stem for path in Path(module.__file__).parent.iterdir()}
    assert set(module.__all__) & submodules <= {"check", "laws", "layers", "symbols"}


def test_every_public_name_loads():
    assert all(getattr(symjac, name) is not None for name in symjac.__all__)
