"""Merging a LoRA into the weights in memory, so that both engines run it as a plain model. No file is written."""

from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor

from harness.errors import VerdictsError, summarize_error
from harness.spec import Model

ADAPTER_NAME = "default"
PROBE_LENGTH = 16


def merge_adapter(model: Any, directory: Path, model_spec: Model, logit_tolerance: float) -> Any:
    """Return `model` with the adapter in `directory` added to its weights.

    Args:
        logit_tolerance: The largest change of a logit that merging may cause, as a fraction of the largest logit.
    """
    try:
        import peft
    except ImportError:
        raise VerdictsError("Model.adapter needs peft. Install it with: pip install peft") from None
    subject = f"Model.adapter: {model_spec.adapter}"
    try:
        adapted_model = peft.PeftModel(model, peft.PeftConfig.from_pretrained(str(directory)), ADAPTER_NAME).eval()
        load_result = adapted_model.load_adapter(str(directory), ADAPTER_NAME, torch_device="cpu")
        if unmatched_names := [*load_result.missing_keys, *load_result.unexpected_keys]:
            raise ValueError(f"{len(unmatched_names)} tensor(s) have no counterpart, such as {min(unmatched_names)}")
        expected_logits = _compute_probe_logits(model)
        merged_model = adapted_model.merge_and_unload()
    except (OSError, ValueError, RuntimeError, TypeError, SafetensorError) as error:
        raise VerdictsError(
            f"{subject} cannot be applied to {model_spec.id}: {summarize_error(error)}. "
            "Use the base model that it was trained on."
        ) from None
    difference = (_compute_probe_logits(merged_model) - expected_logits).abs().max() / expected_logits.abs().max()
    if not difference <= logit_tolerance:
        raise VerdictsError(
            f"{subject} gives other logits once it is merged into {model_spec.id} (by {difference:.2g} of the largest "
            "logit), as when it adapts one of two tied embeddings. Save a merged model with untied embeddings, and "
            "pass that as Model.id."
        )
    return merged_model


@torch.no_grad()
def _compute_probe_logits(model: Any) -> Tensor:
    tokens = torch.arange(PROBE_LENGTH, device=model.device)[None]
    logits: Tensor = model(input_ids=tokens, use_cache=False).logits.float()
    return logits
