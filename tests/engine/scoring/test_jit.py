import subprocess
import sys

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
