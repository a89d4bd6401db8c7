"""`model_tree_stacking`: one model tree a class on the candidates' predictions.

The trees follow M5 (Quinlan 1992): grow, fit a linear model at each node, prune, and smooth.
"""

from dataclasses import replace

import numpy as np

from qprune.engine.arrays import Floats, Ints
from qprune.engine.checkpoint import State
from qprune.engine.recipe import Recipe
from qprune.engine.recipe.trees import Leaf, Split, Tree
from qprune.engine.scoring.problem import Problem
from qprune.engine.searches.baselines.base import BaselineMethod
from qprune.engine.spec.params import Params

_LEAST_ROWS = 4
_MOST_DEPTH = 8
_PURE = 0.05
"""A node is not split once its targets' deviation is below this share of the root's."""
_SMOOTHING = 15
_NUMBERS_A_STEP = 2**20
_INPUTS_A_STEP = 1000


def _adjusted(squares: float, rows: int, parameters: int) -> float:
    """A sum of squared errors, raised by what that many parameters gain from fitting noise."""
    if rows <= parameters:
        return np.inf
    return squares * ((rows + 2 * parameters) / (rows - parameters)) ** 2


def best_cut(x: Floats, y: Floats, weights: Floats) -> tuple[float, float]:
    """The largest fall in the squared error from cutting one input, and the cut."""
    order = x.argsort()
    x, y, weights = x[order], y[order], weights[order]
    last = np.flatnonzero(x[:-1] < x[1:])
    last = last[(last >= _LEAST_ROWS - 1) & (last < len(x) - _LEAST_ROWS)]
    if not len(last):
        return 0.0, 0.0
    sums = np.cumsum(weights * (y - np.average(y, weights=weights)))[last]
    below, above = np.cumsum(weights)[last], np.cumsum(weights[::-1])[::-1][last + 1]
    gains = sums**2 * (1 / below + 1 / above)
    low, high = x[last[gains.argmax()] :][:2]
    middle = (low + high) / 2
    return float(gains.max()), float(middle if middle < high else low)


def linear_model(x: Floats, y: Floats, weights: Floats) -> tuple[float, Floats, float]:
    """The intercept, slopes and squared error, with inputs dropped while `_adjusted` falls."""
    centres, centre = x @ weights / weights.sum(), y @ weights / weights.sum()
    root, target = (x - centres[:, None]) * np.sqrt(weights), (y - centre) * np.sqrt(weights)
    kept = np.ptp(x, axis=1) > 0
    lengths = np.where(kept, np.linalg.norm(root, axis=1), np.inf)
    root /= lengths[:, None]
    inverse = np.linalg.inv(root @ root.T + 1e-6 * np.eye(len(x)))  # inputs may be collinear
    slopes = inverse @ (root @ target)
    squares = float(((target - slopes @ root) ** 2).sum())
    while count := int(kept.sum()):
        rises = slopes[kept] ** 2 / inverse.diagonal()[kept]
        if _adjusted(squares + rises.min(), len(y), count) > _adjusted(squares, len(y), count + 1):
            break
        j = np.flatnonzero(kept)[rises.argmin()]
        pivot = inverse[j] / inverse[j, j]
        slopes, inverse = slopes - slopes[j] * pivot, inverse - np.outer(inverse[j], pivot)
        squares, kept[j] = squares + float(rises.min()), False
    slopes = np.where(kept, slopes, 0) / lengths
    return float(centre - slopes @ centres), slopes, squares


def _new_tree() -> State:
    return {"nodes": [{"path": []}], "grown": 0, "pruned": 0, "tried": []}


