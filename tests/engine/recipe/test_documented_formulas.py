"""Recipes against a twin of docs/recipes.md: plain Python, a row at a time, from the JSON.

The twin stands for a user's port to another language, so it shares no code with the package.
"""

import json
from math import exp, log
from statistics import median

import numpy as np
import pytest

import qprune
from tests.cascades import MODELS, cascade_fields
from tests.libraries import make_library

TASKS = ["binary", "multiclass", "regression"]
CLASSES = {"binary": ["no", "yes"], "multiclass": ["a", "b", "c"], "regression": None}


def dot(weights, values):
    return sum(w * value for w, value in zip(weights, values, strict=True))


def by_class(p):
    return zip(*p, strict=True)


def sigmoid(z):
    return 1 / (1 + exp(-z))


def softmax(z):
    """Without the division by the sum, which every multiclass result gets."""
    return [exp(value - max(z)) for value in z]


def trimmed(values, trim):
    middle = median(values)
    reach = trim * median(abs(x - middle) for x in values)
    return [min(max(x, middle - reach), middle + reach) for x in values]


def log_linear(recipe, w, p):
    b = recipe["intercepts"]
    if recipe["task"] == "regression":
        middle, reach = median(p if len(p) % 2 else [*p, recipe["centre"]]), recipe["reach"]
        return b[0] + dot(w, [min(max(x, middle - reach), middle + reach) for x in p])

    def clipped_log(x):
        return log(max(x, recipe["clip"]))

    if recipe["task"] == "binary":
        return sigmoid(b[0] + dot(w, [clipped_log(x) - clipped_log(1 - x) for x in p]))
    return softmax([b[k] + dot(w, map(clipped_log, x)) for k, x in enumerate(by_class(p))])


def convex(recipe, w, p):
    is_vector = recipe["task"] in ("multiclass", "quantile")
    return [dot(w, x) for x in by_class(p)] if is_vector else dot(w, p)


def mean(recipe, w, p):
    return convex(recipe, [weight / sum(w) for weight in w], p)


def vote(recipe, w, p):
    def ballot(x):
        return [(1 - 2**-20) * (k == x.index(max(x))) + 2**-20 * x[k] for k in range(len(x))]

    binary = recipe["task"] == "binary"
    shares = [sum(x) / len(p) for x in by_class(ballot([1 - x, x] if binary else x) for x in p)]
    return shares[1] if binary else shares


def logistic(recipe, w, p):
    z = list(recipe["intercepts"])
    if recipe["task"] != "multiclass":
        return z[0] + dot(w, p) if recipe["task"] == "regression" else sigmoid(z[0] + dot(w, p))
    for m, j, k in np.ndindex(len(p), len(z), len(z)):
        z[k] += p[m][j] * recipe["coefficients"][m][j][k]
    return softmax(z)


def model_tree(recipe, w, p):
    x = [value for member in p for value in member] if recipe["task"] == "multiclass" else p
    values = []
    for tree in recipe["trees"]:
        node = tree[0]
        while "cut" in node:
            node = tree[node["above"] if x[node["input"]] > node["cut"] else node["below"]]
        values.append(node["intercept"] + dot(node["slopes"], [x[i] for i in node["inputs"]]))
    if recipe["task"] == "multiclass":
        return [max(value, 0.001) for value in values]
    return values[0] if recipe["task"] == "regression" else min(max(values[0], 0.001), 0.999)


def cascade(recipe, w, p):
    by_model = dict(zip((member["model"] for member in recipe["members"]), p, strict=True))
    ran = set(recipe["stages"][0]["after"])
    while True:
        stage = next(stage for stage in recipe["stages"] if set(stage["after"]) == ran)
        answer = log_linear(recipe | stage, stage["weights"], [by_model[m] for m in stage["after"]])
        if recipe["task"] == "binary":
            t = recipe.get("doubt_peak", 0.5)
            q = answer * (1 - t) / (answer * (1 - t) + (1 - answer) * t)
            doubt = min(q, 1 - q)
        else:
            doubt = 1 - max(answer) / sum(answer)
        rule = next(rule for rule in stage["rules"] if doubt <= rule["doubt"] + 1e-12)
        if rule["run"] is None:
            return answer
        ran.add(rule["run"])


FORMULAS = {f.__name__: f for f in (log_linear, convex, mean, vote, logistic, model_tree, cascade)}
FORMULAS["weighted_mean"] = mean


def documented(recipe, row):
    """The numbers or the probabilities for one row, which maps models to their predictions."""
    w = [member["weight"] for member in recipe["members"]]
    p = [row[member["model"]] for member in recipe["members"]]
    if "trim" in recipe:
        p = list(by_class([trimmed(level, recipe["trim"]) for level in by_class(p)]))
    result = FORMULAS[recipe["combiner"]](recipe, w, p)
    if recipe["task"] == "quantile":
        return sorted(result)
    return [x / sum(result) for x in result] if recipe["task"] == "multiclass" else result


def documented_class(recipe, p):
    if recipe["task"] == "multiclass":
        return recipe["classes"][p.index(max(p))]
    threshold = recipe.get("threshold")
    return recipe["classes"][p > (0.5 if threshold is None else threshold)]


def new_rows(task, models, seed=0):
    """A fifth of the values are extreme: wild numbers, or probabilities at or near 0 and 1."""
    random, shape = np.random.default_rng(seed), (len(models), 100)
    extreme = random.random(shape) < 0.2
    if task == "regression":
        values = random.normal(size=shape) * np.where(extreme, 1e9, 1)
    else:
        values = random.dirichlet(np.ones(len(CLASSES[task])), shape)
        values[extreme] = values[extreme] ** 8 * (values[extreme] > 0.2)
        values /= values.sum(2, keepdims=True)
    return dict(zip(models, values[..., 1] if task == "binary" else values, strict=True))


