"""Zero-shot and few-shot classification through an OpenAI-compatible endpoint."""

from __future__ import annotations

import logging
import zlib
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Annotated, Any

from msgspec import Meta

from cdsc_bench import (
    Context,
    Documents,
    InputError,
    LabelledDocuments,
    Method,
    Pretrained,
    hookimpl,
)
from cdsc_bench.numerics import Array, np
from cdsc_bench_plugins.components.chat_client import ChatClient, Endpoint, Reply
from cdsc_bench_plugins.components.instructions import DEFAULT_QUESTION, Instruction
from cdsc_bench_plugins.components.reply_cache import ReplyCache
from cdsc_bench_plugins.components.reply_parser import ReplyParser
from cdsc_bench_plugins.methods.ranges import (
    Fraction,
    NonNegative,
    NonNegativeInt,
    Positive,
    PositiveInt,
)

logger = logging.getLogger("cdsc_bench")

BYTES_PER_TOKEN = 4
TOKENS_PER_MESSAGE = 4
"""With `BYTES_PER_TOKEN`, a rule of thumb for English, since the server's tokenizer is unknown."""
TIE_BREAK = 1e-6
SHOWN_REPLY_COUNT = 3
SHOWN_REPLY_LENGTH = 60


@dataclass
class LLM(Method):
    """Ask a language model on an OpenAI-compatible server: llm:model=NAME,endpoint=URL.

    The API key, if the server needs one, is read from CDSC_BENCH_API_KEY_<HOST>, such as
    CDSC_BENCH_API_KEY_API_OPENAI_COM.
    """

    name = "llm"
    entry_title = "{model} LLM"
    uses_target = uses_backend = False
    memory_gb = 0.3

    model: str = ""
    """The model's name on the server."""
    endpoint: str = ""
    """The server's base URL, such as http://localhost:8000/v1. Texts are sent only there."""
    revision: str = "unknown"
    """A label for the model's version. Change it when the server's model changes, since replies are
    cached."""
    shots: NonNegativeInt = 0
    """Number of labelled source examples per class in the prompt. With 0, the source is unused."""
    question: str = DEFAULT_QUESTION
    """What the model is asked about each text."""
    descriptions: dict[str, str] | None = None
    """Descriptions by class name, as JSON: {"spam": "An unsolicited advertisement"}."""
    max_characters: Annotated[int, Meta(ge=2)] = 4000
    """A longer text keeps this many characters, half from each end."""
    max_tokens: PositiveInt | None = 32
    """Maximum length of a reply. none leaves it to the server, as reasoning models need."""
    temperature: NonNegative | None = 0.0
    """Sampling temperature. none leaves it to the server."""
    max_unparsed: Fraction = 0.05
    """The job fails if a larger fraction of the replies names no class. Such a reply is reported,
    and scored as a random guess."""
    concurrency: Annotated[int, Meta(ge=1, le=256)] = 8
    """Number of simultaneous requests."""
    retries: NonNegativeInt = 6
    """Number of retries of a failed request, with exponential back-off."""
    timeout: Positive = 120.0
    """Seconds to wait for the server in each attempt."""

    def __post_init__(self) -> None:
        if not (self.model and self.endpoint):
            raise InputError(
                f"`model` and `endpoint` are required: {self.name}:model=NAME,endpoint=URL"
            )
        self._endpoint = Endpoint(self.endpoint)
        if not self.shots:
            vars(self).update(uses_source=False, uses_seed=False)

    @classmethod
    def format_entry_title(cls, parameters: Mapping[str, Any]) -> str | None:
        return f"{{model}} {parameters.get('shots') or 'zero'}-shot"

    def pretrained(self) -> Pretrained:
        return Pretrained(self.model, self.revision)

    def fit(self, source: LabelledDocuments, target: Documents, context: Context) -> None:
        self._context = context
        self._call_count = 0
        self._instruction = Instruction.from_parameters(
            self.question, source.classes, self.descriptions
        )
        self._example_messages = []
        for row in _sample_rows(source.labels, self.shots, context.seed):
            assistant_message = {"role": "assistant", "content": source.classes[source.labels[row]]}
            self._example_messages += [self._build_message(source.texts[row]), assistant_message]
        settings = self.endpoint, self.revision, self.max_characters, self._build_request("")
        self._cache = ReplyCache(*settings)

    def estimate_usage(
        self, source: LabelledDocuments, documents: Documents, context: Context
    ) -> Mapping[str, float]:
        self.fit(source, documents.take([]), context)
        return self._estimate_requests(documents)

    def predict_proba(self, documents: Documents) -> Array:
        usage = self._estimate_requests(documents)
        if usage["requests"]:
            logger.info(
                f"Sending {usage['requests']:,} requests with about {usage['prompt tokens']:,} "
                f"prompt tokens to {self.endpoint}."
            )
        replies = self._fetch_replies(documents.texts)
        parser = ReplyParser(self._instruction.classes)
        rows = {text: parser.parse_probabilities(reply) for text, reply in replies.items()}
        unparsed_replies = [replies[text].text for text, row in rows.items() if row is None]
        self._log_counts(list(replies.values()), len(unparsed_replies))
        if unparsed_replies:
            self._report_unparsed(unparsed_replies, len(replies))
        class_count = len(self._instruction.classes)
        probabilities = np.empty((len(documents), class_count))
        for index, text in enumerate(documents.texts):
            row = rows[text]
            probabilities[index] = _guess_class(text, class_count) if row is None else row
        return probabilities

    def _build_message(self, text: str) -> dict[str, str]:
        if len(text) > self.max_characters:
            half_length = self.max_characters // 2
            text = f"{text[:half_length]} ... {text[-half_length:]}"
        return {"role": "user", "content": self._instruction.format_prompt(text)}

    def _build_request(self, text: str) -> dict[str, Any]:
        fields = {
            "model": self.model,
            "messages": [*self._example_messages, self._build_message(text)],
            "max_tokens": self.max_tokens,
            "temperature": self.temperature,
        }
        return {name: value for name, value in fields.items() if value is not None}

    def _estimate_requests(self, documents: Documents) -> dict[str, int]:
        texts = self._cache.find_missing_texts(documents.texts)
        token_count = sum(
            TOKENS_PER_MESSAGE + len(message["content"].encode()) // BYTES_PER_TOKEN
            for text in texts
            for message in self._build_request(text)["messages"]
        )
        return {"requests": len(texts), "prompt tokens": token_count}

    def _fetch_replies(self, texts: list[str]) -> dict[str, Reply]:
        client = ChatClient(self._endpoint, self.concurrency, self.retries, self.timeout)
        with closing(client):
            return self._cache.fetch_replies(
                texts,
                lambda text: client.request_reply(self._build_request(text)),
                self.concurrency,
            )

    def _log_counts(self, replies: list[Reply], unparsed_count: int) -> None:
        """Record the counts of one call, including those of its cached replies."""
        counts = {
            "replies": len(replies),
            "unparsed_replies": unparsed_count,
            "replies_with_logprobs": sum(bool(reply.tokens) for reply in replies),
            "prompt_tokens": sum(reply.prompt_tokens for reply in replies),
            "completion_tokens": sum(reply.completion_tokens for reply in replies),
        }
        for name, count in counts.items():
            self._context.log(name, count, self._call_count)
        self._call_count += 1

    def _report_unparsed(self, texts: list[str], reply_count: int) -> None:
        excerpts = Counter(text[:SHOWN_REPLY_LENGTH] for text in texts)
        examples = ", ".join(repr(text) for text, _ in excerpts.most_common(SHOWN_REPLY_COUNT))
        summary = f"{len(texts):,} of {reply_count:,} replies of {self.model} name no class"
        if len(texts) > self.max_unparsed * reply_count:
            raise InputError(
                f"{summary}, such as {examples}. That exceeds `max_unparsed={self.max_unparsed}`. "
                "Change `question` or `max_tokens`, add `shots`, or increase `max_unparsed`: the "
                "replies are cached."
            )
        logger.warning(f"{summary}, such as {examples}. Each is scored as a random guess.")


def _sample_rows(labels: Array, count: int, seed: int) -> list[int]:
    """Return the indices of up to `count` random rows per class, in random order."""
    rng = np.random.default_rng(seed)
    rows = [
        row
        for label in np.unique(labels)
        for row in rng.permutation(np.flatnonzero(labels == label))[:count]
    ]
    return [int(row) for row in rng.permutation(rows)]


def _guess_class(text: str, class_count: int) -> Array:
    """Return a uniform distribution, with ties broken by a hash so that no class is favoured."""
    weights = np.ones(class_count)
    weights[zlib.crc32(text.encode()) % class_count] += TIE_BREAK
    probabilities: Array = weights / weights.sum()
    return probabilities


@hookimpl
def register_methods(register: Callable[[type[Method]], None]) -> None:
    register(LLM)
