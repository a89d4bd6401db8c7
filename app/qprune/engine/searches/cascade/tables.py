"""A learned table in the two forms in which it leaves the search: a recipe, and a `QTable`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from qprune.engine.arrays import Members
from qprune.engine.qtable import NO_MODEL, QTable
from qprune.engine.recipe import Recipe
from qprune.engine.recipe.cascade import Rule, Stage
from qprune.engine.searches.cascade.learning import STOP, Subset, Table, positions
from qprune.engine.searches.cascade.threshold import with_threshold


def stage_of(fixed: Recipe, rules: Sequence[Rule] = (Rule(doubt=1.0, run=None),)) -> Stage:
    """The stage whose answer is a `log_linear` recipe's."""
    assert fixed.intercepts is not None
    return Stage(
        after=tuple(member.model for member in fixed.members),
        weights=tuple(member.weight for member in fixed.members),
        intercepts=fixed.intercepts,
        rules=tuple(rules),
        correction=fixed.correction,
    )


def leading_to(stage: Stage) -> Iterator[Stage]:
    """The stages that run a stage's models on every row. No row stops with their answers."""
    for count in range(1, len(stage.after)):
        yield Stage(
            after=stage.after[:count],
            weights=(1 / count,) * count,
            intercepts=(0.0,) * len(stage.intercepts),
            rules=(Rule(doubt=1.0, run=stage.after[count]),),
        )


@dataclass
class Lattice:
    """The subsets of the pool, by mask. Each also has the models in `include`, which run first."""

    names: Sequence[str]
    include: Members
    pool: Members = ()
    subsets: dict[int, Subset] = field(default_factory=dict)
    fixed: dict[int, Recipe] = field(default_factory=dict)
    """Each subset's answer."""

    def members(self, mask: int) -> Members:
        return (*self.include, *(self.pool[position] for position in positions(mask)))

    def stages(self, table: Table, threshold: float | None) -> list[Stage]:
        """The greedy policy in the subsets that it can reach, with like neighbours as one rule."""
        subsets: Mapping[int, Subset] = self.subsets
        if threshold is not None:
            subsets, table = with_threshold(subsets, table, threshold)
        stages, reached = [], {0}
        for mask in sorted(table, key=lambda mask: (mask.bit_count(), mask)):
            if mask not in reached:
                continue
            actions = table[mask].greedy.tolist()
            reached |= {mask | 1 << action for action in actions if action != STOP}
            rules = [
                Rule(doubt=bound, run=None if action == STOP else self.names[self.pool[action]])
                for bound, action, following in zip(
                    subsets[mask].bounds, actions, [*actions[1:], None], strict=True
                )
                if action != following
            ]
            if mask in self.fixed:
                stages.append(stage_of(self.fixed[mask], rules))
        return [*leading_to(stages[0]), *stages]

    def q_table(self, table: Table) -> QTable:
        """A subset's parent is the subset without the last of its models in the pool."""
        masks = sorted(table)
        numbers: Mapping[int, int] = {mask: number for number, mask in enumerate(masks)}
        states, actions, values, doubts = [], [], [], []
        for mask in masks:
            bounds, own = self.subsets[mask].bounds, table[mask]
            for low, high, q in zip([0.0, *bounds], bounds, own.q.T.tolist(), strict=False):
                states += [numbers[mask]] * len(q)
                actions += [NO_MODEL if a == STOP else self.pool[a] for a in own.actions]
                values += q
                doubts += [(low, high)] * len(q)
        lasts = [(mask, mask.bit_length() - 1) for mask in masks[1:]]
        return QTable(
            root=list(self.include),
            parents=np.array([0, *(numbers[mask ^ 1 << last] for mask, last in lasts)], np.int32),
            added=np.array([NO_MODEL, *(self.pool[last] for _, last in lasts)], np.int32),
            states=np.array(states, np.int32),
            actions=np.array(actions, np.int32),
            values=np.array(values),
            doubts=np.array(doubts),
        )
