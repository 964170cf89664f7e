"""Text cleaning that the review and tweet corpora share."""

import html


def clean_text(text: str) -> str:
    """Return `text` with HTML entities decoded and DOS end-of-file characters removed."""
    return html.unescape(text).replace("\x1a", " ")