def assert_follows_the_manual(fields, columns):
    rows = [{model: column[i].tolist() for model, column in columns.items()} for i in range(100)]
    expected = [documented(fields, row) for row in rows]
    recipe = qprune.Recipe.load(fields)
    if fields["task"] in ("regression", "quantile"):
        assert recipe.predict(columns) == pytest.approx(np.array(expected), rel=1e-9)
        return
    p = recipe.predict_proba(columns)
    p = p[:, 1] if fields["task"] == "binary" else p
    assert p == pytest.approx(np.array(expected), rel=1e-9, abs=1e-15)
    assert recipe.predict(columns).tolist() == [documented_class(fields, p) for p in expected]


def selected(library, folder, **spec):
    """The JSON that `select` saves."""
    models = dict(zip(library.models, library.predictions, strict=True))
    result = qprune.select(models, library.labels, task=library.task, estimate=False, **spec)
    result.save(folder / "recipe.json")
    return json.loads((folder / "recipe.json").read_text())


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("size", range(1, 11))
def test_a_generated_log_linear_recipe_follows_the_manual(task, size):
    random, models = np.random.default_rng(size), [f"m{m}" for m in range(size)]
    fields = {
        "task": task,
        "classes": CLASSES[task],
        "combiner": "log_linear",
        "members": [{"model": model, "weight": random.uniform(0.05, 1)} for model in models],
        "size": size,
        "cost": size,
        "intercepts": random.normal(size=3 if task == "multiclass" else 1).tolist(),
    }
    if task == "regression":
        fields |= {"centre": random.normal(), "reach": random.uniform(0.2, 2)}
    else:
        fields["clip"] = 10 ** random.uniform(-7, -1)
    if task == "binary" and size % 2:
        fields["threshold"] = random.uniform(0.2, 0.8)
    assert_follows_the_manual(fields, new_rows(task, models, size))


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("size", [1, 2, 3, 4])
def test_a_selected_log_linear_recipe_follows_the_manual(task, size, tmp_path):
    library = make_library(task, 10, 1000, decimals=9)
    fields = selected(library, tmp_path, max_members=size, params={"price": 1e-5})
    assert (fields["combiner"], len(fields["members"])) == ("log_linear", size)
    assert_follows_the_manual(fields, new_rows(task, library.models))


@pytest.mark.parametrize("size", [2, 3, 4])
def test_reach_is_twice_the_farthest_that_a_member_strayed(size, tmp_path):
    library = make_library("regression", 10, 1000)
    fields = selected(library, tmp_path, max_members=size)
    members = [library.models.index(member["model"]) for member in fields["members"]]
    assert len(members) == size
    farthest = max(
        abs(x - median(row if size % 2 else [*row, fields["centre"]]))
        for row in library.predictions[members].T.tolist()
        for x in row
    )
    assert fields["reach"] == pytest.approx(2 * farthest)


@pytest.mark.parametrize(
    ("task", "more"),
    [("binary", {}), ("binary", {"threshold": 0.2, "doubt_peak": 0.2}), ("multiclass", {})],
)
def test_a_cascade_follows_the_manual(task, more):
    assert_follows_the_manual(cascade_fields(task, **more), new_rows(task, MODELS))


SPECS = {
    "convex": {"params": {"combiner": "convex"}},
    "mean": {"method": "all_models", "params": {"combiner": "mean"}},
    "weighted_mean": {"method": "all_models", "params": {"combiner": "weighted_mean"}},
    "vote": {"method": "all_models", "params": {"combiner": "vote"}},
    "logistic": {"method": "stacking"},
    "model_tree": {"method": "model_tree_stacking"},
}


@pytest.mark.parametrize(
    ("combiner", "task"), [(c, t) for c in SPECS for t in TASKS if (c, t) != ("vote", "regression")]
)
def test_the_other_combiners_follow_the_manual(combiner, task, tmp_path):
    library = make_library(task, 4, 600, decimals=9)
    fields = selected(library, tmp_path, **SPECS[combiner])
    assert fields["combiner"] == combiner
    assert len(fields["members"]) > 1
    assert_follows_the_manual(fields, new_rows(task, library.models))


@pytest.mark.parametrize("combiner", ["convex", "mean", "weighted_mean"])
def test_a_quantile_recipe_follows_the_manual_where_its_members_cross(combiner, tmp_path):
    library = make_library("quantile", 4, 600, decimals=9)
    fields = selected(library, tmp_path, quantiles=library.quantiles, **SPECS[combiner])
    assert (fields["combiner"], fields["quantiles"]) == (combiner, list(library.quantiles))
    assert len(fields["members"]) > 1
    values = np.random.default_rng(0).normal(size=(4, 100, len(library.quantiles)))
    assert_follows_the_manual(fields, dict(zip(library.models, values, strict=True)))


@pytest.mark.parametrize("task", TASKS)
def test_a_tree_s_cuts_and_floor_follow_the_manual(task):
    columns = new_rows(task, ["a", "b"])
    on_the_cut = float(np.ravel(columns["a"][0])[0])
    trees = [
        [
            {"input": 0, "cut": on_the_cut, "below": 2, "above": 1},
            {"intercept": -0.5, "inputs": [1], "slopes": [2.0 + k]},
            {"intercept": 0.1 * k, "inputs": [1, 0], "slopes": [0.3, -0.2]},
        ]
        for k in range(3 if task == "multiclass" else 1)
    ]
    members = [{"model": model, "weight": 0.5} for model in columns]
    fields = {"task": task, "classes": CLASSES[task], "members": members, "size": 2, "cost": 2}
    assert_follows_the_manual(fields | {"combiner": "model_tree", "trees": trees}, columns)
