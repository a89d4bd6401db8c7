"""A result as a picture: the score at each size, the members' weights, and any coverage."""

import io

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from qprune.engine.recipe import Recipe
from qprune.engine.results import Coverage, Result
from qprune.engine.spec.metrics import METRICS
from qprune.text import visible

_MOST_BARS = 20
_LONGEST_NAME = 32


class _NotebookFigure(Figure):
    """Shows in a notebook without pyplot, which would keep every figure alive."""

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def draw(result: Result, metric: str) -> Figure:
    """Two panels side by side, and a third for the coverage of quantiles."""
    coverage = result.estimate.coverage if result.estimate else None
    widths = (3, 2, 2) if coverage else (3, 2)
    figure = _NotebookFigure((2 * sum(widths), 4), layout="constrained")
    panels = figure.subplots(1, len(widths), width_ratios=widths)
    _draw_scores(panels[0], result, metric)
    _draw_weights(panels[1], result.best.ensemble)
    if coverage:
        _draw_coverage(panels[2], coverage)
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def _draw_scores(axes: Axes, result: Result, metric: str) -> None:
    known = metric in METRICS  # A newer server may have more.
    higher = not known or METRICS[metric].higher_is_better
    best, baselines, front = result.best, result.baselines, result.front
    if best.ensemble.stages or any(point.ensemble.stages for point in front):
        for label, style, staged in (("cascades", "o-", True), ("fixed subsets", "C2x-", False)):
            own = sorted((p.cost, p.score) for p in front if bool(p.ensemble.stages) == staged)
            axes.plot([cost for cost, _ in own], [score for _, score in own], style, label=label)
        axes.set_xlabel("mean cost of a row")
        chosen = best.ensemble.cost
    else:
        # Of the points of one size, the best comes last and so stays.
        ranked = sorted(front, key=lambda point: point.score, reverse=not higher)
        by_size = {point.size: point.score for point in ranked}
        sizes = sorted(by_size)
        axes.plot(sizes, [by_size[size] for size in sizes], "o-", label="best of each size")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.set_xlabel("models that run")
        chosen = best.ensemble.size
    axes.plot(chosen, best.score, "*", color="C1", markersize=16, label="chosen")
    axes.axhline(baselines.best_single.score, color="0.4", linestyle="--", label="best single")
    axes.axhline(baselines.all_models.score, color="0.4", linestyle=":", label="all models")
    axes.set_ylabel(f"{metric} ({'higher' if higher else 'lower'} is better)" if known else metric)
    axes.set_title("Score on the uploaded rows")
    axes.legend(frameon=False)


def _draw_weights(axes: Axes, recipe: Recipe) -> None:
    shown = sorted(recipe.members, key=lambda member: -abs(member.weight))[:_MOST_BARS]
    axes.barh(range(len(shown)), [member.weight for member in shown])
    names = [_shortened(visible(member.model)) for member in shown]
    # Names are the user's text: a dollar sign starts no formula.
    axes.set_yticks(range(len(shown)), names, parse_math=False, usetex=False)
    axes.invert_yaxis()
    axes.set_xlabel("share of rows that run it" if recipe.stages else f"weight ({recipe.combiner})")
    count = len(recipe.members)
    axes.set_title("Members" if count == len(shown) else f"The {len(shown)} heaviest of {count:,}")


def _draw_coverage(axes: Axes, coverage: list[Coverage]) -> None:
    axes.plot([0, 1], [0, 1], color="0.4", linestyle="--", label="calibrated")
    axes.plot([c.level for c in coverage], [c.share for c in coverage], "o-", label="chosen")
    axes.set(xlabel="quantile level", ylabel="share of labels at or below")
    axes.set_title("Coverage on held-out rows")
    axes.legend(frameon=False)


def _shortened(name: str) -> str:
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[-half:]}"
