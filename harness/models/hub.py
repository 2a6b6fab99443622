"""Model downloads from the Hugging Face Hub. A snapshot directory is named after its commit."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

from harness.errors import VerdictsError
from harness.spec import Model

CONFIG_FILE_NAME = "config.json"
URL_PATH_PATTERN = re.compile(r"(https?://[^/\s]+)/\S*\w")


def find_cached_snapshot(model: Model) -> Path | None:
    """Return the snapshot directory of `model` if its config is in the local Hub cache, and None otherwise."""
    from huggingface_hub import try_to_load_from_cache

    try:
        config_path = try_to_load_from_cache(model.id, CONFIG_FILE_NAME, revision=model.revision)
    except ValueError:  # model.id is not a valid repository id
        return None
    return Path(config_path).parent if isinstance(config_path, str) else None


def download_config(model: Model) -> Path:
    """Download the config of `model`, and return its snapshot directory."""
    from huggingface_hub import hf_hub_download

    with _translate_hub_errors(model.id, model.revision):
        return Path(hf_hub_download(model.id, CONFIG_FILE_NAME, revision=model.revision)).parent


def download_files(
    model: Model, commit: str, patterns: Sequence[str], show_progress: bool, is_usable: Callable[[], bool]
) -> None:
    """Download the files of `model` at `commit` whose names match the glob `patterns`.

    Args:
        is_usable: Returns whether the cached files suffice. It is called if some are missing and the Hub is
            unreachable, since transformers caches only the files that it reads.
    """
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import LocalEntryNotFoundError
    from huggingface_hub.utils.tqdm import disable_progress_bars

    with _translate_hub_errors(model.id, model.revision), nullcontext() if show_progress else disable_progress_bars():
        try:
            snapshot_download(model.id, revision=commit, allow_patterns=list(patterns))
        except LocalEntryNotFoundError:
            if not is_usable():
                raise


def download_adapter(adapter_id: str, commit: str, file_names: Sequence[str]) -> Path:
    """Download those of `file_names` that `adapter_id` has at `commit`, and return their snapshot directory."""
    from huggingface_hub import snapshot_download

    with _translate_hub_errors(adapter_id, commit, "adapter", "adapter_revision"):
        return Path(snapshot_download(adapter_id, revision=commit, allow_patterns=list(file_names)))


@contextmanager
def _translate_hub_errors(
    repository_id: str, revision: str | None, id_field: str = "id", revision_field: str = "revision"
) -> Iterator[None]:
    """Translate a failed download. `id_field` and `revision_field` name the fields of `Model` that select it."""
    from huggingface_hub.errors import GatedRepoError, RevisionNotFoundError

    try:
        yield
    except GatedRepoError:
        raise VerdictsError(
            f"{repository_id} is gated. Accept its terms at https://huggingface.co/{repository_id}, then run "
            "`hf auth login`."
        ) from None
    except RevisionNotFoundError:
        raise VerdictsError(f"Model.{revision_field}: {repository_id} has no revision {revision}.") from None
    except Exception as error:  # a failed transfer raises the HTTP library's exceptions, which are not OSError
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        cause = URL_PATH_PATTERN.sub(r"\1", cause)  # so that one cause reads the same for every revision
        cause = cause.removesuffix(": None.")  # huggingface_hub formats a missing server message as "None"
        raise VerdictsError(
            f"{repository_id} is not a directory relative to the spec, and cannot be downloaded from the Hub "
            f"({cause})\n"
            f"Check Model.{id_field}, the connection, the disk space and your access (`hf auth login`), and run again. "
            f"If this machine is offline, run `hf download {repository_id}` on another one and set HF_HOME to a copy "
            "of its cache."
        ) from None
