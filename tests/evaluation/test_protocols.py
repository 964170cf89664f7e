"""Sweeps, model selection, target splits, unlabelled pools and the in-domain upper bound."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer

import cdsc_bench
from cdsc_bench import Context, InputError, Method, Row, entry_name
from cdsc_bench.data.corpus import build_corpus, encode_rows
from cdsc_bench.data.protocol import Protocol
from cdsc_bench.data.splits import select_stratified_holdout
from cdsc_bench.data.suite import Task
from cdsc_bench.evaluation.entry_spec import EntrySpec, resolve_entry_specs
from cdsc_bench.evaluation.model_selection import SelectedMethod, estimate_density_ratio
from cdsc_bench_plugins.datasets.demo import Demo

from support.helpers import get_predictions, run_in_process, write_method

TASKS = ["books:kitchen"]
SWEEP = "ila:effective=0.3|0.95"
DEMO_ROWS = list(Demo().read(None))


@dataclass
class Bayes(Method):
    name = "bayes"
    uses_seed = False
    alpha: float = 1.0
    note: str = ""
    fit_calls = []  # noqa: RUF012

    def fit(self, source, target, context):
        self.fit_calls.append((source, target, context))
        self.model = build_pipeline(self.alpha).fit(source.texts, source.labels)

    def predict_proba(self, documents):
        return self.model.predict_proba(documents.texts)


def build_pipeline(alpha=1.0):
    return make_pipeline(CountVectorizer(), MultinomialNB(alpha=alpha))


def load_domain(name):
    corpus = cdsc_bench.fetch_dataset("demo")
    return corpus.get_labelled_documents(corpus.label_index.get_row_indices([name]))


def select_validation_rows(source, seed):
    return select_stratified_holdout(source.texts, source.labels, 5, seed)


def get_only_result(entry):
    (result,) = entry.cells().values()
    return result


def test_a_sweep_makes_an_entry_for_each_combination():
    outcome = run_in_process(
        "demo", ["no-adaptation:binary=true|false, min-count=1 | 2|1"], tasks=TASKS
    )
    settings = [entry.configuration.parameters for entry in outcome.entries]
    actual = [(setting["min_count"], setting["binary"]) for setting in settings]
    assert actual == list(product([1, 2], [True, False]))


@given(st.lists(st.text('ab|@"\\,=[', min_size=1), min_size=2, max_size=3, unique=True))
def test_the_name_of_a_sweep_round_trips_any_string_values(notes):
    settings = [Bayes(note=note) for note in [*notes, "a@oracle"]]
    (spec,) = resolve_entry_specs([EntrySpec(tuple(settings), "reverse").name], {"bayes": Bayes})
    assert (list(spec.settings), spec.rule) == (settings, "reverse")
    (spec,) = resolve_entry_specs([entry_name(settings[-1])], {"bayes": Bayes})
    assert (list(spec.settings), spec.rule) == (settings[-1:], None)


@pytest.mark.parametrize("rule", ["source", "weighted", "reverse"])
def test_a_selected_entry_is_the_chosen_setting_fitted_on_the_whole_source(rule):
    setting_entries = {
        entry.name: entry for entry in run_in_process("demo", [SWEEP], tasks=TASKS).entries
    }
    (entry,) = run_in_process("demo", [SWEEP], select=rule, tasks=TASKS, seeds=1).entries
    result = get_only_result(entry)
    assert (entry.name, entry.configuration.unranked) == (f"{SWEEP}@{rule}", None)
    assert result.predictions == get_only_result(setting_entries[result.chosen]).predictions
    scores = [value for name, value, _ in entry.fits[0].log if name == "validation_accuracy"]
    assert result.chosen == list(setting_entries)[np.argmax(scores)]


def test_each_rule_scores_a_setting_as_a_reference_implementation_does():
    source, target = load_domain("books"), load_domain("kitchen")
    is_held_out = select_validation_rows(source, 0)
    train, validation = source.take(~is_held_out), source.take(is_held_out)
    forward_model = build_pipeline(30).fit(train.texts, train.labels)
    reverse_model = build_pipeline(30).fit(target.texts, forward_model.predict(target.texts))
    weights = estimate_density_ratio(train, target, validation)
    expected = {
        "source": forward_model.score(validation.texts, validation.labels),
        "weighted": forward_model.score(validation.texts, validation.labels, sample_weight=weights),
        "reverse": reverse_model.score(validation.texts, validation.labels),
    }
    assert len(set(expected.values())) == 3
    for rule, score in expected.items():
        scores = SelectedMethod([Bayes(30)], rule).score_settings(source, target, Context(0, None))
        assert scores == [pytest.approx(score)]


def test_the_density_ratio_is_that_of_a_balanced_logistic_regression():
    source, target = load_domain("books"), load_domain("dvd").take(range(150))
    model = make_pipeline(
        CountVectorizer(binary=True),
        Normalizer(),
        LogisticRegression(class_weight="balanced", tol=1e-9, max_iter=1000),
    ).fit(source.texts + target.texts, [0] * 400 + [1] * 150)
    expected = np.exp(model.decision_function(source.texts))
    assert estimate_density_ratio(source, target, source) == pytest.approx(expected, rel=0.01)


def test_reverse_validation_handles_pseudo_labels_of_a_single_class():
    source = load_domain("books")
    source = source.take((source.labels == 0) | (np.arange(400) < 100))
    scores = SelectedMethod([Bayes(1e9), Bayes()], "reverse").score_settings(
        source, load_domain("dvd"), Context(0, None)
    )
    assert scores[0] == pytest.approx(
        np.mean(source.labels[select_validation_rows(source, 0)] == 0)
    )


def test_the_oracle_is_the_best_setting_on_each_task_and_is_marked():
    sweep, tasks = "no-adaptation:min_count=1|20|60", ["books:dvd", "books:kitchen", "dvd:books"]
    setting_entries = run_in_process("demo", [sweep], tasks=tasks).entries
    outcome = run_in_process("demo", [sweep], select="oracle", tasks=tasks)
    (oracle,) = outcome.entries
    assert (oracle.configuration.unranked, oracle.configuration.uses_target) == ("oracle", True)
    assert not outcome.jobs
    assert len(oracle.cells()) == 3
    for cell, result in oracle.cells().items():
        accuracies = [entry.cells()[cell].scores.accuracy for entry in setting_entries]
        best_entry = setting_entries[np.argmax(accuracies)]
        assert result.chosen == best_entry.name
        assert result.predictions == best_entry.cells()[cell].predictions
    expected_seconds = sum(fit.seconds for entry in setting_entries for fit in entry.fits)
    assert sum(fit.seconds for fit in oracle.fits) == pytest.approx(expected_seconds, abs=1e-3)
    assert outcome.sources == {}


def test_the_oracle_runs_each_missing_setting_once_and_is_then_reused():
    sweep, options = "no-adaptation:min_count=1|20|60", {"tasks": TASKS, "seeds": 1}
    run_in_process("demo", "no-adaptation:min_count=1", **options)
    outcome = run_in_process("demo", [f"{sweep}@oracle", "no-adaptation:min_count=20"], **options)
    assert [job.spec.settings[0].min_count for job in outcome.jobs] == [20, 60]
    assert [entry.name for entry in outcome.entries] == [
        f"{sweep}@oracle",
        "no-adaptation:min_count=20",
    ]
    rerun = run_in_process("demo", f"{sweep}@oracle", **options)
    assert (rerun.jobs, rerun.entries) == ([], outcome.entries[:1])
    forced_run = run_in_process("demo", f"{sweep}@oracle", force=True, **options)
    assert len(forced_run.jobs) == 3
    assert get_predictions(forced_run.entries) == get_predictions(rerun.entries)


def test_the_oracle_has_no_result_for_a_seed_on_which_a_setting_failed():
    fit = "assert (self.size, context.seed) != (2, 1)"
    plugins = [write_method(Path("custom.py"), fit, extra="size: int = 1")]
    outcome = cdsc_bench.run(
        "demo", "custom:size=1|2@oracle", tasks=TASKS, plugins=plugins, jobs=1, mlflow=False
    )
    assert [str(failure.job) for failure in outcome.failures] == [
        "custom:size=2 on books->kitchen, seed 1"
    ]
    assert [fit.seed for fit in outcome.entries[0].fits] == [0, 2]


def test_the_oracle_selects_by_the_ranking_metric_of_the_suite(monkeypatch):
    rows = [
        row
        for index, row in enumerate(Demo().read(None))
        if row.label == "positive" or index % 7 == 0
    ]
    monkeypatch.setattr(Demo, "read", lambda *_: rows)
    sweep, chosen_names = "no-adaptation:smoothing=0.01|0.1|0.3|1|3|10", []
    tasks = ["books->dvd", "books->kitchen", "kitchen->dvd"]
    for metric in "accuracy", "macro_f1":
        Path("custom.toml").write_text(f'dataset = "demo"\ntasks = {tasks}\nrank_by = "{metric}"')
        *setting_entries, oracle = run_in_process("custom.toml", [sweep, f"{sweep}@oracle"]).entries
        for cell, result in oracle.cells().items():
            best_score = max(
                getattr(entry.cells()[cell].scores, metric) for entry in setting_entries
            )
            assert getattr(result.scores, metric) == best_score
        chosen_names.append([result.chosen for result in oracle.cells().values()])
    assert chosen_names[0] != chosen_names[1]


def test_a_source_size_above_the_document_count_is_rejected():
    assert run_in_process("demo", [Bayes], tasks=TASKS, seeds=1, source_size=400).entries
    with pytest.raises(InputError, match="only 400 documents, not 401"):
        run_in_process("demo", [Bayes], tasks=TASKS, source_size=401)


def test_the_in_domain_entry_is_five_fold_cross_validation_once_per_target():
    outcome = run_in_process(
        "demo", [Bayes], in_domain=True, tasks=["books:kitchen", "dvd:kitchen"]
    )
    upper_bound, target = outcome.entries[1], load_domain("kitchen")
    folds = PredefinedSplit(np.arange(400) % 5)
    expected = cross_val_predict(build_pipeline(), target.texts, target.labels, cv=folds)
    assert (upper_bound.name, upper_bound.configuration.unranked) == (
        "bayes@in-domain",
        "in-domain",
    )
    assert [fit.source_labels for fit in upper_bound.fits] == [320]
    for result in upper_bound.cells().values():
        assert result.predictions.unpack().tolist() == expected.tolist()


def test_the_in_domain_entry_uses_the_class_indices_of_the_source(monkeypatch):
    extra_rows = [Row(f"so so {index}", "neutral", "books") for index in range(3)]
    first_run = run_in_process(
        "demo", ["no-adaptation@in-domain"], tasks=TASKS, target_split="holdout"
    )
    monkeypatch.setattr(Demo, "read", lambda self, directory: DEMO_ROWS + extra_rows)
    second_run = run_in_process(
        "demo", ["no-adaptation@in-domain"], tasks=TASKS, target_split="holdout"
    )
    assert (
        get_only_result(second_run.entries[0]).scores
        == get_only_result(first_run.entries[0]).scores
    )


def test_methods_that_share_a_baseline_share_one_in_domain_entry():
    outcome = run_in_process(
        "demo", ["ila", "kliep"], in_domain=True, tasks=TASKS, seeds=1, dry_run=True
    )
    assert [job.entry.name for job in outcome.jobs] == ["ila", "kliep", "no-adaptation@in-domain"]


def test_the_name_of_every_type_of_entry_reruns_it_in_a_worker(tmp_path):
    methods = ["no-adaptation:smoothing=1|9,min_count=9|1@reverse", "no-adaptation:min_count=1|9"]
    entries = run_in_process("demo", methods, select="oracle", in_domain=True, tasks=TASKS).entries
    names = [entry.name for entry in entries]
    rerun_entries = cdsc_bench.run(
        "demo", names, tasks=TASKS, jobs=1, mlflow=False, workspace="b"
    ).entries
    assert [entry.id for entry in rerun_entries] == [entry.id for entry in entries]
    assert get_predictions(rerun_entries) == get_predictions(entries)


def test_a_change_to_the_swept_method_reruns_the_selection(tmp_path):
    def count_jobs(fit):
        plugin = write_method(tmp_path / "custom.py", fit, extra="size: int = 1")
        return len(
            run_in_process("demo", ["custom:size=1|2@source"], tasks=TASKS, plugins=[plugin]).jobs
        )

    assert [count_jobs("pass"), count_jobs("pass"), count_jobs("self.changed = True")] == [3, 0, 3]


@pytest.mark.parametrize(
    ("request_name", "fit_count"),
    [("custom:size=1|2@reverse", 5), ("custom:size=1|2@oracle", 2), ("custom@in-domain", 5)],
)
def test_every_nested_fit_has_a_separate_checkpoint_directory(request_name, fit_count):
    fit = """context.checkpoints.mkdir(parents=True)
