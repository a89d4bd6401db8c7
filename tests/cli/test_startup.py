"""A server refuses to start on what would fail it later."""

import os
import subprocess
import sys

import pytest

from tests.receivers import SECRET
from tests.servers import PgBouncer


def refusal(folder, **environment):
    command = [sys.executable, "-m", "qprune", "serve", "--port", "0", "--data-dir", folder]
    done = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=120
    )
    assert done.returncode
    (line,) = done.stderr.splitlines()
    return line


@pytest.mark.parametrize("name", ["missing.pem", "words.pem"])
def test_a_wrong_file_of_authorities(tmp_path, name):
    (tmp_path / "words.pem").write_text("no certificate")
    callbacks = {"QPRUNE_WEBHOOK_HOSTS": "127.0.0.1", "QPRUNE_WEBHOOK_SECRET": SECRET}
    assert "SSL_CERT_FILE" in refusal(tmp_path, SSL_CERT_FILE=str(tmp_path / name), **callbacks)


def test_a_pooler_in_transaction_mode(tmp_path, postgres):
    with PgBouncer(postgres, "transaction") as pooler:
        assert "pool_mode=session" in refusal(tmp_path, QPRUNE_DATABASE_URL=pooler.new_database())
