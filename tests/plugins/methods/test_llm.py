"""`llm` against a scripted server, and against `transformers serve`."""

import logging
import os
import subprocess
import sys
import threading
import time
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cdsc_bench
from cdsc_bench import Context, Documents, InputError, check
from cdsc_bench_plugins.backends.cpu import CPU
from cdsc_bench_plugins.components import chat_client
from cdsc_bench_plugins.components.chat_client import Endpoint, Reply
from cdsc_bench_plugins.components.reply_parser import ReplyParser
from cdsc_bench_plugins.methods.llm import LLM

from support.chat_server import build_completion, get_text, reply_by_length, start_chat_server
from support.golden import LLAMA
from support.helpers import run_in_process, wait_until
from support.servers import find_free_port, is_listening, start_process_group

KEY_VARIABLE, KEY = "CDSC_BENCH_API_KEY_127_0_0_1", "sk-secret-value"
POSITIVE_COMPLETION = build_completion({"positive": 1})


@pytest.fixture(autouse=True)
def isolate_cache(empty_data_directory, monkeypatch):
    monkeypatch.setattr(chat_client, "BACKOFF_SECONDS", 0.01)


@pytest.fixture
def classify(source):
    def fit_predict(server, texts, classes=source.classes, seed=0, **parameters):
        method = LLM(**{"model": "mock", "endpoint": server.endpoint} | parameters)
        method.fit(replace(source, classes=classes), Documents([]), Context(seed, CPU()))
        return method.predict_proba(Documents(list(texts)))

    return fit_predict


def sum_logs(entry):
    totals = Counter()
    for fit in entry.fits:
        for name, value, _ in fit.log:
            totals[name] += value
    return totals


def test_run_estimates_first_then_requests_each_text_once_and_stores_no_key(
    caplog, monkeypatch, tmp_path
):
    monkeypatch.setenv(KEY_VARIABLE, KEY)
    caplog.set_level(logging.INFO, "cdsc_bench")
    with start_chat_server() as server:
        name = f"llm:model=mock,endpoint={server.endpoint}"
        targets = {
            task.target
            for task in run_in_process("demo", name, target_size=5, dry_run=True).suite.tasks
        }
        assert f"will use about {5 * len(targets)} requests and " in caplog.text
        assert not server.bodies
        for force in False, True:
            (entry,) = run_in_process("demo", name, target_size=5, seeds=2, force=force).entries
            totals = sum_logs(entry)
            assert len(server.bodies) == totals["replies"] == 5 * len(targets)
            assert (
                totals["prompt_tokens"] == 100 * totals["completion_tokens"] == 500 * len(targets)
            )
    assert {headers["Authorization"] for headers in server.headers} == {f"Bearer {KEY}"}
    assert {fit.source_labels for fit in entry.fits} == {0}
    assert KEY not in caplog.text
    assert not any(
        KEY.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()
    )


def test_conformance():
    with start_chat_server() as server:
        assert check(f"llm:model=mock,endpoint={server.endpoint}").passed


def test_few_shot_prompt_has_labelled_source_examples_that_the_seed_selects(classify, source):
    with start_chat_server() as server:
        for seed in 0, 1, 0:
            classify(server, ["text"], shots=2, seed=seed)
    first_messages, second_messages = (body["messages"] for body in server.bodies)
    assert first_messages != second_messages
    examples = {
        get_text({"messages": [first_messages[index]]}): first_messages[index + 1]["content"]
        for index in (0, 2, 4, 6)
    }
    assert sorted(examples.values()) == ["negative", "negative", "positive", "positive"]
    for text, answer in examples.items():
        assert source.classes[source.labels[source.texts.index(text)]] == answer


def test_requests_are_concurrent_and_keep_their_order(classify):
    barrier = threading.Barrier(3, timeout=30)

    def respond_after_barrier(body):
        barrier.wait()
        return build_completion({get_text(body).split()[0]: 1})

    texts = [f"{name} {index}" for index in range(3) for name in ("positive", "negative")]
    with start_chat_server(respond_after_barrier) as server:
        assert classify(server, texts, concurrency=3)[:, 1].tolist() == [1, 0] * 3


