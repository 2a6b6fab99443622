"""Load a model's files and select the engine that runs it."""

from pathlib import Path
from typing import Any

import numpy as np

from harness.engine.base import LOGIT_TOLERANCES
from harness.engine.fast.engine import FastEngine
from harness.engine.fast.self_check import get_unsupported_reason
from harness.engine.intervention_hooks import probe_ablation
from harness.engine.protocols import Engine
from harness.engine.reference import ReferenceEngine
from harness.models.adapter_merge import merge_adapter
from harness.models.chat_template import ChatTemplate
from harness.models.config import load_config
from harness.models.runtime import RuntimeConfig
from harness.models.tokenizer import load_tokenizer
from harness.models.weights import load_weights
from harness.spec import Model


def load_template(directory: Path, model_spec: Model) -> ChatTemplate:
    """Load the template of the model in `directory` for encoding prompts, without reading its weights."""
    tokenizer, _ = load_tokenizer(directory, model_spec)
    return ChatTemplate(tokenizer, model_config=load_config(directory, model_spec))


def load_engine(
    directory: Path, model_spec: Model, config: RuntimeConfig, adapter_directory: Path | None = None
) -> Engine:
    """Load the model in `directory` onto the devices that `config` selects, and return its engine."""
    tokenizer, repaired_tokens = load_tokenizer(directory, model_spec)
    model = load_weights(directory, model_spec, config)
    if adapter_directory:
        model = merge_adapter(model, adapter_directory, model_spec, LOGIT_TOLERANCES[model.dtype])
    engine = create_engine(model, tokenizer, config)
    if repaired_tokens:
        engine.add_warning(
            f"The tokenizer of {model_spec.id} splits {', '.join(repaired_tokens)}. It was repaired to encode each "
            "control token as one token."
        )
    return engine


def create_engine(model: Any, tokenizer: Any, config: RuntimeConfig) -> FastEngine | ReferenceEngine:
    """Return the fast engine if it supports `model`, and otherwise the reference engine with a warning."""
    chat_template = ChatTemplate(tokenizer, _list_eos_token_ids(model), model.config)
    probe_ablation(model.eval())
    reference_engine = ReferenceEngine(model, chat_template, config)
    if config.use_reference_engine:
        return reference_engine
    fast_engine = FastEngine(model, chat_template, config)
    if reason := get_unsupported_reason(fast_engine, reference_engine):
        reference_engine.add_warning(f"Ran on the slower reference engine: {reason}.")
        return reference_engine
    return fast_engine


def _list_eos_token_ids(model: Any) -> list[int]:
    # Nothing else is read from the generation config: its penalties and sampling would change greedy decoding.
    token_ids: list[int] = []
    for config in (model.generation_config, model.config.get_text_config()):
        if config.eos_token_id is not None:  # one id or a list of ids
            token_ids.extend(int(token_id) for token_id in np.ravel(config.eos_token_id))
    return token_ids
