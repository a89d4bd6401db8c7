import os
import subprocess
import sys

KERNELS = """
import sys, time
from qprune.engine.scoring.jit import kernel, work_clock

assert "numba" not in sys.modules
began, worked = time.perf_counter(), work_clock()

@kernel
def add(a, b):
    return a + b

total = add(1, 2)
share_counted = (work_clock() - worked) / (time.perf_counter() - began)
print(total, share_counted < 0.5, len(add.stats.cache_hits))
"""


def run_kernel(folder, **variables):
    environment = {name: value for name, value in os.environ.items() if "NUMBA" not in name}
    command = [sys.executable, "-B", "-c", "import kernels"]
    run = subprocess.run(
        command, cwd=folder, env=environment | variables, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    return run.stdout.split()


def test_the_work_clock_stands_still_while_a_kernel_compiles_or_loads(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)
    assert run_kernel(tmp_path) == ["3", "True", "0"]
    assert run_kernel(tmp_path) == ["3", "True", "1"]


def test_a_kernel_runs_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)
    blocked = tmp_path / "__pycache__"
    blocked.touch()  # not even root can make a folder there
    assert run_kernel(tmp_path, HOME=str(blocked), XDG_CACHE_HOME=str(blocked))[0] == "3"


def test_every_method_that_has_kernels_runs_without_the_compiler():
    command = [sys.executable, "-W", "error", "-m", "qprune", "warm-up"]
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
