"""A result as a picture: the score at each size, and the members' weights."""

import io

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from qprune.engine.recipe import Recipe
from qprune.engine.results import Result
from qprune.engine.spec import Spec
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


def draw(result: Result, spec: Spec) -> Figure:
    """Two panels side by side."""
    figure = _NotebookFigure((10, 4), layout="constrained")
    scores, weights = figure.subplots(1, 2, width_ratios=(3, 2))
    _draw_scores(scores, result, str(spec.metric))
    _draw_weights(weights, result.best.ensemble)
    for axes in (scores, weights):
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def _draw_scores(axes: Axes, result: Result, metric: str) -> None:
    known = metric in METRICS  # A newer server may have more.
    higher = not known or METRICS[metric].higher_is_better
    # Of the points of one size, the best comes last and so stays.
    ranked = sorted(result.front, key=lambda point: point.score, reverse=not higher)
    by_size = {point.size: point.score for point in ranked}
    sizes = sorted(by_size)
    axes.plot(sizes, [by_size[size] for size in sizes], "o-", label="best of each size")
    best, baselines = result.best, result.baselines
    axes.plot(best.ensemble.size, best.score, "*", color="C1", markersize=16, label="chosen")
    axes.axhline(baselines.best_single.score, color="0.4", linestyle="--", label="best single")
    axes.axhline(baselines.all_models.score, color="0.4", linestyle=":", label="all models")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set_xlabel("models that run")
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
    axes.set_xlabel(f"weight ({recipe.combiner})")
    count = len(recipe.members)
    axes.set_title("Members" if count == len(shown) else f"The {len(shown)} heaviest of {count:,}")


def _shortened(name: str) -> str:
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[-half:]}"
