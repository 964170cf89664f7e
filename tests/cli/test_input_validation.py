"""Invalid input is rejected before any job starts, with a message that names the cause."""

import re

import click
import pytest
from click.testing import CliRunner

from cdsc_bench import InputError, fetch_dataset
from cdsc_bench.cli import main

from support.helpers import run_cli, run_in_process, write_method


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"suite": "amazon2O"}, "Did you mean 'amazon20'?"),
        ({"methods": ["ila", "kleip"]}, "Did you mean 'kliep'?"),
        ({"methods": ["mla:cluster=3"]}, "Did you mean 'clusters'?"),
        ({"methods": ["mla:clusters=two"]}, "mla does not accept clusters=two: Expected `int`"),
        ({"methods": ["mla:clusters=0"]}, "Expected `int` >= 1"),
        ({"methods": ["mla:rate=inf"]}, "finite"),
        ({"methods": ["mla:clusters"]}, "Write mla:key=value"),
        ({"methods": ["mla:clusters=2|"]}, "mla does not accept clusters=:"),
        ({"methods": ["mla:clusters=2|3@reversed"]}, "Did you mean 'reverse'?"),
        ({"methods": ["mla:rate=" + "|".join(map(str, range(1, 1002)))]}, "The limit is 1,000"),
        ({"methods": ["mla"], "select": "source"}, "--select source needs a sweep"),
        ({"methods": ["mla:clusters=2|3"], "select": "best"}, "Unknown selection rule 'best'"),
        ({"target_split": "half"}, "target_split"),
        ({"suite": "demo", "target_split": "pool"}, "has no unlabelled pool"),
        ({"suite": "demo", "target_split": "holdout", "target_size": 1}, "too few to hold out"),
        ({"tasks": ["book:dvd"]}, "Did you mean 'books->dvd'?"),
        ({"tasks": ["books-"]}, "Write it as source:target"),
        ({"backend": "cpus"}, "Did you mean 'cpu'?"),
        ({"seeds": 0}, "seeds must be above 0"),
        ({"target_size": 0}, "target_size"),
        ({"plugins": ["absent.py"]}, "There is no plugin file"),
        ({"suite": "absent.toml"}, "No such file"),
        ({"suite": "demo", "source_size": 1}, "is less than the 2 classes"),
    ],
)
def test_invalid_arguments_are_rejected_before_anything_is_downloaded_or_written(
    arguments, message, workspace, empty_data_directory
):
    with pytest.raises(InputError, match=re.escape(message)):
        run_in_process(**{"suite": "amazon20"} | arguments)
    assert not workspace.exists()
    assert not empty_data_directory.exists()


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ('tasks = ["books->kichen"]', "Did you mean 'kitchen'?"),
        ('tasks = ["books->books"]', "scored on its source"),
        ('tasks = ["books"]', "source->target"),
        ('tasks = ["books->dvd"]\nseed = 2', "Did you mean 'seeds'?"),
        ("tasks = [", "Can't read the suite"),
        ('data = "reviews.csv"', 'either dataset = "NAME" or data = "FILE"'),
        ('[data]\npath = "a.csv"\ntext = "Review"', "Did you mean 'text_column'?"),
        ("", "`tasks` is required"),
    ],
)
def test_an_invalid_suite_file_is_rejected_with_the_cause(lines, message, tmp_path):
    (tmp_path / "custom.toml").write_text(f'dataset = "demo"\n{lines}')
    with pytest.raises(InputError, match=re.escape(message)):
        run_in_process("custom.toml", ["ila"])


def test_the_command_exits_with_status_2_and_a_one_line_message():
    process = run_cli("run", "--suite", "dem", status=2)
    assert (process.stdout, process.stderr) == (
        "",
        "Error: Unknown suite 'dem'. Did you mean 'demo'?\n",
    )