class ModelTreeStacking(BaselineMethod):
    """Steps split a tree's nodes from first to last, and then prune them from last to first.

    A node's `path` holds (input, cut, above) for each split that leads to it.
    """

    def __init__(self, problem: Problem, params: Params, state: State | None) -> None:
        library = problem.library
        self._models = problem.limits.candidates
        self._width = problem.task.outputs(len(library.classes))
        self._weights = library.row_weights / library.row_weights.max()
        super().__init__(problem, state, trees=[], **_new_tree())

    def _compute(self) -> float:
        work = self._work
        nodes = work["nodes"]
        if work["grown"] < len(nodes):
            self._grow(nodes[work["grown"]])
        else:
            work["pruned"] += 1
            self._prune(nodes[-work["pruned"]])
        if work["pruned"] == len(nodes):
            work.update(_new_tree(), trees=[*work["trees"], nodes])
        return float(len(work["trees"]) + work["pruned"] / len(nodes)) / self._width

    def _input(self, index: int, rows: Ints) -> Floats:
        predictions, model = self._problem.predictions, self._models[index // self._width]
        column = (model,) if self._width == 1 else (model, slice(None), index % self._width)
        return np.asarray(predictions[column][rows], np.float64)

    def _sample(self, path: list[tuple[int, float, bool]]) -> tuple[Ints, Floats, Floats]:
        """The rows at the end of a path, their targets in the present tree, and their weights."""
        rows = np.flatnonzero(self._weights)
        for index, cut, above in path:
            rows = rows[(self._input(index, rows) > cut) == above]
        labels = self._problem.library.labels[rows]
        targets = labels if self._width == 1 else labels == len(self._work["trees"])
        return rows, targets.astype(np.float64), self._weights[rows]

    def _grow(self, node: State) -> None:
        work, path = self._work, node["path"]
        nodes, tried = work["nodes"], work["tried"]
        rows, y, weights = self._sample(path)
        variance = np.average((y - np.average(y, weights=weights)) ** 2, weights=weights)
        node["deviation"] = float(np.sqrt(variance)) if np.ptp(y) else 0.0
        mixed = node["deviation"] > _PURE * nodes[0]["deviation"]
        if mixed and len(path) < _MOST_DEPTH and len(rows) >= 2 * _LEAST_ROWS:
            inputs = range(len(self._models) * self._width)
            count = min(1 + _NUMBERS_A_STEP // len(rows), _INPUTS_A_STEP)
            for index in inputs[len(tried) :][:count]:
                tried.append(best_cut(self._input(index, rows), y, weights))
            if len(tried) < len(inputs):
                return
            gains = np.array(tried)[:, 0]
            index = int(np.argmax(gains >= gains.max() * (1 - 1e-9)))  # the first of a tie
            if gains[index] > 0:
                node["children"] = [len(nodes), len(nodes) + 1]
                cut = tried[index][1]
                nodes += [{"path": [*path, (index, cut, above)]} for above in (False, True)]
            tried.clear()
        work["grown"] += 1

    def _prune(self, node: State) -> None:
        """Fit the inputs that are tested below a node; keep the subtree only if it beats that."""
        children = [self._work["nodes"][child] for child in node.get("children", [])]
        tested = sorted({i for child in children for i in [child["path"][-1][0], *child["tested"]]})
        rows, y, weights = self._sample(node["path"])
        x = np.array([self._input(index, rows) for index in tested]).reshape(-1, len(rows))
        intercept, slopes, squares = linear_model(x, y, weights)
        parameters = 1 + int(np.count_nonzero(slopes))
        node.update(tested=tested, rows=len(rows), intercept=intercept, slopes=slopes.tolist())
        if children:
            split_squares = sum(child["squares"] for child in children)
            split_parameters = 1 + sum(child["parameters"] for child in children)
            as_split = _adjusted(split_squares, len(rows), split_parameters)
            if as_split < _adjusted(squares, len(rows), parameters):
                squares, parameters = split_squares, split_parameters
            else:
                del node["children"]
        node.update(squares=squares, parameters=parameters)

    def _answer(self) -> Recipe:
        trees, width = [_smoothed(nodes) for nodes in self._work["trees"]], self._width
        read = {
            self._models[index // width]
            for tree in trees
            for node in tree
            for index in ((node.input,) if isinstance(node, Split) else node.inputs)
        }
        members = tuple(sorted(read.union(self._limits.include))) or self._problem.start

        def place(index: int) -> int:
            return members.index(self._models[index // width]) * width + index % width

        def placed(node: Split | Leaf) -> Split | Leaf:
            if isinstance(node, Split):
                return replace(node, input=place(node.input))
            return replace(node, inputs=tuple(map(place, node.inputs)))

        return self._problem.recipe(
            "model_tree",
            members,
            [1 / len(members)] * len(members),
            trees=tuple(tuple(map(placed, tree)) for tree in trees),
        )


def _smoothed(nodes: list[State]) -> Tree:
    """The pruned tree, with each leaf's model drawn towards those of the nodes above it."""
    tree: list[Split | Leaf] = []
    lineages = [[nodes[0]]]
    for lineage in lineages:
        if children := [nodes[child] for child in lineage[0].get("children", [])]:
            index, cut, _ = children[0]["path"][-1]
            tree.append(Split(input=index, cut=cut, below=len(lineages), above=len(lineages) + 1))
            lineages.extend([child, *lineage] for child in children)
            continue
        # p ← (n p + k q) / (n + k) on the way up: n rows are below, and q is the model above.
        intercept, slopes, kept = 0.0, dict.fromkeys(nodes[0]["tested"], 0.0), 0.0
        for node in lineage:
            intercept = kept * intercept + (1 - kept) * node["intercept"]
            own = dict(zip(node["tested"], node["slopes"], strict=True))
            slopes = {i: kept * slope + (1 - kept) * own.get(i, 0) for i, slope in slopes.items()}
            kept = node["rows"] / (node["rows"] + _SMOOTHING)
        slopes = {index: slope for index, slope in slopes.items() if slope}
        tree.append(Leaf(intercept=intercept, inputs=tuple(slopes), slopes=tuple(slopes.values())))
    return tuple(tree)
