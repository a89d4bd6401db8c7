"""The release and today's code, each in processes of its own, on this Python's dependencies."""

import compileall
import os
import pickle
import subprocess
import sys
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

from benchmarks.autogluon_peer import ONE_THREAD

ROOT = Path(__file__).resolve().parent.parent
PACKAGES = ("app", "worker", "migrations")


@dataclass(frozen=True)
class Version:
    source: Path
    kernels: Path | None = None
    """Where its compiled kernels are kept, if not in their usual place."""

    @contextmanager
    def active(self, kernels=None):
        """Processes that start inside run this version. Empty `kernels` make them cold."""
        path = os.pathsep.join(str(self.source / package) for package in PACKAGES)
        with patch.dict(os.environ, PYTHONPATH=path):
            os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
            if kernels := kernels or self.kernels:
                os.environ["NUMBA_CACHE_DIR"] = str(kernels)
            yield

    def python(self, *arguments, kernels=None):
        with self.active(kernels):
            done = subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode().strip()

    def cache_bytecode(self):
        """Its own and its dependencies', so that no timed process compiles any."""
        for package in PACKAGES:
            compileall.compile_dir(self.source / package, quiet=1)
        used = self.python("-c", "import qprune.api.app, qprune.local as m; print(m.__file__)")
        assert Path(used).is_relative_to(self.source), f"{used} is not in {self.source}"

    def compile_kernels(self):
        """All of them, unless they are cached. Their warm-up has moved between versions."""
        [file] = (self.source / "app").rglob("warmup.py")
        module = ".".join(file.relative_to(self.source / "app").with_suffix("").parts)
        self.python("-c", f"from {module} import warm_up; warm_up()")

    @contextmanager
    def process(self):
        """Gives `call(function, *arguments)`, which runs in one process with one BLAS thread."""
        command, pipe = [sys.executable, "-m", __name__], subprocess.PIPE
        with self.active():
            child = subprocess.Popen(
                command, cwd=ROOT, env=os.environ | ONE_THREAD, stdin=pipe, stdout=pipe
            )

        def call(function, *arguments):
            pickle.dump((function, arguments), child.stdin)
            child.stdin.flush()
            return pickle.load(child.stdout)

        with child:
            yield call


def install(commit, folder):
    """That commit's packages, from git, with an empty kernel cache."""
    archive = subprocess.check_output(["git", "archive", commit, *PACKAGES], cwd=ROOT)
    subprocess.run(["tar", "-xC", folder], input=archive, check=True)
    return Version(folder, folder / "kernels")


def answer_calls():
    with suppress(EOFError):
        while True:
            function, arguments = pickle.load(sys.stdin.buffer)
            pickle.dump(function(*arguments), sys.stdout.buffer)
            sys.stdout.flush()


if __name__ == "__main__":
    answer_calls()
