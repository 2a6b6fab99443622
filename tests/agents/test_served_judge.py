"""A judge that `transformers serve` runs on loopback, with real weights."""

import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from harness import Judge
from harness.episodes.transcript import Episode
from harness.errors import VerdictsError
from harness.models.runtime import RuntimeConfig
from harness.scoring.score_cache import load_scorer

MODEL_ID = "ibm-granite/granite-4.0-350m"
HOST = "127.0.0.1"
STARTUP_TIMEOUT_SECONDS = 600


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex((HOST, port)) == 0


@pytest.fixture
def base_url(tmp_path):
    with socket.create_server((HOST, 0)) as listener:
        port = listener.getsockname()[1]
    options = ["--host", HOST, "--port", str(port), "--device", "cpu", "--dtype", "float32"]
    command = [Path(sys.executable).with_name("transformers"), "serve", MODEL_ID, *options]
    log_path = tmp_path / "server.log"
    with log_path.open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
            while not is_listening(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    pytest.fail(f"transformers serve did not start:\n{log_path.read_text()}")
                time.sleep(0.2)
            yield f"http://{HOST}:{port}/v1"
        finally:
            process.kill()


def test_served_model_grades_replies_and_reports_wrong_path(base_url, tmp_path, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    options = {"temperature": 0, "max_tokens": 8}
    judge = Judge(MODEL_ID, base_url=base_url, question="What is {reply}?", scale=10, request_options=options)
    episodes = [Episode("", answer="1 + 2"), Episode("", answer="3 + 4")]

    assert load_scorer(judge, {}, RuntimeConfig(), tmp_path).score_batch(episodes) == [0.3, 0.7]
    with pytest.raises(VerdictsError, match="NotFoundError"):
        load_scorer(judge.replace(base_url=f"{base_url}/absent"), {}, RuntimeConfig(), tmp_path)
