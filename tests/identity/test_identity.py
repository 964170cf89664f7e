"""A stored result is reused exactly when a new run would give the same predictions."""

import importlib
import json
import shutil
import sys
import textwrap
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest

import cdsc_bench
from cdsc_bench import InputError, Method, leaderboard, render
from cdsc_bench.identity.code_digest import CodeDigest
from cdsc_bench.identity.libraries import get_library_versions
from cdsc_bench_plugins.methods.mla import MLA
from cdsc_bench_plugins.methods.no_adaptation import NoAdaptation

from support.helpers import get_predictions, run_cli, run_in_process, write_method

ONE_JOB = {"tasks": "books:dvd", "seeds": 1}


def predict_class(expression):
    return f"return np.eye(2)[[{expression}] * len(documents)]"


def run_once(method="custom", *, in_worker=False, **options):
    """Return how many jobs ran, and the class that the method predicts for every document."""
    if method == "custom":
        options.setdefault("plugins", "custom.py")
    result = cdsc_bench.run("demo", method, debug=not in_worker, mlflow=False, **ONE_JOB | options)
    assert not result.failures
    (predicted_class,) = {
        packed_predictions.unpack()[0]
        for packed_predictions in get_predictions(result.entries).values()
    }
    return len(result.jobs), predicted_class


def replace_in_file(path, old, new):
    assert old in Path(path).read_text()
    Path(path).write_text(Path(path).read_text().replace(old, new))


