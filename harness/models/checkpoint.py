"""The files of a transformers model, in a local directory or on the Hub, and their fingerprint."""

import hashlib
import json
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

from harness._utils.hashing import compute_digest
from harness.errors import VerdictsError
from harness.models.hub import CONFIG_FILE_NAME, download_config, download_files
from harness.models.tensor_digests import digest_tensor_files
from harness.schema.fingerprints import ModelFingerprint
from harness.spec import Model

TENSOR_FILE_PATTERNS = ("model*.safetensors",)
CONFIG_FILE_PATTERNS = (
    "config.json", "generation_config.json", "model.safetensors.index.json", "chat_template.*",
    "tokenizer*", "special_tokens_map.json", "added_tokens.json", "vocab.*", "merges.txt",
    "additional_chat_templates/*.jinja",
)  # fmt: skip
CODE_FILE_PATTERNS = ("*.py", "**/*.py")
# transformers reads these only if there is no tokenizer.json, but remote code may read them in any case.
FALLBACK_VOCABULARY_PATTERNS = ("*.model", "*.tiktoken", "tekken.json")
ADAPTER_CONFIG_FILE_NAME = "adapter_config.json"
INDEX_FILE_NAME = "model.safetensors.index.json"


class Checkpoint:
    """The files of `model`. If `local_directory` is None, each is downloaded from the Hub when it is first needed."""

    def __init__(self, model: Model, local_directory: Path | None) -> None:
        self.model = model
        self.local_directory = local_directory
        self._config_patterns = CONFIG_FILE_PATTERNS + (CODE_FILE_PATTERNS if model.remote_code else ())
        is_pinned = re.fullmatch("[0-9a-f]{40}", model.revision or "")
        if model.remote_code and not local_directory and not is_pinned:
            raise VerdictsError(
                f"Model.revision must be a 40-digit commit hash when remote_code=True, got {model.revision!r}. "
                f"To run the code of {model.id}, pin the commit that you have reviewed."
            )

    @cached_property
    def config_directory(self) -> Path:
        """The model's directory, after downloading every file except the weights."""
        if self.model.remote_code and "--" in str(self._config.get("auto_map")):
            raise VerdictsError(
                f"{self.model.id} imports its code from another repository, which Model.revision does not pin. "
                "Copy that code into the model's directory."
            )
        self._download((), show_progress=False, is_usable=self._has_tokenizer_files)
        return self._snapshot_directory

    @cached_property
    def weights_directory(self) -> Path:
        """The model's directory, after downloading every file."""
        show_progress = sys.stderr.isatty() and not self.has_weights()
        self._download(TENSOR_FILE_PATTERNS, show_progress, is_usable=self.has_weights)
        shard_paths = _list_matching_files(self._snapshot_directory, TENSOR_FILE_PATTERNS)
        if not shard_paths:
            raise VerdictsError(f"{self.model.id} has no safetensors weights. Convert it with save_pretrained.")
        # When the Hub is unreachable, its client returns an incomplete snapshot without an error.
        shard_count_match = re.search(r"-of-(\d+)\.", shard_paths[0].name)
        expected_count = int(shard_count_match[1]) if shard_count_match else 1
        if len(shard_paths) < expected_count:
            raise VerdictsError(
                f"{self._snapshot_directory} has {len(shard_paths)} of {expected_count} weight files. "
                "Download it again."
            )
        return self._snapshot_directory

    def has_weights(self) -> bool:
        """Return whether any weight file is already on disk."""
        return bool(_list_matching_files(self._snapshot_directory, TENSOR_FILE_PATTERNS))

    def get_layer_count(self) -> int:
        return self._get_config_integer("num_hidden_layers", "n_layer")

    def check_chat_template(self) -> None:
        """Raise `VerdictsError` if the model has no chat template, without loading its tokenizer."""
        if not _has_chat_template(self.config_directory):
            raise VerdictsError(f"{self.model.id} has no chat template. Use its instruction-tuned version.")

    def compute_fingerprint(self) -> ModelFingerprint:
        config_patterns = self._config_patterns
        if self.model.remote_code or not (self.weights_directory / "tokenizer.json").exists():
            config_patterns += FALLBACK_VOCABULARY_PATTERNS
        tensor_paths = _list_matching_files(self.weights_directory, TENSOR_FILE_PATTERNS)
        file_digests, tensor_identity = digest_tensor_files(tensor_paths)
        return ModelFingerprint(
            revision=None if self.local_directory else self.weights_directory.name,
            tensors_digest=compute_digest({path.name: digest for path, digest in file_digests.items()}),
            tensor_identity=tensor_identity,
            config_digest=compute_files_digest(self.weights_directory, config_patterns),
            layer_count=self.get_layer_count(),
            hidden_size=self._get_config_integer("hidden_size", "n_embd"),
        )

    @cached_property
    def _snapshot_directory(self) -> Path:
        """The model's directory, which may hold only config.json so far."""
        return self.local_directory or download_config(self.model)

    @cached_property
    def _config(self) -> dict[str, Any]:
        self._check_no_adapter()
        try:
            config: dict[str, Any] = json.loads((self._snapshot_directory / CONFIG_FILE_NAME).read_bytes())
        except (OSError, ValueError) as error:
            raise VerdictsError(
                f"{self.model.id} has no readable config.json ({error}). Save the model with save_pretrained."
            ) from None
        return config

    def _get_config_integer(self, *keys: str) -> int:
        """Return the value of the first of `keys` that the text config has."""
        text_config = self._config.get("text_config", self._config)
        for key in keys:
            if key in text_config:
                return int(text_config[key])
        raise VerdictsError(f"The config of {self.model.id} has no {keys[0]}. Use a decoder-only language model.")

    def _download(self, tensor_patterns: Sequence[str], show_progress: bool, is_usable: Callable[[], bool]) -> None:
        """Download the files that match `tensor_patterns` and all files other than weights, then check them."""
        if not self.local_directory:
            patterns = *tensor_patterns, *self._config_patterns, *FALLBACK_VOCABULARY_PATTERNS, ADAPTER_CONFIG_FILE_NAME
            download_files(self.model, self._snapshot_directory.name, patterns, show_progress, is_usable)
        self._check_no_adapter()
        self._check_referenced_files()

    def _has_tokenizer_files(self) -> bool:
        directory = self._snapshot_directory
        vocabulary_paths = _list_matching_files(directory, ("tokenizer.json", "vocab.*", *FALLBACK_VOCABULARY_PATTERNS))
        return bool(vocabulary_paths) and _has_chat_template(directory)

    def _check_no_adapter(self) -> None:
        """Reject an adapter, which transformers applies or ignores depending on whether peft is installed."""
        if (self._snapshot_directory / ADAPTER_CONFIG_FILE_NAME).exists():
            raise VerdictsError(
                f"{self.model.id} contains {ADAPTER_CONFIG_FILE_NAME}. Model.id must be a base model without adapter "
                "files: keep the adapter in its own directory, and pass that as Model(adapter=). Or merge it with "
                "peft's merge_and_unload(), and save the result to a new directory."
            )

    def _check_referenced_files(self) -> None:
        """Reject a setting that makes transformers read a file that the fingerprint does not cover."""
        directory = self._snapshot_directory
        weight_map = _read_optional_json(directory / INDEX_FILE_NAME).get("weight_map", {})
        tokenizer_config = _read_optional_json(directory / "tokenizer_config.json")
        references = [
            (weight_map.values(), TENSOR_FILE_PATTERNS),
            ([self._config.get("transformers_weights") or INDEX_FILE_NAME], (*TENSOR_FILE_PATTERNS, INDEX_FILE_NAME)),
            (self._config.get("configuration_files", ()), CONFIG_FILE_PATTERNS),
            (tokenizer_config.get("fast_tokenizer_files", ()), CONFIG_FILE_PATTERNS),
        ]
        for names, patterns in references:
            for name in sorted(set(names)):
                if Path(name).name != name or not any(fnmatchcase(name, pattern) for pattern in patterns):
                    raise VerdictsError(
                        f"{self.model.id} loads the file {name}, which its fingerprint would not cover. Load the model "
                        "and save it to a new directory with save_pretrained."
                    )


def _has_chat_template(directory: Path) -> bool:
    paths = _list_matching_files(directory, ("tokenizer_config.json", "chat_template.*"))
    return any("chat_template" in path.name or b"chat_template" in path.read_bytes() for path in paths)


def _read_optional_json(path: Path) -> dict[str, Any]:
    """Return the object in `path`, or an empty dict if the file is missing or malformed, which loading reports."""
    try:
        value = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return value if isinstance(value, dict) else {}


def _list_matching_files(directory: Path, patterns: Iterable[str]) -> list[Path]:
    return sorted({path for pattern in patterns for path in directory.glob(pattern) if path.is_file()})


def compute_files_digest(directory: Path, patterns: Iterable[str]) -> str:
    digests_by_name = {}
    for path in _list_matching_files(directory, patterns):
        with path.open("rb") as file:
            digests_by_name[path.relative_to(directory).as_posix()] = hashlib.file_digest(file, "sha256").hexdigest()
    return compute_digest(digests_by_name)
