"""`list KIND NAME`, and shell completion."""

import shutil
import subprocess
import sys

import pytest
from click.shell_completion import ShellComplete

from cdsc_bench import InputError, catalogue, describe
from cdsc_bench.api.catalogue import Parameter
from cdsc_bench.cli import main

from support.helpers import run_cli, write_method


def test_parameters_are_described_with_docstrings_defaults_and_ranges(tmp_path):
    fields = '''citation = "Someone 2020"
    from typing import Literal
    model: str
    """The model
    path."""
    loss: Literal["log", "hinge"] | None = None
    sizes: tuple[int, ...] = (1, 2)'''
    description = describe(
        "methods", "custom", plugins=[write_method(tmp_path / "custom.py", extra=fields)]
    )
    assert (description.docstring, description.facts["Citation"]) == ("", "Someone 2020")
    assert description.parameters == (
        Parameter("model", None, "str", "The model path."),
        Parameter("loss", "null", "log or hinge, or null", ""),
        Parameter("sizes", "[1,2]", "tuple[int, ...]", ""),
    )


def test_the_command_shows_inherited_parameters_too():
    output = " ".join(run_cli("list", "methods", "mla").stdout.split())
    assert "Citation Xu et al. 2018" in output
    inherited_parameter = describe("methods", "no-adaptation").parameters[0]
    assert inherited_parameter.docstring
    assert f"min_count=4 (int >= 1) {inherited_parameter.docstring}" in output


@pytest.mark.parametrize(
    ("kind", "name", "heading", "value"),
    [
        ("datasets", "amazon4", "Documents", "8000"),
        ("datasets", "demo", "Synthetic", "yes"),
        ("suites", "amazon12", "Source size", "1600"),
        ("backends", "cpu", "Available", "yes"),
    ],
)
def test_datasets_suites_and_backends_are_described(kind, name, heading, value):
    assert describe(kind, name).facts[heading] == value


def test_describing_components_other_than_backends_imports_no_heavy_library():
    code = """import sys, cdsc_bench
for kind, names in cdsc_bench.catalogue().summaries.items():
    assert kind == "backends" or all(cdsc_bench.describe(kind, name).docstring for name in names)
print(*sys.modules)"""
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "torch", "mlflow"} & set(modules)


@pytest.mark.parametrize(("kind", "name"), [("method", "mla"), ("methods", "mal")])
def test_a_misspelled_name_gets_a_suggestion(kind, name):
    with pytest.raises(InputError, match=r"Did you mean '(methods|mla)'"):
        describe(kind, name)


def get_completions(line):
    *arguments, prefix = line.split(" ")
    items = ShellComplete(main, {}, "cdsc-bench", "").get_completions(arguments, prefix)
    return [item.value if item.type == "plain" else f"<{item.type}>" for item in items]


@pytest.mark.parametrize(
    ("line", "expected_names"),
    [
        ("check kl", ["kliep"]),
        ("run --suite amazon2", ["amazon20", "amazon20-shift"]),
        ("run --suite ./", ["<file>"]),
        ("run --method kl", ["kliep"]),
        ("data fetch newsg", ["newsgroups"]),
        ("check --plugin custom.py cust", ["custom"]),
        ("check --plugin absent.py kl", []),
        ("check mla --backend cp", ["cpu"]),
        ("list datasets newsg", ["newsgroups"]),
        ("list suites ", list(catalogue().summaries["suites"])),
    ],
)
def test_registered_names_are_completed(line, expected_names, tmp_path):
    write_method(tmp_path / "custom.py")
    assert get_completions(line) == expected_names


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("bash"), reason="needs bash 4.4")
def test_bash_completes_with_the_line_from_the_guide():
    script = f"""PATH={sys.prefix}/bin:$PATH
eval "$(_CDSC_BENCH_COMPLETE=bash_source cdsc-bench)"
COMP_WORDS=(cdsc-bench check kl) COMP_CWORD=2
_cdsc_bench_completion cdsc-bench
echo "${{COMPREPLY[@]}}"
"""
    assert subprocess.check_output(["bash", "-c", script], text=True) == "kliep\n"
