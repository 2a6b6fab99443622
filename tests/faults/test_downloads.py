"""Truncated downloads, from a loopback server that imitates the Hugging Face Hub."""

import hashlib
import json
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import tiny_models
import torch
from forks import run_forked
from huggingface_hub import constants, file_download
from projects import ITEM_COUNT, format_items

from harness.engine.provider import resolve_provider
from harness.errors import VerdictsError
from harness.models.runtime import RuntimeConfig
from harness.spec import Model

REVISION = "a" * 40


class HubHandler(BaseHTTPRequestHandler):
    """Serve `server.files` by name, but only the first half of the file `server.truncated_file_name`."""

    def do_HEAD(self):
        self.send_file_headers()

    def do_GET(self):
        self.wfile.write(self.send_file_headers())

    def send_file_headers(self):
        """Send the response headers, and return the response body."""
        file_name = self.path.partition("?")[0].rpartition("/")[2]
        if "/tree/" in self.path:
            files = self.server.files.items()
            listing = [{"type": "file", "path": name, "size": len(data), "oid": "0"} for name, data in files]
            content = json.dumps(listing).encode()
        else:
            content = self.server.files.get(file_name, b"")
        start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=").partition("-")[0])
        if not content:
            self.send_response(HTTPStatus.NOT_FOUND)
        else:
            self.send_response(HTTPStatus.PARTIAL_CONTENT if start else HTTPStatus.OK)
        self.send_header("Content-Length", str(len(content) - start))
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("X-Repo-Commit", REVISION)
        self.end_headers()
        end = len(content) // 2 if file_name == self.server.truncated_file_name else len(content)
        return content[start:end]

    def log_message(self, *args):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_truncated_items_download_fails_and_retry_succeeds(project, server):
    content = format_items(range(ITEM_COUNT)).encode()
    server.files = {"items.csv": content}
    server.truncated_file_name = "items.csv"
    project.replace_text('"items.csv"', f'"{server.url}/items.csv", sha256="{hashlib.sha256(content).hexdigest()}"')
    project.seal_and_commit()

    assert "If the download was truncated, run again" in run_forked(project).output
    assert project.list_records("start") == []

    server.truncated_file_name = None
    assert run_forked(project).exit_code == 0


def test_truncated_weights_download_fails_and_retry_succeeds(project, server, tmp_path):
    tiny_models.save_model(tmp_path)
    server.files = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    server.truncated_file_name = "model.safetensors"
    project.replace_text('Model("fake://one")', f'Model("test/tiny", revision="{REVISION}")')
    project.replace_text("layer=4", "layer=1, max_tokens=2")
    project.replace_text('"prefilled"', '"prefilled", thought_tokens=1, input_tokens=1')
    project.replace_text('"items.csv"', '"items.csv", n=8')
    project.seal_and_commit()

    def redirect_hub_to_server():
        torch.set_num_threads(1)  # a forked process does not inherit its parent's thread pool
        url_template = constants.HUGGINGFACE_CO_URL_TEMPLATE
        constants.HUGGINGFACE_CO_URL_TEMPLATE = url_template.replace(constants.ENDPOINT, server.url)
        constants.ENDPOINT = server.url
        constants.HF_HUB_CACHE = str(tmp_path / "cache")
        constants.HF_HUB_DISABLE_TELEMETRY = True
        constants.HF_HUB_DISABLE_IMPLICIT_TOKEN = True
        file_download.time.sleep = lambda seconds: None

    run = run_forked(project, child_setup=redirect_hub_to_server)
    assert "cannot be downloaded from the Hub" in run.output
    assert "and run again" in run.output
    assert project.list_records("start") == []

    server.truncated_file_name = None
    run_forked(project, child_setup=redirect_hub_to_server)
    assert len(project.list_records("finish")) == 1


def test_checkpoint_with_missing_shard_is_rejected(tmp_path):
    tiny_models.create_model().save_pretrained(tmp_path, max_shard_size="60KB")
    max(tmp_path.glob("*.safetensors")).unlink()

    with pytest.raises(VerdictsError, match=r"of \d weight files. Download it again"):
        resolve_provider(Model("sharded"), tmp_path, RuntimeConfig(), 0).get_fingerprint()
