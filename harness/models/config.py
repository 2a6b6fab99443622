"""Loading a model's transformers config, and the error for a model that transformers cannot load."""

from pathlib import Path
from typing import Any

from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText

from harness.errors import VerdictsError, summarize_error
from harness.spec import Model

UNSUPPORTED_ADVICE = "Use a language model that the installed transformers supports, or upgrade transformers."


def load_config(directory: Path, model: Model) -> Any:
    """Return the transformers config of `model` in `directory`."""
    try:
        return AutoConfig.from_pretrained(directory, trust_remote_code=model.remote_code)
    except (OSError, ValueError, ImportError) as error:
        raise create_load_error(directory, model, error, UNSUPPORTED_ADVICE) from None


def select_auto_class(config: Any) -> Any:
    """Return the class that loads `config`. Some multimodal wrappers, such as Mistral-3, have no causal class."""
    is_wrapper = "vision_config" in config.sub_configs and "AutoModelForCausalLM" not in getattr(config, "auto_map", {})
    if is_wrapper and type(config) not in MODEL_FOR_CAUSAL_LM_MAPPING:
        return AutoModelForImageTextToText
    return AutoModelForCausalLM


def create_load_error(directory: Path, model: Model, error: Exception, default_advice: str) -> VerdictsError:
    """Translate an `error` of transformers. `default_advice` applies unless the error implies a specific fix."""
    if "trust_remote_code" in str(error):
        return VerdictsError(f"{model.id} includes custom code. Review it, and set Model(remote_code=True).")
    advice = default_advice
    if isinstance(error, ImportError):
        advice = "Install the package that it needs or, if it is quantized, use its unquantized version."
    elif isinstance(error, RuntimeError):
        advice = "Check that the device supports this checkpoint and has enough free memory."
    return VerdictsError(f"{model.id} cannot be loaded from {directory}: {summarize_error(error)}. {advice}")
