"""Request chat completions concurrently, and cache each reply on disk as it arrives."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial

import msgspec

from cdsc_bench import Memo, Pace
from cdsc_bench.numerics import Array, np
from cdsc_bench_plugins.components.chat_client import Reply

POLL_SECONDS = 0.5


class ReplyCache:
    """The replies of one model to one prompt format, by text.

    Args:
        *settings: Everything but the text that determines a request, as JSON-serializable values.
    """

    def __init__(self, *settings: object) -> None:
        self._store = Memo.open_store(Memo.shared_folder(ReplyCache, *settings), math.inf)

    def find_missing_texts(self, texts: Sequence[str]) -> list[str]:
        """Return the distinct `texts` that have no cached reply."""
        cached_replies = self._store.read([text.encode() for text in texts])
        return [text for text in dict.fromkeys(texts) if text.encode() not in cached_replies]

    def fetch_replies(
        self, texts: Sequence[str], request_reply: Callable[[str], Reply], concurrency: int
    ) -> dict[str, Reply]:
        """Return the reply to each distinct text, requesting those that are not cached.

        Parallel jobs that share the cache are serialized by a lock, so no text is requested twice.

        Args:
            texts: The texts.
            request_reply: Requests the reply to a text. Its first exception is raised here, after
                the requests in flight have finished and their replies are cached.
            concurrency: The maximum number of simultaneous calls of `request_reply`.
        """
        keys = list(dict.fromkeys(text.encode() for text in texts))
        with self._store.acquire_lock():
            arrays = self._store.read(keys)
            missing_keys = [key for key in keys if key not in arrays]
            arrays |= self._request_replies(missing_keys, request_reply, concurrency)
        return {key.decode(): msgspec.msgpack.decode(arrays[key].data, type=Reply) for key in keys}

    def _request_replies(
        self, keys: list[bytes], request_reply: Callable[[str], Reply], concurrency: int
    ) -> dict[bytes, Array]:
        arrays: dict[bytes, Array] = {}
        errors: list[Exception] = []
        progress = Pace("Requesting replies", len(keys))

        def request_unless_failed(key: bytes) -> Reply:
            if errors:
                raise CancelledError
            try:
                return request_reply(key.decode())
            except Exception as error:
                errors.append(error)
                raise CancelledError from error

        def wait_for_reply(future: Future[Reply]) -> list[Array]:
            while not wait([future], POLL_SECONDS).done:
                progress.update(len(arrays))  # The idle check counts this as activity.
            return [np.frombuffer(msgspec.msgpack.encode(future.result()), np.uint8)]

        executor = ThreadPoolExecutor(concurrency)
        try:
            futures = {key: executor.submit(request_unless_failed, key) for key in keys}
            for key, future in futures.items():
                # `build` records the wait as the reply's cost, so the costs sum to the wall time.
                with suppress(CancelledError):
                    arrays |= self._store.build([key], partial(wait_for_reply, future))
                    progress.update(len(arrays))
        finally:
            executor.shutdown(wait=False, cancel_futures=True)
        if errors:
            raise errors[0]
        return arrays
