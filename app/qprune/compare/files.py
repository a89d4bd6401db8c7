"""The folder of results: tables that are safe in a spreadsheet, and the pictures."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, fields
from pathlib import Path
from tempfile import TemporaryFile

from qprune.compare.charts import draw_curves, draw_ranks
from qprune.compare.curves import Comparison
from qprune.compare.ranks import MeanRanks
from qprune.compare.trials import Trial
from qprune.errors import InputError
from qprune.text import inert


def check_folder(folder: Path) -> None:
    """Find out before the work whether its results can be kept, and overwrite no others."""
    folder.mkdir(parents=True, exist_ok=True)
    TemporaryFile(dir=folder).close()
    for pattern in ("trials.csv", "curves.csv", "areas.csv", "ranks.png", "curves-*.png"):
        if found := next(folder.glob(pattern), None):
            raise InputError(
                f"{str(found)!r} already exists. Choose another folder, or remove the old results."
            )


def write_results(
    folder: Path, trials: Sequence[Trial], comparison: Comparison, rankings: Mapping[str, MeanRanks]
) -> None:
    """Write the tables first: they hold everything that the pictures show."""
    metric = trials[0].metric
    runs = [(name, m, curves) for name, own in comparison.items() for m, curves in own.items()]
    _write(folder / "trials.csv", [f.name for f in fields(Trial)], map(astuple, trials))
    _write(
        folder / "curves.csv",
        ["library", "method", "pool", metric, f"{metric}_se", "relative_size", "relative_size_se"],
        (
            (name, method, pool, *score, *size)
            for name, method, (scores, sizes) in runs
            for pool, score, size in zip(scores.pools, scores.points, sizes.points, strict=True)
        ),
    )
    _write(
        folder / "areas.csv",
        ["library", "method", "auEPC", "auEPC_se", "auESC", "auESC_se"],
        ((name, method, *scores.area, *sizes.area) for name, method, (scores, sizes) in runs),
    )
    for number, (name, methods) in enumerate(comparison.items(), 1):
        slug = re.sub(r"\W+", "_", name)[-40:]
        draw_curves(folder / f"curves-{number}-{slug}.png", name, methods, metric)
    if rankings:
        draw_ranks(folder / "ranks.png", rankings)


def _write(path: Path, header: list[str], rows: Iterable[Iterable[str | float | None]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(header)
        writer.writerows(["" if cell is None else inert(cell) for cell in row] for row in rows)
