"""Bring .venv up to date with the lock files. It uses only the standard library."""

import argparse
import fcntl
import hashlib
import platform
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"
STAMP = VENV / "qprune-installed"
LOCKS = {"runtime": "requirements.lock", "dev": "requirements-dev.lock"}


def succeeds(*command: str | Path) -> bool:
    try:
        return subprocess.run(command, capture_output=True).returncode == 0
    except OSError:
        return False


def fingerprint() -> str:
    """What an install depends on. The path counts, because an editable install points at it."""
    digest = hashlib.sha256(bytes(ROOT))
    for name in ("pyproject.toml", *LOCKS.values()):
        digest.update((ROOT / name).read_bytes())
    return digest.hexdigest()


def has_interpreter() -> bool:
    # Without its pyvenv.cfg, .venv/bin/python would install into the system's Python.
    check = "import sys; assert sys.version_info >= (3, 11) and sys.prefix != sys.base_prefix"
    return succeeds(PYTHON, "-c", check)


def forget_half_installed_packages() -> None:
    """pip takes a package for installed once its metadata is there, but writes INSTALLER last."""
    for metadata in VENV.glob("lib/*/site-packages/*.dist-info"):
        if not (metadata / "INSTALLER").exists():
            shutil.rmtree(metadata)


def ensure_pip() -> None:
    if succeeds(PYTHON, "-m", "pip", "--version"):
        return
    if succeeds(PYTHON, "-m", "ensurepip", "--default-pip"):
        return
    # Debian and Ubuntu ship ensurepip apart from Python, but the system may have a pip to lend.
    system = Path(sys.base_prefix) / "bin" / "python3"
    if not succeeds(system, "-m", "pip", "--python", PYTHON, "install", "pip"):
        sys.exit(
            "This Python has neither ensurepip nor pip. On Debian or Ubuntu, run "
            "`sudo apt install python3-venv` and try again."
        )


def install(level: str) -> None:
    if (platform.system(), platform.machine()) == ("Darwin", "x86_64"):
        sys.exit(
            "numba has no current build for Intel Macs. On Apple silicon, set PYTHON to an arm64 "
            "Python. On an Intel Mac, use `docker compose up`."
        )
    if not has_interpreter():
        venv.create(VENV, clear=True, symlinks=True)
    current = fingerprint()
    if STAMP.exists() and STAMP.read_text() in (f"{level} {current}", f"dev {current}"):
        return
    print(f"Installing {LOCKS[level]} into .venv ...", file=sys.stderr)
    STAMP.unlink(missing_ok=True)
    forget_half_installed_packages()
    ensure_pip()
    pip = [str(PYTHON), "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    # Compiling every module takes longer than the rest; Python compiles those in use on import.
    wanted = ["--no-compile", "--requirement", LOCKS[level], "--editable", "."]
    if subprocess.run(pip + wanted, cwd=ROOT, stdout=sys.stderr).returncode:
        sys.exit("The install failed, for the reason above. Run the command again to resume it.")
    STAMP.write_text(f"{level} {current}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/install", description=__doc__)
    parser.add_argument("level", nargs="?", choices=LOCKS, default="dev")
    level = parser.parse_args().level
    with Path(__file__).open() as lock:
        # A server and a test run that start together must not both install.
        fcntl.flock(lock, fcntl.LOCK_EX)
        install(level)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        print("Interrupted. Run the command again to resume the install.", file=sys.stderr)
        sys.exit(130)
