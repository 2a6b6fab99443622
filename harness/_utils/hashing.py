"""Content digests."""

import hashlib
from typing import Any

import rfc8785


def compute_digest(value: Any) -> str:
    """Return the SHA-256 hex digest of the RFC 8785 canonical JSON of `value`."""
    return hashlib.sha256(rfc8785.dumps(value)).hexdigest()