@pytest.fixture(autouse=True)
def isolated_imports(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


def test_comments_docstrings_and_formatting_trigger_no_rerun():
    write_method(Path("custom.py"), predict=predict_class("0"))
    assert run_once() == (1, 0)
    replace_in_file(
        "custom.py", "import numpy as np", '"""A docstring."""\n\nimport numpy as np  # NumPy'
    )
    replace_in_file("custom.py", "        pass", '        """Fit nothing."""')
    replace_in_file("custom.py", "np.eye(2)", "np.eye(\n2,\n)")
    assert run_once() == (0, 0)
    replace_in_file("custom.py", "[0]", "[1]")
    assert run_once() == (1, 1)


def test_a_built_in_method_is_identified_by_behavior_versions_alone(monkeypatch):
    code = CodeDigest.from_classes(MLA)
    assert (code.sources, code.is_user_code) == ({}, False)
    write_method(Path("custom.py"), fit="from cdsc_bench_plugins.methods.mla import MLA")

    def list_job_names():
        methods = ["mla", "no-adaptation", "custom"]
        return [
            job.entry.name
            for job in run_in_process("demo", methods, plugins="custom.py", **ONE_JOB).jobs
        ]

    assert len(list_job_names()) == 3
    monkeypatch.setattr(MLA, "behavior_version", 99, raising=False)
    assert list_job_names() == ["mla", "custom"]
    monkeypatch.setattr(cdsc_bench, "__behavior_version__", 99)
    assert len(list_job_names()) == 3


READ_LABEL = 'int((Path(__file__).parent / "label.txt").read_text())'


@pytest.mark.parametrize(
    "method_parts",
    [
        {"predict": predict_class(READ_LABEL)},
        {"predict": predict_class('int(open("label.txt").read())')},
        {"predict": predict_class("self.label"), "extra": f"label = {READ_LABEL}"},
        {"predict": predict_class('int(np.loadtxt("label.txt"))')},
        {
            "predict": predict_class('int(os.popen("cat " + self.path).read())'),
            "extra": 'path: str = "label.txt"',
        },
        {
            "predict": predict_class('int(os.popen("cat label.txt").read())'),
            "extra": 'def get_input_files(self): return ["label.txt"]',
        },
    ],
    ids=["module directory", "relative", "at import", "by a library", "parameter", "declared"],
)
def test_an_edited_input_file_reruns_the_method(method_parts):
    write_method(Path("custom.py"), **method_parts)
    replace_in_file("custom.py", "import numpy", "from pathlib import Path\nimport numpy")
    for label, job_count in (0, 1), (0, 0), (1, 1), (0, 0):
        Path("label.txt").write_text(str(label))
        assert run_once() == (job_count, label)


def test_a_new_file_in_a_listed_directory_reruns_the_method():
    Path("labels").mkdir()
    write_method(Path("custom.py"), predict=predict_class('len(os.listdir("labels"))'))
    assert [run_once(), run_once()] == [(1, 0), (0, 0)]
    Path("labels/new.txt").touch()
    assert run_once() == (1, 1)


def test_a_file_that_an_earlier_job_cached_counts_for_later_entries():
    Path("label.txt").write_text("0")
    reader = '__import__("functools").cache(lambda: int(open("label.txt").read()))'
    extra = f"size: int = 0\n    read = staticmethod({reader})"
    write_method(Path("custom.py"), predict=predict_class("self.read()"), extra=extra)
    run_in_process("demo", "custom:size=1|2", plugins="custom.py", **ONE_JOB)
    Path("label.txt").write_text("1")
    assert run_once("custom:size=2", plugins="custom.py") == (1, 1)


def test_a_shared_cache_is_invalidated_when_its_input_files_change(empty_data_directory):
    predict = """from cdsc_bench import Memo
compute = lambda texts: np.eye(2)[[int(open("label.txt").read())] * len(texts)]
return Memo("Reading", compute, Memo.shared_folder(type(self)))(documents.texts)"""
    write_method(Path("custom.py"), predict=predict, extra="size: int = 0")
    Path("label.txt").write_text("0")
    run_in_process("demo", "custom:size=1|2", plugins="custom.py", **ONE_JOB)
    Path("label.txt").write_text("1")
    assert run_once("custom:size=2", plugins="custom.py") == (1, 1)


def test_files_that_a_method_writes_trigger_no_rerun():
    fit = 'open("log.txt", "a").write(str(time.time()))\nopen("log.txt").read()'
    write_method(Path("custom.py"), fit, predict_class("0"))
    assert run_once() == (1, 0)
    Path("log.txt").write_text("rotated")
    assert run_once() == (0, 0)


def test_a_moved_plugin_is_reused_and_tracks_files_at_its_new_path():
    Path("first").mkdir()
    write_method(
        Path("first/custom.py"), predict=predict_class('int(open(HERE + "/label.txt").read())')
    )
    replace_in_file("first/custom.py", "@dataclass", "HERE = os.path.dirname(__file__)\n@dataclass")
    Path("first/label.txt").write_text("0")
    assert run_once(plugins="first/custom.py") == (1, 0)
    shutil.copytree("first", "second")
    assert run_once(plugins="second/custom.py") == (0, 0)
    Path("second/label.txt").write_text("1")
    assert run_once(plugins="second/custom.py") == (1, 1)


@pytest.mark.parametrize("in_worker", [False, True])
def test_a_changed_global_reruns_the_method_with_its_value(in_worker):
    Path("settings.py").write_text("CLASS = 0")
    write_method(Path("custom.py"), predict=predict_class("settings.CLASS"))
    replace_in_file("custom.py", "import numpy", "import settings\nimport numpy")
    module = importlib.import_module("custom")
    for value, job_count in (1, 1), (1, 0), (0, 1):
        module.settings.CLASS = value
        assert run_once(module.PluginMethod, in_worker=in_worker) == (job_count, value)


class Constant(Method):
    name = "constant"

    def __init__(self, label=0):
        self.label = label

    def fit(self, source, target, context):
        pass

    def predict_proba(self, documents):
        return np.eye(2)[[self.label] * len(documents)]


def test_an_init_argument_reaches_the_fit_and_its_identity():
    assert [run_once(Constant(label)) for label in (1, 1, 0)] == [(1, 1), (0, 1), (1, 0)]
    with pytest.raises(InputError, match="Two different methods"):
        run_in_process("demo", [Constant(0), Constant(1)])


def test_state_that_cannot_be_captured_is_never_reused():
    class Unpicklable:
        def __reduce_ex__(self, protocol):
            raise TypeError

        def __deepcopy__(self, memo):
            return self

    method = Constant()
    method.client = Unpicklable()
    assert [run_once(method), run_once(method)] == [(1, 0), (1, 0)]


def test_a_lock_among_the_globals_does_not_prevent_reuse():
    write_method(Path("custom.py"), fit="with LOCK: pass", predict=predict_class("0"))
    replace_in_file(
        "custom.py", "@dataclass", "import threading\nLOCK = threading.Lock()\n@dataclass"
    )
    assert [run_once(in_worker=True), run_once()] == [(1, 0), (0, 0)]


@pytest.mark.parametrize("in_worker", [False, True])
def test_code_edited_after_import_is_stored_as_the_code_that_ran(in_worker, caplog):
    write_method(Path("custom.py"), predict=predict_class("0"))
    module = importlib.import_module("custom")
    write_method(Path("custom.py"), predict=predict_class("1"))
    assert run_once(module.PluginMethod, in_worker=in_worker) == (1, 0)
    assert "edited after it was imported" in caplog.text
    assert run_once() == (1, 1)
    assert run_once(module.PluginMethod) == (0, 0)
    assert run_once(importlib.reload(module).PluginMethod) == (0, 1)


def test_a_class_without_a_file_is_identified_by_its_bytecode():
    def define_class(label):
        namespace = {"__name__": "notebook"}
        exec(
            write_method(Path("cell.txt"), predict=predict_class(label))
            .read_text()
            .replace("@dataclass\n", ""),
            namespace,
        )
        return namespace["PluginMethod"]

    assert [run_once(define_class(label)) for label in (0, 0, 1)] == [(1, 0), (0, 0), (1, 1)]


def install_library(directory, version, label):
    shutil.rmtree(directory, ignore_errors=True)
    (dist_info := directory / f"mylib-{version}.dist-info").mkdir(parents=True)
    (dist_info / "METADATA").write_text(f"Name: mylib\nVersion: {version}\n")
    (directory / "mylib.py").write_text(f"CLASS = {label}\n")


def test_an_upgraded_or_edited_library_reruns_every_seed(tmp_path, monkeypatch):
    write_method(Path("custom.py"), predict=predict_class("mylib.CLASS"))
    replace_in_file("custom.py", "import numpy", "import mylib\nimport numpy")
    monkeypatch.setenv("PYTHONPATH", str(site := tmp_path / "site-packages"))
    command = ["run", "--suite=demo", "--task=books:dvd", "--plugin=custom.py", "--method=custom"]
    install_library(site, "1.0", 0)
    run_cli(*command, "--seeds=1", "--no-mlflow", "--debug")
    assert "0 jobs to run" in run_cli(*command, "--seeds=1", "--dry-run").stdout
    for version, label in ("2.0", 0), ("1.0", 1):
        install_library(site, version, label)
        output = run_cli(*command, "--seeds=3", "--dry-run").stdout
        assert "3 jobs to run" in output
        assert "mylib changed from 1.0" in output


def test_a_library_is_recorded_under_its_distribution_name():
    versions = get_library_versions({"sklearn", "sklear"}, inspected={"yaml", "numpy"})
    del versions["python"]
    names = "cdsc-bench", "numpy", "scikit-learn", "PyYAML"
    assert versions == {name: metadata.version(name) for name in names}


def test_another_numpy_reruns_a_built_in_method_and_another_harness_version_does_not(workspace):
    run_in_process("demo", "no-adaptation", **ONE_JOB)
    (file,) = workspace.glob("results/demo/*.json")
    replace_in_file(file, f'"cdsc-bench":"{metadata.version("cdsc-bench")}"', '"cdsc-bench":"0.0"')
    assert not run_in_process("demo", "no-adaptation", **ONE_JOB).jobs
    replace_in_file(file, f'"numpy":"{np.__version__}"', '"numpy":"1.0"')
    result = run_in_process("demo", "no-adaptation", **ONE_JOB)
    assert [job.reason for job in result.jobs] == [f"numpy changed from 1.0 to {np.__version__}"]
    assert [fit.versions["numpy"] for fit in result.entries[0].fits] == [np.__version__]


def test_force_recomputes_and_keeps_the_other_results_only_if_they_agree(monkeypatch):
    write_method(Path("custom.py"), predict=predict_class('int(os.environ["CLASS"])'))
    monkeypatch.setenv("CLASS", "0")
    assert run_once(seeds=2) == (2, 0)
    assert run_once(force=True) == (1, 0)
    assert run_once(seeds=2) == (0, 0)
    monkeypatch.setenv("CLASS", "1")
    assert run_once(force=True) == (1, 1)
    assert run_once(seeds=2) == (1, 1)


def test_run_reports_reused_results_and_a_dry_run_its_reasons():
    write_method(Path("custom.py"), predict=predict_class("0"))
    run_once()
    command = ["run", "--suite=demo", "--plugin=custom.py", "--method=custom", "--task=books:dvd"]
    assert (
        "Reused 1 of 2 results" in run_cli(*command, "--seeds=2", "--debug", "--no-mlflow").stderr
    )
    write_method(Path("custom.py"), predict=predict_class("1"))
    assert "seed 0: its code or a global" in run_cli(*command, "--dry-run").stdout


@pytest.fixture
def edited_baseline():
    """Define two equivalent methods, where `base` has results from an older version of the file."""
    source = textwrap.dedent("""
        from cdsc_bench import hookimpl
        from cdsc_bench_plugins.methods.no_adaptation import NoAdaptation

        class Base(NoAdaptation):
            name = "base"
            def predict_proba(self, documents):
                return super().predict_proba(documents)[:, ::-1]

        class Adapted(Base):
            name, baseline = "adapted", "base"

        @hookimpl
        def register_methods(register):
            register(Base)
            register(Adapted)
    """)
    Path("pair.py").write_text(source)
    run_in_process("demo", "base", plugins="pair.py")
    Path("pair.py").write_text(source.replace("[:, ::-1]", ""))


def test_run_recomputes_a_stale_baseline(edited_baseline):
    result = run_in_process("demo", "adapted", plugins="pair.py")
    assert {job.entry.name for job in result.jobs} == {"adapted", "base"}
    assert [(row.name, row.gain) for row in result.leaderboard.entries] == [("adapted", 0)]
    assert {row.name: row.gain for row in leaderboard("demo").entries} == {
        "adapted": 0,
        "base": None,
    }


@pytest.mark.parametrize("plugins", [[], ["pair.py"]])
def test_a_gain_never_spans_two_versions_of_the_code(edited_baseline, workspace, plugins):
    run_in_process("demo", "adapted", plugins="pair.py", workspace="other")
    shutil.copytree("other/results", workspace / "results", dirs_exist_ok=True)
    assert [row.gain for row in leaderboard("demo", plugins=plugins).entries] == [None, None]


def test_a_stale_row_is_marked_in_every_format(edited_baseline):
    stale_leaderboard = leaderboard("demo", plugins="pair.py")
    for output_format in "table", "markdown", "latex":
        assert "base (stale)" in render(stale_leaderboard, output_format)
        assert "base (stale)" in render(stale_leaderboard, output_format, per="task")
    assert json.loads(render(stale_leaderboard, "json"))["entries"][0]["stale"] is True
    for view in "entry", "task", "seed":
        header, row = render(stale_leaderboard, "csv", per=view).splitlines()[:2]
        assert dict(zip(header.split(","), row.split(","), strict=False))["stale"] == "True"
    assert '"stale":true' in render(stale_leaderboard, "html")


def test_results_of_format_1_are_reused(recorded_workspace):
    # The fixture records older library versions, which would trigger a rerun.
    current_versions = get_library_versions({"numpy", "scipy"})
    for file in recorded_workspace.glob("results/demo/*.json"):
        stored_record = json.loads(file.read_text())
        for fit in stored_record["content"]["fits"]:
            fit["versions"] |= current_versions
        file.write_text(json.dumps(stored_record))
    methods = ["no-adaptation", "puiw", "no-adaptation@in-domain"]
    result = run_in_process("demo", methods, seeds=2)
    assert not result.jobs
    assert [row.stale for row in result.leaderboard.entries] == [False] * 3


def test_numpy_parameter_values_count_as_python_values():
    @dataclass
    class Smoothed(NoAdaptation):
        name = "smoothed"
        smoothing: float = np.logspace(-1, 1, 3)[1]

    methods = [Smoothed, Smoothed(min_count=np.int64(2), smoothing=np.float32(0.5))]
    entries = run_in_process("demo", methods, **ONE_JOB).entries
    assert [entry.name for entry in entries] == ["smoothed", "smoothed:min_count=2,smoothing=0.5"]
