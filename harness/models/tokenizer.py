"""Loading a model's tokenizer, with a repair for control tokens that it splits."""

from pathlib import Path
from typing import Any

from transformers import AutoTokenizer

from harness.errors import VerdictsError, summarize_error
from harness.models.control_tokens import MARKER_PATTERN, find_split_control_tokens
from harness.models.rendering import TemplateRenderer
from harness.spec import Model


def load_tokenizer(directory: Path, model: Model) -> tuple[Any, list[str]]:
    """Return the tokenizer of `model` in `directory`, and the control tokens that had to be repaired.

    A tokenizer such as Yi-1.5's has a control token in its vocabulary but does not declare it, and so splits it. Such a
    token is declared as special, with its existing id. If the tokenizer then inserts a space after that token, which
    the template does not contain, its prefix space is disabled.
    """
    tokenizer = _read_tokenizer(directory, model)
    split_tokens = find_split_control_tokens(TemplateRenderer(tokenizer))
    if not split_tokens:
        return tokenizer, []
    overrides = {
        "extra_special_tokens": list(dict.fromkeys([*map(str, tokenizer.extra_special_tokens), *split_tokens])),
        "split_special_tokens": False,
    }
    tokenizer = _read_tokenizer(directory, model, **overrides)
    token_ids = tokenizer.encode(f"{split_tokens[0]}user", add_special_tokens=False)
    if f"{split_tokens[0]} user" in tokenizer.decode(token_ids):
        tokenizer = _read_tokenizer(directory, model, add_prefix_space=False, **overrides)
    return tokenizer, split_tokens


def check_vocabulary_size(tokenizer: Any, vocab_size: int) -> None:
    """Require an embedding row below `vocab_size` for each token of `tokenizer` that ordinary text can produce."""
    if len(tokenizer) <= vocab_size:
        return
    added_ids = tokenizer.added_tokens_decoder.keys()
    for token, token_id in tokenizer.get_vocab().items():
        if token_id >= vocab_size and token_id not in added_ids and not MARKER_PATTERN.fullmatch(token):
            raise create_vocabulary_error(tokenizer, vocab_size)


def create_vocabulary_error(tokenizer: Any, vocab_size: int) -> VerdictsError:
    return VerdictsError(
        f"The model's tokenizer has {len(tokenizer)} tokens and uses ids that its embedding lacks "
        f"(vocab_size={vocab_size}). Save the model with the tokenizer that it was trained with."
    )


def _read_tokenizer(directory: Path, model: Model, **overrides: Any) -> Any:
    try:
        # With mistral-common installed, transformers would otherwise prefer tekken.json, which is not fingerprinted.
        return AutoTokenizer.from_pretrained(
            directory, trust_remote_code=model.remote_code, mistral_format=False, **overrides
        )
    except Exception as error:  # the tokenizers library raises a plain Exception for a malformed file
        raise VerdictsError(
            f"The tokenizer of {model.id} cannot be loaded from {directory}: {summarize_error(error)}. "
            "Install any package that this names, or download or save the model again."
        ) from None
