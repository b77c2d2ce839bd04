"""Stable identities for cache keys and fingerprints."""

import hashlib
import json
from pathlib import Path


def digest(*parts: object) -> str:
    """128 bits that identify JSON-like values. Stored keys depend on this, so it never changes."""
    text = json.dumps(parts, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