def test_transient_failures_are_retried_and_rejected_logprobs_are_dropped(classify):
    responses = [
        (429, {"Retry-After": "0"}, {}),
        (503, {}, {}),
        (400, {}, {"error": "logprobs is not supported"}),
    ]
    plain_completion = {"choices": [{"message": {"content": "Positive."}}]}
    with start_chat_server(lambda _: responses.pop(0) if responses else plain_completion) as server:
        assert classify(server, ["a", "b"], concurrency=1).tolist() == [[0, 1], [0, 1]]
    assert ["logprobs" in body for body in server.bodies] == [True, True, True, False, False]


def test_a_failure_stops_the_requests_and_keeps_the_earlier_replies(classify):
    with start_chat_server(
        lambda _: POSITIVE_COMPLETION if is_available or len(server.bodies) < 3 else (500, {}, {})
    ) as server:
        is_available = False
        with pytest.raises(InputError, match="returned status 500"):
            classify(server, "abcde", concurrency=1, retries=1)
        is_available = True
        classify(server, "abcde", concurrency=1)
    assert "".join(map(get_text, server.bodies)) == "abcc" + "cde"


@pytest.mark.parametrize(
    ("response", "message"),
    [
        ((401, {}, {"error": f"Wrong key {KEY}"}), rf"(?s)Wrong key \*\*\*.*Set {KEY_VARIABLE}"),
        ({"choices": []}, "returned no chat completion"),
    ],
)
def test_bad_response_is_reported_without_the_key(response, message, classify, monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, KEY)
    with start_chat_server(lambda _: response) as server, pytest.raises(InputError, match=message):
        classify(server, ["text"])
    assert len(server.bodies) == 1


def test_neither_a_redirect_nor_a_proxy_gets_a_text_and_other_keys_are_not_sent(
    classify, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("CDSC_BENCH_API_KEY_LOCALHOST", KEY)
    with start_chat_server() as other_server:
        monkeypatch.setenv("http_proxy", other_server.endpoint)
        monkeypatch.setenv("no_proxy", "")
        redirect = 307, {"Location": f"{other_server.endpoint}/chat/completions"}, {}
        with (
            start_chat_server(lambda _: redirect) as server,
            pytest.raises(InputError, match="a redirect to"),
        ):
            classify(server, ["text"])
    assert not other_server.bodies
    assert "Authorization" not in server.headers[0]


def test_unreachable_server_is_reported(classify):
    with start_chat_server() as server:
        pass
    with pytest.raises(InputError, match=r"No response from http://127\.0\.0\.1"):
        classify(server, ["text"], retries=1)


@pytest.mark.parametrize(
    "endpoint", ["", "localhost:8000", f"http://me:{KEY}@localhost", f"http://localhost?key={KEY}"]
)
def test_invalid_endpoint_is_rejected_without_showing_it(endpoint):
    with pytest.raises(InputError, match="`endpoint`") as error:
        run_in_process("demo", f"llm:model=mock,endpoint={endpoint}")
    assert KEY not in str(error.value)


def test_similar_hosts_have_different_key_variables():
    assert Endpoint("https://api.example.com/v1").key_variable.endswith("KEY_API_EXAMPLE_COM")
    assert Endpoint("https://api-example.com/v1").key_variable.endswith("KEY_API__EXAMPLE_COM")


def test_unparsed_replies_are_shown_favour_no_class_and_fail_above_the_limit(classify, caplog):
    texts = list(map(str, range(20)))
    with start_chat_server(lambda _: build_completion({"It is not positive": 1})) as server:
        with pytest.raises(InputError, match=r"20 of 20 replies.*max_unparsed=0\.05"):
            classify(server, texts)
        probabilities = classify(server, texts, max_unparsed=1)
    assert "20 of 20 replies of mock name no class, such as 'It is not positive'" in caplog.text
    np.testing.assert_allclose(probabilities, 0.5, atol=1e-5)
    assert set(probabilities.argmax(axis=1)) == {0, 1}


def test_leaderboard_shows_tokens_and_unparsed_replies():
    completions = iter([build_completion({"I can't say": 1}), *[POSITIVE_COMPLETION] * 3])
    with start_chat_server(lambda _: next(completions)) as server:
        name = f"llm:model=mock,endpoint={server.endpoint},max_unparsed=0.5,concurrency=1"
        run_in_process("demo", [name, "no-adaptation"], tasks="books:dvd", target_size=4)
    leaderboard = cdsc_bench.leaderboard("demo", tasks="books:dvd", target_size=4)
    assert {row.name.partition(":")[0]: row.usage for row in leaderboard.entries} == {
        "llm": {"replies": 4, "unparsed_replies": 1, "prompt_tokens": 400, "completion_tokens": 4},
        "no-adaptation": {},
    }
    note = "mock zero-shot: 404 tokens; replies without a class, scored as guesses: 1 of 4."
    assert note in cdsc_bench.render(leaderboard, "markdown")


def test_probabilities_follow_tokens_until_they_identify_a_class(classify):
    completion = build_completion(
        {"Answer": 0.9, "spam": 0.1},
        {":": 1},
        {" news": 0.6, " Sp": 0.2, " spam": 0.1, " the": 0.1},
        {" home": 0.75, " abroad": 0.25},
        {".": 0.5, "\n": 0.5},
    )
    with start_chat_server(lambda _: completion) as server:
        (actual,) = classify(server, ["text"], classes=("news abroad", "news home", "spam"))
    np.testing.assert_allclose(actual, np.array([0.6 * 0.25, 0.6 * 0.75, 0.2 + 0.1]) / 0.9)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" **Rumour**. It has no source.", "rumour"),
        ("Non-rumour\n\nIt cites the police.", "non-rumour"),
        ("<think>rumour\n</think>\nAnswer: non-rumour", "non-rumour"),
        ("- 1", "1"),
        ("-1", "-1"),
        ("1.5", None),
        ("not a rumour", None),
        ("rumour or non-rumour", None),
        ("rumours", None),
        ("", None),
    ],
)
def test_reply_is_parsed_only_if_it_is_a_class_name(text, expected):
    classes = ["-1", "1", "non-rumour", "rumour"]
    row = ReplyParser(classes).parse_probabilities(Reply(text, [], 0, 0))
    assert (None if row is None else classes[row.argmax()]) == expected