def test_a_plugin_that_fails_to_import_is_listed_and_does_not_affect_others(tmp_path):
    (tmp_path / "broken.py").write_text("import no_such_library")
    listing = run_cli("list", "methods", "--plugin=broken.py").stdout
    assert "kliep" in listing
    assert "broken.py failed to load: ModuleNotFoundError: No module named 'no_such_l" in listing
    assert run_in_process("demo", ["no-adaptation"], plugins=["broken.py"]).entries
    with pytest.raises(InputError, match="no_such_library"):
        run_in_process("demo", ["broken"], plugins=["broken.py"])


def test_a_name_conflict_names_both_plugins(tmp_path):
    with pytest.raises(InputError, match=r"methods\.mla \(MLA\) and by .*mla\.py \(PluginMethod\)"):
        run_in_process("demo", ["mla"], plugins=[write_method(tmp_path / "mla.py")])


def test_a_syntax_error_in_a_helper_names_its_file(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "invalid.py").write_text("x = 1\ndef (")
    plugin = write_method(tmp_path / "custom.py", fit="import invalid")
    with pytest.raises(InputError, match=r"invalid\.py, line 2"):
        run_in_process("demo", "custom", plugins=[plugin])


FAULTY_PLUGIN_TEMPLATE = """
from cdsc_bench import Backend, Dataset, hookimpl

class Faulty({base_class}):
    name, priority = "faulty", 99
    detect = classmethod(lambda cls: __import__("absent_driver"))
    device_name = lambda self: "none"

@hookimpl
def register_{hook}(register):
    register(Faulty)
"""


def test_a_dataset_without_a_read_method_is_rejected(tmp_path):
    (tmp_path / "faulty.py").write_text(
        FAULTY_PLUGIN_TEMPLATE.format(base_class="Dataset", hook="datasets")
    )
    with pytest.raises(InputError, match="Faulty must define read"):
        fetch_dataset("faulty", plugins=["faulty.py"])


def test_a_backend_that_fails_to_detect_is_skipped_unless_requested(tmp_path, caplog):
    (tmp_path / "faulty.py").write_text(
        FAULTY_PLUGIN_TEMPLATE.format(base_class="Backend", hook="backends")
    )
    plugins = ["faulty.py", write_method(tmp_path / "custom.py", extra="uses_backend = True")]
    (entry,) = run_in_process("demo", "custom", tasks="books:dvd", plugins=plugins).entries
    assert entry.configuration.backend != "faulty"
    assert "absent_driver" in caplog.text
    with pytest.raises(InputError, match=r"faulty is not available.*absent_driver"):
        run_in_process("demo", "custom", backend="faulty", plugins=plugins)


@pytest.mark.parametrize("name", ["custom", "custom.py"])
def test_an_unknown_method_suggests_a_matching_plugin_file(name, tmp_path):
    write_method(tmp_path / "custom.py")
    with pytest.raises(InputError, match=r"add --plugin custom\.py"):
        run_in_process("demo", name)
    jobs = run_in_process("demo", plugins=["custom.py"], dry_run=True).jobs
    assert {"custom", "mla"} < {job.entry.name for job in jobs}


def list_single_value_options(command=main, path=()):
    for parameter in command.params:
        if isinstance(parameter, click.Option) and not (parameter.multiple or parameter.is_flag):
            yield path, parameter.opts[0]
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from list_single_value_options(subcommand, (*path, name))


def test_every_command_rejects_a_repeated_single_value_option():
    options = list(list_single_value_options())
    assert {(("run",), "--seeds"), (("study", "few-shot"), "--sizes")} <= set(options)
    for path, option in options:
        result = CliRunner().invoke(main, [*path, option, "1", f"{option}=2"])
        assert result.exit_code == 2
        assert f"{option} was given 2 times" in result.stderr
    result = CliRunner().invoke(main, ["run", "--mlflow", "--no-mlflow"])
    assert "--mlflow/--no-mlflow was given 2 times" in result.stderr
