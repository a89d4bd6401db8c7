"""A cascade whose rows take every way through its table, and rows for it."""

import numpy as np

from qprune.engine.recipe import Recipe

CLASSES = {"binary": ["no", "yes"], "multiclass": ["x", "y", "z"]}
MODELS = ["tree", "linear", "forest"]


def cascade_fields(task, models=MODELS, **more):
    a, b, c = models
    random = np.random.default_rng(0)
    table = {
        (a,): [(0.15, None), (0.35, b), (1, c)],
        (a, b): [(0.3, None), (1, c)],
        (c, a): [(0.25, None), (1, b)],
        (a, b, c): [(1, None)],
    }
    stages = [
        {
            "after": list(after),
            "weights": random.uniform(0.5, 1, len(after)).tolist(),
            "intercepts": random.normal(0, 0.2, 1 if task == "binary" else 3).tolist(),
            "rules": [{"doubt": doubt, "run": run} for doubt, run in rules],
        }
        for after, rules in table.items()
    ]
    shares = zip(models, (1, 0.5, 0.25), strict=True)
    return {
        "format": 4,
        "task": task,
        "classes": CLASSES[task],
        "combiner": "cascade",
        "members": [{"model": model, "weight": share, "share": share} for model, share in shares],
        "size": 3,
        "cost": 1.75,
        "worst_cost": 3,
        "clip": 1e-4,
        "stages": stages,
    } | more


def make_cascade(task, models=MODELS, **more):
    return Recipe.load(cascade_fields(task, models, **more))


def cascade_rows(task, models=MODELS, rows=100):
    p = np.random.default_rng(1).dirichlet([0.6] * len(CLASSES[task]), (len(models), rows))
    return dict(zip(models, p[..., 1] if task == "binary" else p, strict=True))


def spoiled(columns, ran, junk):
    """Lists in which every value that its row does not need is one of `junk`."""
    return {
        model: [
            value if model in ran[row] else junk[row % len(junk)]
            for row, value in enumerate(values.tolist())
        ]
        for model, values in columns.items()
    }
