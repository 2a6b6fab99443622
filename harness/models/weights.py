"""Loading a model's weights, and verifying that the loaded model holds exactly the tensors of its files."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from transformers.utils import logging

from harness.errors import VerdictsError
from harness.models.config import create_load_error, load_config, select_auto_class
from harness.models.devices import get_free_memory, select_devices
from harness.models.runtime import RuntimeConfig
from harness.spec import Model


def load_weights(directory: Path, model_spec: Model, config: RuntimeConfig) -> Any:
    """Load the model in `directory` onto the devices that `config` selects."""
    if not sys.stderr.isatty():
        logging.disable_progress_bar()
    devices = select_devices(config)
    is_sharded = len(devices) > 1
    model_config = load_config(directory, model_spec)
    has_softcapping = getattr(model_config.get_text_config(), "attn_logit_softcapping", None)
    try:
        load_result: Any = select_auto_class(model_config).from_pretrained(
            directory,
            dtype=model_spec.dtype,
            device_map="auto" if is_sharded else devices[0],
            max_memory={device.index: get_free_memory(device) for device in devices} if is_sharded else None,
            attn_implementation="eager" if has_softcapping else None,  # fused attention does not implement it
            use_safetensors=True,
            use_kernels=False,  # kernels from the Hub are code that the fingerprint does not cover
            trust_remote_code=model_spec.remote_code,
            ignore_mismatched_sizes=True,  # `_check_loaded_tensors` reports them
            output_loading_info=True,
        )
    except (OSError, ValueError, ImportError, RuntimeError, SafetensorError) as error:
        raise create_load_error(directory, model_spec, error, "Download or save it again.") from None
    model, loading_info = load_result
    _check_loaded_tensors(model_spec, loading_info)
    return model


def _check_loaded_tensors(model_spec: Model, loading_info: Mapping[str, Any]) -> None:
    """Reject any difference in `loading_info`, from which transformers has removed the legacy buffers it ignores."""
    if missing_keys := loading_info["missing_keys"]:
        raise VerdictsError(
            f"The files of {model_spec.id} lack the tensor {min(missing_keys)}, which would be randomly initialized. "
            "Download or save it again."
        )
    if mismatched_keys := loading_info["mismatched_keys"]:
        name, stored_shape, expected_shape = min(mismatched_keys)
        raise VerdictsError(
            f"The tensor {name} of {model_spec.id} has shape {list(stored_shape)}, but config.json implies "
            f"{list(expected_shape)}. Restore the config that belongs to these weights."
        )
    if unexpected_keys := loading_info["unexpected_keys"]:
        raise VerdictsError(
            f"The files of {model_spec.id} hold {len(unexpected_keys)} tensor(s) that its architecture would ignore, "
            f"such as {min(unexpected_keys)}. Restore the config that belongs to these weights or, if the tensors are "
            "unused, load the model and save it again with save_pretrained."
        )
