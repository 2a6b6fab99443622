"""Credentials reach a server, and no file or message."""

import base64
import hashlib
import http.server
import string
import threading

import pytest
from projects import format_spec
from scenarios import use_scorer

from harness import get_credential
from harness.sealed_code.call_state import AccessDeniedError

HEX_DIGEST = hashlib.sha256(b"fake").hexdigest()
RANDOM_TOKEN = "fake" + base64.b64encode(hashlib.sha256(b"fake").digest(), b"aZ").decode()[:32]
FAKE_KEY = "sk-" + "fake0" * 6
FAKE_PASSWORD = "fake-password-" + "0" * 4
CLIENT_SOURCE = """
import {client} as client
from harness import get_credential

def run(text):
    return client.get("{url}", headers={{"{header}": f"Bearer {{get_credential('JUDGE_KEY')}}"}}).text
"""


@pytest.fixture
def server(monkeypatch):
    """Serve on loopback. Each response repeats the request's headers, which are also kept in `received_headers`."""

    class EchoHandler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.received_headers.append(self.headers)
            self.send_response_only(200)
            self.end_headers()
            self.wfile.write(str(self.headers).encode())

    monkeypatch.setenv("JUDGE_KEY", FAKE_PASSWORD)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), EchoHandler) as server:
        server.received_headers = []
        server.url = f"http://127.0.0.1:{server.server_port}/"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def format_client(server, client="requests", header="Authorization"):
    return CLIENT_SOURCE.format(client=client, url=server.url, header=header)


def read_project_files(project):
    return b"".join(path.read_bytes() for path in project.root.rglob("*") if path.is_file()).decode("latin-1")


@pytest.mark.parametrize("client", ["requests", "httpx2"])
def test_client_sends_credential_in_authentication_header(call_source, server, client):
    pytest.importorskip(client)

    call_source(format_client(server, client), "")

    assert server.received_headers[0]["Authorization"] == f"Bearer {FAKE_PASSWORD}"


def test_other_header_does_not_carry_credential(call_source, server):
    call_source(format_client(server, header="X-Threshold"), "")

    assert FAKE_PASSWORD not in server.received_headers[0]["X-Threshold"]


def test_placeholder_does_not_depend_on_variable(monkeypatch):
    monkeypatch.delenv("JUDGE_KEY", raising=False)
    placeholder = get_credential("JUDGE_KEY")

    monkeypatch.setenv("JUDGE_KEY", "0.75")

    assert get_credential("JUDGE_KEY") == placeholder


@pytest.mark.parametrize("value", ["", f"{FAKE_PASSWORD}\nsecond line"])
def test_unusable_credential_is_error_that_names_variable(call_source, server, monkeypatch, value):
    monkeypatch.setenv("JUDGE_KEY", value)

    with pytest.raises(AccessDeniedError, match="Set the environment variable JUDGE_KEY"):
        call_source(format_client(server), "")


def test_seal_sends_no_request(project, server):
    use_scorer(project, format_client(server), "run")

    assert "it uses the network" in project.seal_and_commit().output
    assert server.received_headers == []


def test_credential_repeated_by_server_reaches_no_log_or_message(project, server):
    tool = "STUDY = STUDY.replace(agent=ReAct(labels='prefilled', tool=Tool(function=run)))\n"
    project.write_spec(format_client(server), tool, format_spec())
    project.replace_text('Items("items.csv")', 'Items("items.csv", n=8)')
    use_scorer(project, format_client(server).replace("def run", "def score"), "score")
    project.seal_and_commit()
    project.set_model_behavior("'' if not request.is_agent else False")

    run = project.run_verdicts("--junitxml=junit.xml")

    assert "Bearer [redacted]" in run.output
    assert FAKE_PASSWORD not in run.output + read_project_files(project)


@pytest.mark.parametrize(
    ("source", "secret"),
    [
        ("VALUE = '{}'\ndef score(text):\n    return VALUE in text", FAKE_KEY),
        ("API_KEY = '{}'\ndef score(text):\n    return API_KEY in text", HEX_DIGEST),
        ("def score(text, token='{}'):\n    return token in text", HEX_DIGEST),
        ("def score(text):\n    return bool(dict(password='{}'))", FAKE_PASSWORD),
        ("HEADERS = {{'x-api-key': '{}'}}\ndef score(text):\n    return text in HEADERS", HEX_DIGEST),
        ("POOL = [b'a', b'{}']\ndef score(text):\n    return text in POOL", RANDOM_TOKEN),
        ("def score(text):\n    return text == 'postgres://me:{}@db/x'", "fake"),
        ("import os\nVALUE = os.environ['JUDGE_KEY']\ndef score(text):\n    return VALUE in text", "fake value"),
    ],
    ids=["prefix", "name", "default", "keyword", "header", "collection", "url", "environment"],
)
def test_seal_rejects_credential_in_code_without_echoing_it(project, monkeypatch, source, secret):
    monkeypatch.setenv("JUDGE_KEY", "fake value")
    use_scorer(project, source.format(secret), "score")

    output = project.run_cli("seal").output

    assert "get_credential" in output
    assert secret not in output
    assert project.list_records("seal") == []


def test_ordinary_constants_are_not_credentials(project):
    constants = {
        "WORDS": ["perhaps", "sk-learn-is-a-library-for-machine-learning", "Bearer of bad news", "password"],
        "PATTERNS": [r"sk-[A-Za-z0-9]{20,}", r"https?://\w+:\w+@", r"[?&]token=\w+"],
        "SHA256": HEX_DIGEST,
        "ANSWER_KEY": "A1B2C3D4A1B2C3",
        "STOP_TOKENS": ["<|reserved_special_token_0|>"],
        "NAMES": ["Meta-Llama-3-8B-Instruct-GPTQ-Int4", "Qwen2ForSequenceClassification", "git@example.org:a/b"],
        "ALPHABET": string.ascii_letters + string.digits,
        "ENCODED": base64.b64encode(b"What is the capital of France?").decode(),
        "ACCOUNT": {"password": "EXAMPLE-password-1", "url": "http://localhost:8000/v1", "threshold": 0.5},
        "API_KEY": get_credential("JUDGE_2_KEY"),
    }
    definitions = "".join(f"{name} = {value!r}\n" for name, value in constants.items())
    use_scorer(project, f"{definitions}def score(text):\n    return text in [{', '.join(constants)}]", "score")

    assert project.run_cli("seal").exit_code == 0


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("It gains in the agent.", f"It gains with {FAKE_KEY}."),
        ('Items("items.csv")', f'Items("https://example.org/a.csv?token={HEX_DIGEST[:20]}", sha256="{"0" * 64}")'),
    ],
    ids=["claim", "item_url"],
)
def test_seal_rejects_credential_in_field(project, old, new):
    project.replace_text(old, new)

    assert "Nothing was written" in project.run_cli("seal").output
    assert project.list_records("seal") == []


def test_withdrawal_rejects_credential_in_reason(project):
    project.seal_and_commit()

    assert "The reason contains an API key" in project.run_cli("withdraw", "gain/one", f"Lost {FAKE_KEY}").output
    assert project.list_records("withdrawal") == []


def test_difference_from_seal_does_not_show_credential(project):
    use_scorer(project, "def score(text):\n    return 'Perhaps' in text", "score")
    project.seal_and_commit()
    project.replace_text("Perhaps", FAKE_KEY)

    output = project.run_verdicts().output

    assert "has changed since it was sealed" in output
    assert FAKE_KEY not in output
