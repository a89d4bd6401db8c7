import os
import subprocess
import sys

from qprune.engine.scoring.kernel_cache import private_folder

TYPES = "from collections import namedtuple\nPair = namedtuple('Pair', 'a b')\n"
KERNELS = """
from qprune.engine.scoring.jit import kernel
from {types} import Pair

@kernel
def add(pair):
    return pair.a + pair.b

print(add(Pair(1, 2)))
"""


def test_an_upgrade_in_place_may_move_the_type_of_a_cached_kernels_argument(tmp_path):
    for types in ("old_home", "newer_home"):
        (tmp_path / f"{types}.py").write_text(TYPES)
        (tmp_path / "kernels.py").write_text(KERNELS.format(types=types))
        command = [sys.executable, "-B", "-c", "import kernels"]
        run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert run.stdout == "3\n", run.stderr
        (tmp_path / f"{types}.py").unlink()


def test_starts_without_a_writable_home_share_one_folder(tmp_path):
    (tmp_path / "pair.py").write_text(TYPES)
    (tmp_path / "kernels.py").write_text(KERNELS.format(types="pair"))
    blocked, temporary = tmp_path / "__pycache__", tmp_path / "temporary"
    blocked.touch()  # not even root can make a folder there
    temporary.mkdir()
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    environment |= {"HOME": str(blocked), "XDG_CACHE_HOME": str(blocked), "TMPDIR": str(temporary)}
    command = [
        sys.executable,
        "-B",
        "-c",
        "import kernels; print(len(kernels.add.stats.cache_hits))",
    ]
    for hits in (0, 1):
        run = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert run.stdout == f"3\n{hits}\n", run.stderr
    assert len(list(temporary.iterdir())) == 1


def test_a_folder_that_others_can_write_to_or_a_link_is_not_reused(tmp_path):
    opened = private_folder(tmp_path)
    assert private_folder(tmp_path) == opened
    opened.chmod(0o777)
    (tmp_path / "elsewhere").mkdir(0o700)
    link = opened.with_name(f"{opened.name}-link")
    link.symlink_to(tmp_path / "elsewhere")
    assert private_folder(tmp_path) not in (opened, link)


def test_another_users_folder_is_not_reused(tmp_path, monkeypatch):
    user = os.geteuid() + 1
    monkeypatch.setattr(os, "geteuid", lambda: user)
    assert private_folder(tmp_path) != private_folder(tmp_path)


def python(folder, code):
    run = subprocess.run(
        [sys.executable, "-B", "-c", code], cwd=folder, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    return run.stdout.split()


def test_a_cached_kernel_follows_a_change_to_an_inner_one_in_another_file(tmp_path):
    imports = "from qprune.engine.scoring.jit import in_place_kernel, kernel\n"
    outer = "from inner import number\n@kernel\ndef twice(): return 2 * number()\n"
    (tmp_path / "outer.py").write_text(imports + outer)
    for number in (1, 21):
        inner = f"@in_place_kernel(inner=True)\ndef number(): return {number}\n"
        (tmp_path / "inner.py").write_text(imports + inner)
        assert python(tmp_path, "import outer; print(outer.twice())") == [str(2 * number)]


def test_compiling_stops_the_work_clock_and_loading_needs_no_compiler(tmp_path):
    (tmp_path / "kernels.py").write_text("""
import sys, time
import numpy as np
from qprune.engine.scoring.jit import kernel, work_clock

@kernel
def ones(n):
    return np.ones(n)

lag = time.perf_counter() - work_clock()
total = ones(3).sum()
stood_still = time.perf_counter() - work_clock() - lag
print(total, stood_still > 0.001, "scipy.linalg" in sys.modules)
""")
    assert python(tmp_path, "import kernels") == ["3.0", "True", "True"]
    assert python(tmp_path, "import kernels")[::2] == ["3.0", "False"]
