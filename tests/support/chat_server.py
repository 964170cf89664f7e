"""A scripted OpenAI-compatible server on the loopback interface."""

import json
import math
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

from support.servers import start_web_server


def build_completion(*positions):
    """Return a response. Each position maps tokens to probabilities; its first one is generated."""
    tokens = []
    for position in positions:
        top_logprobs = [
            {"token": token, "logprob": math.log(probability)}
            for token, probability in position.items()
        ]
        tokens.append(top_logprobs[0] | {"top_logprobs": top_logprobs})
    message = {"content": "".join(token["token"] for token in tokens)}
    return {
        "choices": [{"message": message, "logprobs": {"content": tokens}}],
        "usage": {"prompt_tokens": 100, "completion_tokens": len(tokens)},
    }


def get_text(body):
    """Return the text that a request asks about."""
    return body["messages"][-1]["content"].splitlines()[1]


def reply_by_length(body):
    """Reply with probabilities that depend on the length of every message."""
    probability = (sum(len(message["content"]) for message in body["messages"]) % 97 + 1) / 99
    position = {"positive": probability, "negative": 1 - probability}
    return build_completion(dict(sorted(position.items(), key=lambda item: -item[1])))


@contextmanager
def start_chat_server(respond=reply_by_length):
    """Yield the server's `endpoint`, and the `bodies` and `headers` of the requests so far.

    `respond` maps a request's body to a response's body, or to a (status, headers, body) tuple.
    """
    state = SimpleNamespace(bodies=[], headers=[])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            assert self.path == "/v1/chat/completions"
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            state.bodies.append(body)
            state.headers.append(self.headers)
            response = respond(body)
            status, headers, content = (200, {}, response) if type(response) is dict else response
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(json.dumps(content).encode())

        def log_message(self, *_):
            pass

    with start_web_server(Handler) as url:
        state.endpoint = f"{url}/v1"
        yield state
