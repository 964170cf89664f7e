"""Map code digests that were hashes of source files to digests of behaviour versions."""

from functools import cache
from pathlib import Path

import msgspec


def migrate_code_digest(code: str) -> str:
    """Return the current digest that is equivalent to the stored digest `code`, or `code`."""
    return _load_equivalent_digests().get(code, code)


@cache
def _load_equivalent_digests() -> dict[str, str]:
    """Invert the file, which maps each current digest to its equivalent source digests."""
    content = Path(__file__).with_name("source_digests.json").read_bytes()
    groups = msgspec.json.decode(content, type=dict[str, list[str]])
    return {source_digest: code for code, group in groups.items() for source_digest in group}
