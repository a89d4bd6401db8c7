"""The pictures: curves by pool, and critical-difference diagrams."""

import textwrap
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from qprune.compare.results import MeanRanks, Results

_MEANINGS = {"auEPC": "Test score (auEPC)", "auESC": "Relative size (auESC)"}


@contextmanager
def _figure(path: Path, width: float, height: float) -> Iterator[Figure]:
    # Names are the user's text: a dollar sign starts no formula.
    plain = mpl.rc_context({"text.parse_math": False, "text.usetex": False, "font.size": 9})
    with plain, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((width, height), dpi=100, layout="constrained")
        yield figure
        figure.savefig(path, bbox_inches="tight")


def draw_curves(path: Path, results: Results, library: str) -> None:
    """Test score and relative size by pool, with standard errors."""
    methods, markers = results.scores[library], cycle("osD^vPX")
    with _figure(path, 10, 4 + 0.07 * len(methods)) as figure:
        panels = figure.subplots(1, 2, sharex=True)
        for index, (method, scores) in enumerate(methods.items()):
            pools, curves = scores.pools, (scores, results.sizes[library][method])
            # A small shift apart keeps equal results and their error bars visible.
            room = min(0.3 * pools[0], (pools[-1] - pools[0]) / 50) or 0.3
            shift = room * (index - (len(methods) - 1) / 2) / len(methods)
            x, style = [pool + shift for pool in pools], f"C{index % 10}{next(markers)}-"
            for axes, curve in zip(panels, curves, strict=True):
                y, errors = [p.value for p in curve.points], [p.error or 0 for p in curve.points]
                axes.errorbar(x, y, errors, fmt=style, label=method, ms=3.5, lw=1.2, elinewidth=0.6)
        for axes in panels:
            axes.set_xlabel("models in the pool")
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5]))
            axes.spines[["top", "right"]].set_visible(False)
            axes.grid(axis="y", alpha=0.25)
        panels[0].set_ylabel(results.score_label)
        panels[1].set(ylabel="relative size (members / pool)", ylim=(0, 1.04))
        figure.suptitle(textwrap.fill(library, 110))
        handles = panels[0].get_legend_handles_labels()
        figure.legend(*handles, loc="outside lower center", ncols=3, frameon=False)


def draw_ranks(path: Path, rankings: Mapping[str, MeanRanks]) -> None:
    """One critical-difference diagram under the other."""
    heights = [1.3 + 0.11 * len(r.ranks) + 0.1 * len(r.ties) for r in rankings.values()]
    with _figure(path, 9, sum(heights)) as figure:
        panels = figure.subplots(len(rankings), squeeze=False, height_ratios=heights)[:, 0]
        for axes, (area, ranking) in zip(panels, rankings.items(), strict=True):
            _draw_ranking(axes, ranking)
            axes.set_title(
                f"{_MEANINGS[area]}: mean rank on {ranking.libraries} libraries, 1 is best\n"
                f"{ranking.test} p = {ranking.p_value:.2g}, critical difference "
                f"{ranking.critical_difference:.2f}; a bar joins methods that are not told apart",
                fontsize=9,
            )


def _draw_ranking(axes: Axes, ranking: MeanRanks) -> None:
    count, ties = len(ranking.ranks), ranking.ties
    half, margin, top = (count + 1) // 2, 0.03 * (count - 1), 0.5 * len(ties) + 1
    for row, tied in enumerate(ties):
        ends = [ranking.ranks[tied[0]] - margin / 4, ranking.ranks[tied[-1]] + margin / 4]
        axes.plot(ends, [0.5 * (row + 1)] * 2, color="C3", linewidth=3.5, zorder=3)
    for place, (method, rank) in enumerate(ranking.ranks.items()):
        left = place < half
        edge = 1 - margin if left else count + margin
        depth = top + (place if left else count - 1 - place)
        axes.plot([rank, rank, edge], [0, depth, depth], color="0.25", linewidth=0.9)
        text = f"{method}  {rank:.2f} " if left else f" {rank:.2f}  {method}"
        axes.text(edge, depth, text, ha="right" if left else "left", va="center")
    axes.set(xlim=(1 - margin, count + margin), ylim=(top + half, 0), yticks=[])
    axes.set_xticks(range(1, count + 1))
    axes.xaxis.tick_top()
    axes.spines[["left", "right", "bottom"]].set_visible(False)
    axes.spines["top"].set_bounds(1, count)
