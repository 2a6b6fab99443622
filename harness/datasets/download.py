"""Download files that are pinned by URL and digest."""

import hashlib
import re
from pathlib import Path, PurePosixPath
from urllib.parse import urlsplit
from urllib.request import urlopen

from harness._utils.atomic_write import write_atomic
from harness.datasets.files import LFS_POINTER_PREFIX, MAX_FILE_BYTES, check_file_size
from harness.errors import VerdictsError

HUB_URL_PATTERN = re.compile(r"hf://(datasets/)?([^/@]+/[^/@]+)(?:@([^/]+))?/(.+)")
TIMEOUT_SECONDS = 20


def download_file(url: str, sha256: str, download_directory: Path) -> Path:
    """Return the path of the copy of `url` in `download_directory`, downloading it unless its digest is `sha256`."""
    path = download_directory / (sha256 + PurePosixPath(urlsplit(url).path).suffix)
    if path.exists() and hashlib.sha256(path.read_bytes()).hexdigest() == sha256:
        return path
    try:
        stream = urlopen(url, timeout=TIMEOUT_SECONDS) if url.startswith("http") else _download_hub_file(url).open("rb")
        with stream:
            content = stream.read(MAX_FILE_BYTES + 1)
    except VerdictsError:
        raise
    except Exception as error:  # the HTTP libraries have no common exception class
        raise VerdictsError(
            f"Cannot download {url}: {error}. Check the connection, or save the file as {path}."
        ) from None
    check_file_size(url, len(content))
    if content.startswith(LFS_POINTER_PREFIX):
        raise VerdictsError(f"{url} is a Git LFS pointer, not the file's content. Use the file's download URL.")
    actual_sha256 = hashlib.sha256(content).hexdigest()
    if actual_sha256 != sha256:
        raise VerdictsError(
            f"{url} has SHA-256 {actual_sha256}, but Items.sha256 is {sha256}. If the download was truncated, run "
            "again; otherwise use an immutable URL."
        )
    write_atomic(path, content)
    return path


def _download_hub_file(url: str) -> Path:
    from huggingface_hub import hf_hub_download

    match = HUB_URL_PATTERN.fullmatch(url)
    if not match:
        raise VerdictsError(f"Items.source: a hub URL must be hf://datasets/OWNER/NAME@REVISION/PATH, got {url}.")
    dataset_prefix, repository, revision, file_name = match.groups()
    repository_type = "dataset" if dataset_prefix else None
    return Path(hf_hub_download(repository, file_name, revision=revision, repo_type=repository_type))
