"""What models cost, which need others to run, and which hide others."""

import graphlib
import re
from collections.abc import Iterable, Mapping, Sequence

from qprune.errors import InputError, listing, unknown
from qprune.formats.options import Options
from qprune.formats.report import Report
from qprune.formats.tables.table import LARGEST

_COMPOSITE = re.compile(
    r"""WeightedEnsemble.*                          # AutoGluon
      | (Greedy|PerItemGreedy|PerformanceWeighted|SimpleAverage|Median|Tabular|PerQuantileTabular
          |LinearStacker)Ensemble(_\d+)?(_L\d+)?(_FULL)?
      | .+_BAG_L([2-9]|[1-9]\d+)([/\\_].*)?
      | Ensemble | .+_Stacked                       # mljar
      | StackedEnsemble_.+                          # H2O
    """,
    re.VERBOSE,
)


def check_model_options(models: list[str], options: Options) -> None:
    """Refuse options about models that do not exist, negative costs and circular stacks."""
    known, inputs = set(models), [name for own in options.requires.values() for name in own]
    for option in ("costs", "metadata", "values_by_model", "class_by_model", "requires"):
        for name in [*getattr(options, option), *(inputs if option == "requires" else ())]:
            if name not in known:
                raise unknown(f"options.{option}", "model", name, models)
    for name, cost in options.costs.items():
        if not 0 <= cost <= LARGEST:
            raise InputError(
                f"costs: {name!r} has the cost {cost:g}. Give a finite number that is not negative."
            )
    try:
        graphlib.TopologicalSorter(options.requires).prepare()
    except graphlib.CycleError as error:
        raise InputError(
            f"options.requires has a cycle: {listing(error.args[1])}. A model cannot need its own "
            "output, so remove one of those links."
        ) from None


def find_withheld(models: list[str], options: Options, report: Report) -> frozenset[str]:
    """AutoML tools' own ensembles and stacked models whose inputs are not all known."""
    names = [m for m in models if _COMPOSITE.fullmatch(m) and m not in options.requires]
    if withheld := with_stacks_on(names, options.requires):
        report.note(
            "Judging by their names, these are ensembles or stacked models, or need one: "
            f"{listing(m for m in models if m in withheld)}. Each runs other models, so its size "
            "and cost would be understated. A job uses one only if the job names it. To make them "
            f"candidates, list the inputs of {listing(names)} in the option `requires`."
        )
    return withheld


def with_stacks_on(models: Iterable[str], requires: Mapping[str, Sequence[str]]) -> frozenset[str]:
    """These models, and those that cannot run without them."""
    found = set(models)
    for model in graphlib.TopologicalSorter(requires).static_order():
        if not found.isdisjoint(requires.get(model, ())):
            found.add(model)
    return frozenset(found)
