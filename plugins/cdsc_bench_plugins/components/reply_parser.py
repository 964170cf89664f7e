"""Read the class and its probability from a language model's reply."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

from cdsc_bench.numerics import Array, np
from cdsc_bench_plugins.components.chat_client import Reply, TokenLogprob

MARKUP_CHARACTERS = " \t\r\n*\"'`"
MARKUP = r"""[*"'`]*+"""
PREAMBLE = rf"(?:.*</think>)?\s*+(?:{MARKUP}(?:answer|class){MARKUP}:{MARKUP}\s*+|- )?{MARKUP}"
END_OF_ANSWER = rf"{MARKUP}(?:\.{MARKUP}(?:\s|$)|[ \t\r]*(?:\n|$))"


class ReplyParser:
    """Accepts a reply whose first sentence or line is a class name, in any case and markup.

    A class name elsewhere in a reply is ignored, since it may be negated, or be one of several.

    Args:
        classes: The class names.
    """

    def __init__(self, classes: Sequence[str]) -> None:
        self._classes = list(classes)
        self._indices = sorted(range(len(classes)), key=lambda index: -len(classes[index]))
        names = "|".join(f"({re.escape(classes[index])})" for index in self._indices)
        self._pattern = re.compile(f"{PREAMBLE}(?:{names}){END_OF_ANSWER}", re.I | re.S)

    def parse_probabilities(self, reply: Reply) -> Array | None:
        """Return the class probabilities of a reply, or `None` if it names no class.

        The named class has the probability 1 unless the reply has log-probabilities.
        """
        text = reply.text.strip()
        match = self._pattern.match(text)
        if not (match and (group := match.lastindex)):
            return None
        # An exact match takes precedence, for classes that differ only in case.
        name = match[group]
        index = self._classes.index(name) if name in self._classes else self._indices[group - 1]
        text_offset = "".join(token.token for token in reply.tokens).rfind(text)
        tokens = []
        if text_offset >= 0:
            tokens = _skip_characters(reply.tokens, text_offset + match.start(group))
        masses = self._sum_masses(tokens, index)
        probabilities: Array = masses / masses.sum()
        return probabilities

    def _sum_masses(self, tokens: Sequence[TokenLogprob], answer_index: int) -> Array:
        """Sum the probability mass of each class over `tokens`, until they identify one class."""
        masses = np.zeros(len(self._classes))
        prefix, path_probability = "", 1.0
        for token in tokens:
            for alternative in token.top_logprobs or ():
                indices = self._find_classes(prefix + alternative.token)
                if indices and alternative.token != token.token:
                    probability = path_probability * math.exp(alternative.logprob)
                    masses[indices] += probability / len(indices)
            prefix += token.token
            path_probability *= math.exp(token.logprob)
            if len(self._find_classes(prefix)) <= 1:
                break
        # Servers report a tiny placeholder, such as -9999, for an improbable sampled token.
        masses[answer_index] += max(path_probability, math.ulp(0))
        return masses

    def _find_classes(self, prefix: str) -> list[int]:
        """Return the indices of the classes that a reply starting with `prefix` can name."""
        prefix = prefix.lstrip(MARKUP_CHARACTERS).casefold()
        complete_name = prefix.rstrip(f"{MARKUP_CHARACTERS}.")
        return [
            index
            for index, name in enumerate(map(str.casefold, self._classes))
            if prefix and (name.startswith(prefix) or name == complete_name)
        ]


def _skip_characters(tokens: list[TokenLogprob], count: int) -> list[TokenLogprob]:
    """Return `tokens` from the one that contains the character at the index `count`."""
    end_offsets = np.cumsum([len(token.token) for token in tokens])
    return tokens[int(np.searchsorted(end_offsets, count, "right")) :]
