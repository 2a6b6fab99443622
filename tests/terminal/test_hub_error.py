import re

import pytest
from huggingface_hub.errors import LocalEntryNotFoundError

from harness.errors import VerdictsError
from harness.models.hub import download_config
from harness.spec import Model


@pytest.mark.parametrize(
    ("message", "expected_cause"),
    [
        ("\n\n403 Forbidden: None.\nCannot access content.", "(403 Forbidden)"),
        ("Cannot reach https://hub.test/a/b/main/config.json: offline", "(Cannot reach https://hub.test: offline)"),
    ],
)
def test_failed_download_names_only_its_cause(monkeypatch, message, expected_cause):
    def refuse_download(*args, **kwargs):
        raise LocalEntryNotFoundError("Not cached.") from OSError(message)

    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse_download)

    with pytest.raises(VerdictsError, match=re.escape(expected_cause)):
        download_config(Model("owner/name"))
