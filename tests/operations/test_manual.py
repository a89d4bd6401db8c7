"""The operations page lists the settings and the metrics that exist."""

import re
from collections import Counter
from pathlib import Path

from prometheus_client import generate_latest

from qprune.api.monitoring.metrics import Scrape
from qprune.settings import Settings
from qprune.store.statistics import Statistics
from qprune.workers import WorkersStatus

PAGE = (Path(__file__).parents[2] / "docs/operations.md").read_text()


def test_the_table_of_settings_has_every_default():
    rows = dict(re.findall(r"^\| `QPRUNE_(\w+)` \| (?:`(.*?)`|unset).*? \|", PAGE, re.MULTILINE))
    assert set(rows) == {name.upper() for name in Settings.model_fields}
    shown = {name.lower(): default for name, default in rows.items() if default}
    assert Settings(**shown) == Settings()
    assert set(shown) == {name for name, value in Settings() if value not in (None, "")}


def test_the_table_of_metrics_has_every_metric():
    jobs = Statistics(0, 0, 0, 0, 0, 0, 0, Counter(), {}, [])
    text = generate_latest(
        Scrape(jobs, WorkersStatus(mode="distributed", broker="up", workers=1))
    ).decode()
    listed = re.findall(r"^\| `(qprune_\w+)` \|", PAGE, re.MULTILINE)
    assert set(listed) == set(re.findall(r"# TYPE (qprune_\w+)", text))
