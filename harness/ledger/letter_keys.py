"""Identify a text by its letters and digits, so that a change of punctuation does not make it new."""

import hashlib
import unicodedata
from collections.abc import Iterable

from harness.datasets.prompt_store import HASH_LENGTH, PromptStore


def compute_letter_key(text: str) -> str:
    """Return a hash of the letters and digits of `text`, without case or accents. If it has none, hash all of it."""
    letters = "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))
    return hashlib.sha256((letters or text).encode(errors="replace")).hexdigest()[:HASH_LENGTH]


def list_letter_keys(items: Iterable[str], prompts: PromptStore) -> tuple[str, ...]:
    """Return the sorted, distinct letter keys of the prompts of the item ids `items`."""
    return tuple(sorted({compute_letter_key(prompts.get_texts(item)[0]) for item in items}))
