"""The files of a LoRA adapter in PEFT's format, in a local directory or on the Hub."""

import json
from pathlib import Path

from harness.errors import VerdictsError
from harness.models.checkpoint import ADAPTER_CONFIG_FILE_NAME, compute_files_digest
from harness.models.hub import download_adapter
from harness.spec import Model

TENSOR_FILE_NAME = "adapter_model.safetensors"
FILE_NAMES = (ADAPTER_CONFIG_FILE_NAME, TENSOR_FILE_NAME)


def resolve_adapter(model: Model, base_directory: Path, directories: dict[str, Path]) -> Model:
    """Return `model` with its adapter in the form that a seal stores.

    Args:
        base_directory: The directory that a path in `model.adapter` is relative to.
        directories: Receives the directory of a local adapter, under its `adapter_sha256`.
    """
    if model.adapter is None or model.adapter_revision:
        return model
    directory = base_directory / Path(model.adapter).expanduser()
    if not directory.is_dir():
        raise VerdictsError(
            f"Model.adapter: {model.adapter} is not a directory relative to the spec. If it is a Hub id, pin its "
            "40-digit commit with adapter_revision=."
        )
    _check_files(directory, model.adapter)
    digest = compute_files_digest(directory, FILE_NAMES)
    directories[digest] = directory
    return model.replace(adapter=directory.absolute().name, adapter_sha256=digest)


def get_adapter_directory(model: Model, local_directory: Path | None) -> Path:
    """Return the directory that holds the sealed adapter of `model`, downloading it if it is on the Hub."""
    if model.adapter_revision:
        directory = download_adapter(str(model.adapter), model.adapter_revision, FILE_NAMES)
        _check_files(directory, str(model.adapter))
        return directory
    if local_directory and compute_files_digest(local_directory, FILE_NAMES) == model.adapter_sha256:
        return local_directory
    raise VerdictsError(f"Model.adapter: the sealed files of {model.adapter} are not in this project. Restore them.")


def _check_files(directory: Path, adapter_name: str) -> None:
    for file_name in FILE_NAMES:
        if not (directory / file_name).is_file():
            raise VerdictsError(
                f"Model.adapter: {adapter_name} has no {file_name}. Save the adapter with peft's save_pretrained."
            )
    try:
        adapter_type = json.loads((directory / ADAPTER_CONFIG_FILE_NAME).read_bytes())["peft_type"]
    except (ValueError, LookupError, TypeError):
        adapter_type = None
    if adapter_type != "LORA":
        raise VerdictsError(
            f'Model.adapter: peft_type in the config of {adapter_name} must be "LORA", got '
            f"{adapter_type!r}. Merge any other adapter into its model, and save that to a new directory."
        )
