"""Keep, reweight or switch: how the answer differs from the incumbent, and why."""

from qprune.engine.recipe import Recipe
from qprune.engine.results import Decision
from qprune.engine.scoring.incumbent import Incumbent
from qprune.engine.spec import Spec
from qprune.engine.spec.methods import METHODS
from qprune.errors import listing


def decide(
    incumbent: Incumbent, best: Recipe, spec: Spec, *, fell_back: bool, cut_short: bool
) -> Decision:
    """`fell_back` and `cut_short` say how the run ended."""
    names = [member.model for member in best.members]
    added = [name for name in names if name not in incumbent.names]
    removed = [name for name in dict.fromkeys(incumbent.names) if name not in names]
    price = spec.params.get("switch_price")
    margin = f"{100 * (price or 0):.3g}% of the loss (`switch_price`)"
    decision = Decision(action="switch", added=added, removed=removed, reason="")
    if incumbent.obstacle:
        decision.reason = f"The incumbent cannot stay: {incumbent.obstacle}."
        return decision
    if incumbent.gained_bound and best == incumbent.recipe:
        decision.action = "reweight"
        decision.reason = "The weights stay, and predictions now keep to the labels' bounds."
        return decision
    if not (added or removed):
        decision.action = "keep" if best == incumbent.recipe else "reweight"
    is_per_row = METHODS[spec.method].is_per_row
    if fell_back:
        decision.reason = "On held-out rows the ensemble is worse than the best single model."
    elif price is None:
        decision.reason = f"This is what `{spec.method}` chose. It does not favour the incumbent."
    elif is_per_row and best.stages != incumbent.recipe.stages:
        saving = "" if spec.max_cost is not None else ", is cheaper by a tenth or more,"
        decision.reason = (
            f"The new cascade improves on the incumbent by more than {margin}{saving} or deploys "
            "fewer models."
        )
    elif not incumbent.suits(combiner := spec.params.get("combiner", "cascade")):
        decision.reason = (
            f"The incumbent cannot stay: `{combiner}` asks for a plain average, and it is not one."
        )
    elif removed and not added:
        decision.reason = (
            f"With new weights, {listing(removed)} would not pay the `price` of a member."
        )
    elif decision.action == "switch":
        decision.reason = f"The new members improve on the incumbent's by more than {margin}."
    elif decision.action == "keep" and cut_short:
        decision.reason = "The search was stopped before it found a change that is worth making."
    elif decision.action == "keep":
        decision.reason = f"No change improves on the incumbent by {margin}."
    elif best.correction != incumbent.recipe.correction:
        decision.reason = (
            f"The members stay, and a change of `correction` removes more than {margin}."
        )
    elif best.stand_ins != incumbent.recipe.stand_ins:
        decision.reason = "The members stay, with the stand-ins and weights that the gaps call for."
    elif best.members == incumbent.recipe.members:
        decision.reason = "The probabilities stay the same, but the rule for decisions has changed."
    elif best.combiner != incumbent.recipe.combiner:
        decision.reason = f"The members stay, with new weights for the combiner `{best.combiner}`."
    else:
        decision.reason = f"The members stay, and new weights remove more than {margin}."
    return decision
