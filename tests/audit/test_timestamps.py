"""External evidence for a seal: an RFC 3161 token from a local authority, and the Markdown page for a registry."""

import subprocess
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest

OPENSSL_CONFIG = """
[tsa]
default_tsa = local
[local]
serial = serial
signer_cert = signer.pem
signer_key = signer.key
signer_digest = sha256
default_policy = 1.2.3.4
digests = sha256
ess_cert_id_alg = sha256
[signer]
extendedKeyUsage = critical,timeStamping
"""


def run_openssl(directory, arguments, stdin=None):
    command = ["openssl", *arguments.split()]
    return subprocess.run(command, cwd=directory, input=stdin, capture_output=True, check=True).stdout


@pytest.fixture(scope="module")
def key_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("authority")
    (directory / "tsa.cnf").write_text(OPENSSL_CONFIG)
    (directory / "serial").write_text("01")
    for name in ("root", "unrelated"):
        run_openssl(directory, f"req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -keyout {name}.key -out {name}.pem")
    run_openssl(directory, "req -newkey rsa:2048 -nodes -subj /CN=signer -keyout signer.key -out signer.csr")
    signing_options = "-CA root.pem -CAkey root.key -CAcreateserial -extfile tsa.cnf -extensions signer"
    run_openssl(directory, f"x509 -req -in signer.csr {signing_options} -out signer.pem")
    return directory


@pytest.fixture
def authority_url(key_directory, monkeypatch):
    class TimestampHandler(BaseHTTPRequestHandler):
        def do_POST(self):
            query = self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.end_headers()
            token = run_openssl(key_directory, "ts -reply -config tsa.cnf -queryfile /dev/stdin", query)
            self.wfile.write(b"No token here." if self.path == "/broken" else token)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), TimestampHandler) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_token_verifies_only_against_issuing_authority(project, authority_url, key_directory):
    assert "timestamped at" in project.seal_and_commit("--timestamp", authority_url).output

    assert "name its authority with --certificate" in project.run_audit().findings
    audit = project.run_audit("--certificate", key_directory / "root.pem")
    assert audit.status == "clean"
    assert "is verified: the seal existed by" in audit.findings
    assert project.run_audit("--certificate", key_directory / "unrelated.pem").status == "violated"


@pytest.mark.parametrize("byte_count", [None, 50], ids=["complete", "truncated"])
def test_token_of_another_seal_fails_verification(project, authority_url, key_directory, byte_count):
    project.seal_and_commit("--timestamp", authority_url)
    token = project.list_records("seal")[0].with_suffix(".tsr").read_bytes()
    project.replace_text("doses=(4,)", "doses=(5,)")
    project.seal_and_commit()

    project.list_records("seal")[0].with_suffix(".tsr").write_bytes(token[:byte_count])

    assert "does not verify" in project.run_audit("--certificate", key_directory / "root.pem").findings


def test_seal_is_written_when_authority_fails(project, authority_url):
    result = project.run_cli("seal", "--timestamp", f"{authority_url}/broken")

    assert result.exit_code == 1
    assert "returned no timestamp" in result.output
    assert len(project.list_records("seal")) == 1


def test_seal_markdown_describes_registration_and_escapes_markup(project):
    project.replace_text("It gains in the agent.", r"<img src=x> *gains*\n# Heading \x1b[31m")

    project.seal_and_commit()

    markdown = project.list_records("seal")[0].with_suffix(".md").read_text()
    assert r"\<img src=x\> \*gains\* # Heading" in markdown
    assert "It lives on `AMPLIFY`, and dies on `ATTENUATE`" in markdown
    assert "lower limit is above 1.1" in markdown
    assert "at layer 4, dose 4" in markdown
    assert str(project.root) not in markdown
    assert "\x1b" not in project.run_cli("audit").output
