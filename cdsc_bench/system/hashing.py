"""Short, portable digests of JSON-serializable values."""

from __future__ import annotations

import hashlib

import msgspec


def compute_digest(*values: object) -> str:
    """Return 16 hex digits of the SHA-256 of `values`, encoded as JSON with sorted keys."""
    return hashlib.sha256(msgspec.json.encode(values, order="sorted")).hexdigest()[:16]
