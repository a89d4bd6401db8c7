"""Keep, reweight or switch: how the answer differs from the incumbent, and why."""

from qprune.engine.results import Decision, change_of
from qprune.engine.run.outcome import Outcome
from qprune.engine.scoring.incumbent import Incumbent
from qprune.engine.spec.methods import METHODS
from qprune.errors import listing


def decide(incumbent: Incumbent, outcome: Outcome) -> Decision:
    best, spec = outcome.best.ensemble, outcome.problem.spec
    old, price = incumbent.recipe, spec.params.get("switch_price")
    margin = f"{100 * (price or 0):.3g}% of the loss (`switch_price`)"
    decision = change_of(old, best, "")
    if incumbent.obstacle:
        decision.action = "switch"
    elif decision.action != "switch":
        decision.action = "keep" if best == old and not incumbent.gained_bound else "reweight"

    def reason() -> str:
        if incumbent.obstacle:
            return f"The incumbent cannot stay: {incumbent.obstacle}."
        if incumbent.gained_bound and best == old:
            return "The weights stay, and predictions now keep to the labels' bounds."
        if outcome.fell_back:
            return "On held-out rows the ensemble is worse than the best single model."
        if price is None:
            return f"This is what `{spec.method}` chose. It does not favour the incumbent."
        if METHODS[spec.method].is_per_row and best.stages != old.stages:
            saving = "" if spec.max_cost is not None else ", is cheaper by a tenth or more,"
            return (
                f"The new cascade improves on the incumbent by more than {margin}{saving} or "
                "deploys fewer models."
            )
        if not incumbent.may_stay(combiner := spec.params.get("combiner", "cascade")):
            return f"The incumbent cannot stay: `{combiner}` asks for a plain average."
        if decision.removed and not decision.added:
            removed = listing(decision.removed)
            return f"With new weights, {removed} would not pay the `price` of a member."
        if decision.action == "switch":
            return f"The new members improve on the incumbent's by more than {margin}."
        if decision.action == "keep" and outcome.cut_short:
            return "The search was stopped before it found a change that is worth making."
        if decision.action == "keep":
            return f"No change improves on the incumbent by {margin}."
        if best.correction != old.correction:
            return f"The members stay, and a change of `correction` removes more than {margin}."
        if best.stand_ins != old.stand_ins:
            return "The members stay, with the stand-ins and weights that the gaps call for."
        if best.members == old.members:
            return "The probabilities stay the same, but the rule for decisions has changed."
        if best.combiner != old.combiner:
            return f"The members stay, with new weights for the combiner `{best.combiner}`."
        return f"The members stay, and new weights remove more than {margin}."

    decision.reason = reason()
    return decision