with open("directories.txt", "a") as file: print(context.checkpoints, file=file)"""
    predict = "return np.eye(2)[np.arange(len(documents)) % 2]"
    plugins = [write_method(Path("custom.py"), fit, predict, extra="size: int = 1")]
    run_in_process("demo", request_name, tasks=TASKS, seeds=1, plugins=plugins)
    directories = list(map(Path, Path("directories.txt").read_text().splitlines()))
    assert len(set(directories)) == len(directories) == fit_count
    assert not any(directory.exists() for directory in directories)


ROW_LISTS = st.lists(
    st.builds(
        Row,
        st.text("abc", min_size=1, max_size=3),
        st.sampled_from(["x", "y", None]),
        st.sampled_from("st"),
    ),
    min_size=20,
    max_size=60,
).map(lambda rows: [*rows, *(Row(*row) for row in product("def", "x", "st"))])


@given(ROW_LISTS, st.sampled_from(["holdout", "pool"]))
def test_no_scored_text_is_adapted_to_and_no_other_is_withheld(rows, split):
    corpus, task = build_corpus(encode_rows(rows)), Task.parse("s:t")
    protocol = Protocol("s", 1, "d", "", target_split=split)
    scored_texts = set(
        corpus.get_documents(protocol.get_target_rows(corpus.label_index, task)).texts
    )
    adaptation_texts = protocol.get_adaptation_documents(corpus, task).texts
    target = [row for row in rows if row.domain == "t"]
    assert sorted(adaptation_texts) == sorted(
        row.text for row in target if row.text not in scored_texts
    )
    text_count = len({row.text for row in target if row.label})
    assert len(scored_texts) == (text_count // 2 if split == "holdout" else text_count)


@given(ROW_LISTS, st.integers(0, 9))
def test_the_validation_split_keeps_duplicate_texts_together(rows, seed):
    corpus = build_corpus(encode_rows(rows))
    source = corpus.get_labelled_documents(corpus.label_index.get_row_indices(["s"]))
    if len(set(source.texts)) > len(source.classes):
        is_held_out = select_validation_rows(source, seed)
        assert 0 < is_held_out.sum() < len(source)
        assert not set(source.take(is_held_out).texts) & set(source.take(~is_held_out).texts)


def test_no_in_domain_fold_trains_on_a_text_that_it_predicts(monkeypatch):
    class LeakDetector(Bayes):
        def predict_proba(self, documents):
            assert not set(documents.texts) & set(self.fit_calls[-1][0].texts)
            return super().predict_proba(documents)

    monkeypatch.setattr(Demo, "read", lambda self, directory: DEMO_ROWS + DEMO_ROWS[::3])
    Bayes.fit_calls.clear()
    run_in_process("demo", [LeakDetector], in_domain=True, tasks=TASKS)
    assert len(Bayes.fit_calls) == 1 + 5


def test_a_pool_reaches_the_method_is_never_scored_and_changes_the_protocol(monkeypatch):
    first_run = run_in_process("demo", [Bayes], tasks=TASKS)
    pool = [Row("a new kettle", None, "kitchen"), Row("a new novel", None, "books")]
    monkeypatch.setattr(Demo, "read", lambda self, directory: DEMO_ROWS + pool)
    second_run = run_in_process("demo", [Bayes], tasks=TASKS)
    source, target, _ = Bayes.fit_calls[-1]
    assert (len(source), target.texts) == (400, [*load_domain("kitchen").texts, "a new kettle"])
    assert get_predictions(second_run.entries) == get_predictions(first_run.entries)
    assert second_run.leaderboard.protocol != first_run.leaderboard.protocol
    run_in_process("demo", [Bayes], tasks=TASKS, target_split="pool")
    assert Bayes.fit_calls[-1][1].texts == ["a new kettle"]


def test_each_target_split_has_a_separate_leaderboard():
    run_in_process("demo", ["no-adaptation"], target_split="holdout")
    assert not cdsc_bench.leaderboard("demo", target_split="all").entries
    assert len(cdsc_bench.leaderboard("demo", target_split="holdout").entries) == 1
