"""RFC 3161 timestamps: third-party proof that a seal's digest existed at a given time."""

from datetime import datetime
from http.client import HTTPException
from pathlib import Path
from urllib.request import Request, urlopen

from cryptography import x509
from rfc3161_client import (
    HashAlgorithm,
    PKIStatus,
    TimestampRequestBuilder,
    VerificationError,
    VerifierBuilder,
    decode_timestamp_response,
)

from harness._utils.atomic_write import write_atomic
from harness.errors import VerdictsError
from harness.ledger.records import Seal

REQUEST_TIMEOUT_SECONDS = 20


def request_timestamp(seal: Seal, url: str, token_path: Path) -> datetime:
    """Request a token for `seal` from the authority at `url`, write it to `token_path`, and return its time.

    The authority receives only a hash of `seal.digest`.
    """
    builder = TimestampRequestBuilder().data(seal.digest.encode()).hash_algorithm(HashAlgorithm.SHA256)
    request = builder.cert_request(cert_request=True).build()
    try:
        http_request = Request(url, request.as_bytes(), {"Content-Type": "application/timestamp-query"})
        with urlopen(http_request, timeout=REQUEST_TIMEOUT_SECONDS) as http_response:
            content = http_response.read()
        response = decode_timestamp_response(content)
        if PKIStatus(response.status) != PKIStatus.GRANTED:
            raise ValueError("the request was not granted")
        token_info = response.tst_info
        if token_info.message_imprint.message != request.message_imprint.message or token_info.nonce != request.nonce:
            raise ValueError("the response is for another request")
    except (OSError, HTTPException, ValueError) as error:
        raise VerdictsError(
            f"{seal.id} is sealed, but {url} returned no timestamp: {error}. Check the URL and try again."
        ) from None
    write_atomic(token_path, content)
    return token_info.gen_time


def load_root_certificates(certificate_path: Path) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(certificate_path.read_bytes())
    except (OSError, ValueError) as error:
        raise VerdictsError(
            f"Cannot read {certificate_path} ({error}). Pass the authority's root certificate, in PEM format."
        ) from None


def verify_timestamp(seal: Seal, token_path: Path, root_certificates: list[x509.Certificate]) -> datetime:
    """Verify the token at `token_path` for `seal` without network access, and return its time."""
    try:
        response = decode_timestamp_response(token_path.read_bytes())
        VerifierBuilder(roots=root_certificates).build().verify_message(response, seal.digest.encode())
    except (VerificationError, ValueError) as error:
        raise VerdictsError(f"the timestamp {token_path.name} does not verify: {error}") from None
    return response.tst_info.gen_time
