"""Time `llm` against a loopback server that takes 50 ms per reply, with and without its cache."""

import json
import os
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np

from cdsc_bench import Context, Documents, LabelledDocuments
from cdsc_bench_plugins.backends.cpu import CPU
from cdsc_bench_plugins.methods.llm import LLM

LATENCY_SECONDS = 0.05
TEXT_COUNT = 200


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        time.sleep(LATENCY_SECONDS)
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": {"content": "yes"}}]}).encode())

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 64


source = LabelledDocuments([], np.zeros(0, int), np.zeros(0, str), ("no", "yes"))
documents = Documents([f"text {index}" for index in range(TEXT_COUNT)])
with tempfile.TemporaryDirectory() as directory, Server(("127.0.0.1", 0), Handler) as server:
    os.environ["CDSC_BENCH_DATA"] = directory
    threading.Thread(target=server.serve_forever, daemon=True).start()
    endpoint = f"http://127.0.0.1:{server.server_port}/v1"
    for concurrency in 1, 8, 32:
        method = LLM(f"model-{concurrency}", endpoint, concurrency=concurrency)
        method.fit(source, Documents([]), Context(0, CPU()))
        for cache_state in "empty", "full":
            start_time = time.perf_counter()
            method.predict_proba(documents)
            rate = TEXT_COUNT / (time.perf_counter() - start_time)
            print(f"concurrency {concurrency}, {cache_state} cache: {rate:,.0f} texts per second")
