"""Word tokenization for any script."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable
from functools import cache

UNSPACED_SCRIPTS = ("Han", "Hiragana", "Katakana", "Thai", "Lao", "Khmer", "Myanmar")
_SEPARATORS_TO_SPACES = re.sub(rb"[^\w\x80-\xff]", b" ", bytes(range(256)))


def split_words(text: str, min_length: int = 2, symbols: str = "") -> list[str]:
    """Split a text into runs of letters and digits, including their combining marks.

    In a script that is written without spaces, such as Chinese or Thai, each letter is a token.

    Args:
        text: The text. It is normalized to NFC, and its case is preserved.
        min_length: The minimum number of characters in a run.
        symbols: Further characters, such as punctuation, that each form a token.

    Returns:
        The tokens, in order.
    """
    return _compile_tokenizer(min_length, symbols, text.isascii())(
        unicodedata.normalize("NFC", text)
    )


def split_segments(text: str) -> list[bytes]:
    """Split `text` at the ASCII characters that no word contains, and return the parts as UTF-8.

    The words of `text` are those of its segments. Segments repeat, so caching their words is
    several times as fast as calling `split_words` on each text.
    """
    return text.encode(errors="replace").translate(_SEPARATORS_TO_SPACES).split()


@cache
def _compile_tokenizer(min_length: int, symbols: str, is_ascii: bool) -> Callable[[str], list[str]]:
    symbol_pattern = f"|[{re.escape(symbols)}]" if symbols else ""
    if is_ascii:  # `re` has no Unicode script or mark classes, but is three times as fast.
        return re.compile(rf"\w{{{min_length},}}{symbol_pattern}").findall
    import regex

    letter = r"[\p{L}\p{N}_]"
    unspaced_scripts = "".join(rf"\p{{scx={script}}}" for script in UNSPACED_SCRIPTS)
    unspaced_letter = rf"[{letter}&&[{unspaced_scripts}]--\p{{scx=Latin}}]"
    spaced_letter = f"[{letter}--{unspaced_letter}]"
    word = rf"{spaced_letter}[{spaced_letter}\p{{M}}]{{{min_length - 1},}}"
    pattern = rf"{unspaced_letter}\p{{M}}*|{word}{symbol_pattern}"
    return regex.compile(pattern, regex.VERSION1).findall
