"""A private authority, and a certificate from it for 127.0.0.1."""

import subprocess
from types import SimpleNamespace

from tests.servers import find_program


def make_certificates(folder):
    """The paths of the `authority`'s certificate, and of a server's `certificate` and `key`."""

    def issue(name, *options):
        command = [
            *(find_program("openssl"), "req", "-x509", "-config", "empty.cnf", "-days", "2"),
            *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"),
            *("-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem", *options),
        ]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    (folder / "empty.cnf").write_text("[req]\ndistinguished_name=none\n[none]\n")
    issue(
        "ca",
        *("-addext", "basicConstraints=critical,CA:TRUE"),
        *("-addext", "keyUsage=critical,keyCertSign"),
    )
    issue("server", "-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "subjectAltName=IP:127.0.0.1")
    return SimpleNamespace(
        authority=folder / "ca.pem", certificate=folder / "server.pem", key=folder / "server.key"
    )
