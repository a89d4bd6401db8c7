import subprocess
import sys
from pathlib import Path

PROGRAM = """
import sys
import qprune
from qprune.engine.spec.metrics import METRICS
from tests.libraries import make_hard_labels, make_library
from tests.runs import finished

for name, metric in METRICS.items():
    for task in metric.tasks:
        assert finished(make_library(task, rows=60), metric=name).result().estimate
finished(make_hard_labels()).result()
qprune.select({"a": [0.2, 0.9, 0.4], "b": [0.1, 0.6, 0.7]}, [0, 1, 1])
assert "numba" not in sys.modules
"""


def test_a_default_job_on_every_task_and_metric_imports_no_numba():
    subprocess.run([sys.executable, "-c", PROGRAM], cwd=Path(__file__).parents[2], check=True)
