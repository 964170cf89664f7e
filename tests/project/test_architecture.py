"""Import rules that import-linter can't express."""

import ast
import importlib
import subprocess
import sys

import pytest

from support.helpers import REPOSITORY_ROOT

PUBLIC_MODULES = {"cdsc_bench", "cdsc_bench.numerics"}


def find_imports(pattern):
    """Yield the module and the name, or `None`, of each import in the files that match."""
    for path in REPOSITORY_ROOT.glob(pattern):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((alias.name, None) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((node.module, alias.name) for alias in node.names)


def test_plugins_use_only_the_public_api():
    imports = find_imports("*/cdsc_bench_*/**/*.py")
    core_imports = {pair for pair in imports if pair[0].partition(".")[0] == "cdsc_bench"}
    assert ("cdsc_bench", "hookimpl") in core_imports
    for module, name in core_imports:
        assert module in PUBLIC_MODULES
        assert name is None or name in importlib.import_module(module).__all__


@pytest.mark.parametrize(
    ("arguments", "heavy_modules"),
    [
        (["--help"], {"numpy", "rich", "pluggy"}),
        (["list"], {"numpy", "torch", "mlflow"}),
        (["run", "--suite=demo", "--method=ila", "--debug", "--no-mlflow"], {"torch", "sklearn"}),
    ],
)
def test_heavy_libraries_are_imported_only_when_needed(arguments, heavy_modules):
    code = f"""import sys, cdsc_bench.cli
cdsc_bench.cli.main({arguments}, standalone_mode=False)
print(*sys.modules)"""
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert not heavy_modules & set(output.splitlines()[-1].split())