@given(st.lists(st.text("aAb1+(. -", min_size=1).map("x{}y".format), min_size=2, unique=True))
def test_every_class_name_is_parsed_as_itself(classes):
    parser = ReplyParser(classes)
    rows = [parser.parse_probabilities(Reply(name, [], 0, 0)) for name in classes]
    np.testing.assert_array_equal(rows, np.eye(len(classes)))


def test_waiting_for_a_slow_server_is_not_idle(monkeypatch):
    monkeypatch.setattr("cdsc_bench.execution.watchdog.IDLE_TIMEOUT_SECONDS", 2)
    with start_chat_server(lambda body: time.sleep(5) or reply_by_length(body)) as server:
        name = f"llm:model=mock,endpoint={server.endpoint}"
        outcome = cdsc_bench.run("demo", name, tasks="books:dvd", target_size=1, mlflow=False)
    assert not outcome.failures


@pytest.mark.skipif(
    not os.environ.get("CDSC_BENCH_TEST_SERVE"),
    reason="the server takes a minute to start: set CDSC_BENCH_TEST_SERVE=1",
)
def test_against_transformers_serve(monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_DISABLE_UPDATE_CHECK", "1")
    port = find_free_port()
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", LLAMA]
    command += ["--host=127.0.0.1", f"--port={port}", "--device=cpu"]
    with start_process_group(command, stdout=subprocess.DEVNULL) as process:
        wait_until(lambda: is_listening(port) or process.poll() is not None, timeout=600)
        name = f"llm:model={LLAMA},endpoint=http://127.0.0.1:{port}/v1,max_tokens=1,shots=1"
        (entry,) = run_in_process("demo", name, tasks="books:dvd", seeds=1, target_size=4).entries
    totals = sum_logs(entry)
    assert (totals["replies"], totals["unparsed_replies"]) == (4, 0)
    assert totals["completion_tokens"] == 4
    assert totals["prompt_tokens"] > 4 * 3 * 20
