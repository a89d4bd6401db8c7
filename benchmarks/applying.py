"""Time each way of using an answer, beside its bare formula in numpy."""

import argparse
import io
import sqlite3
import subprocess
import time
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.timing import duration, heading, row, timed
from qprune.engine.recipe import Recipe
from qprune.engine.recipe.file import to_json
from qprune.errors import InputError
from qprune.export import to_source
from tests import deployments

WEIGHTS = {"a": 0.5, "b": 0.3, "c": 0.2}
CLIP, DOUBT = 1e-4, 0.7
CASES = {
    "2 classes": 2,
    "100 classes": 100,
    "1,000 classes": 1000,
    "9 quantiles": 9,
    "cascade": 10,
    "gaps": 10,
}
"""Each with its number of classes or levels."""
MOST_VALUES = 2_000_000
"""Of one member. Wide cases have fewer rows, so that a run takes under a minute."""
MOST_SLOW_VALUES = 100_000
"""The same for the ways that read files or tables."""


def make_recipe(case):
    width = CASES[case]
    members = [{"model": model, "weight": weight} for model, weight in WEIGHTS.items()]
    fields = {"members": members, "size": 3, "cost": 3}
    if case == "9 quantiles":
        fields |= {"task": "quantile", "quantiles": [i / 10 for i in range(1, 10)]}
        return Recipe.load(fields | {"format": 3, "classes": None, "combiner": "convex"})
    intercepts = [0.1] * (width if width > 2 else 1)
    fields |= {"task": "multiclass" if width > 2 else "binary", "clip": CLIP}
    fields["classes"] = [str(i) for i in range(width)]
    if case != "cascade":
        fields |= {"combiner": "log_linear", "intercepts": intercepts}
        return Recipe.load(fields | {"missing": "keep" if case == "gaps" else "refuse"})
    stages = [
        {
            "after": list(WEIGHTS)[:count],
            "weights": list(WEIGHTS.values())[:count],
            "intercepts": intercepts,
            "rules": [{"doubt": DOUBT, "run": None}, {"doubt": 1, "run": following}],
        }
        for count, following in enumerate(["b", "c", None], 1)
    ]
    return Recipe.load(fields | {"format": 4, "combiner": "cascade", "stages": stages})


def make_rows(case, count):
    """With gaps, one member lacks every tenth row, starting with the first."""
    values = np.random.default_rng(0).random((3, count, CASES[case])) ** 8
    values = np.sort(values) if case == "9 quantiles" else values / values.sum(2, keepdims=True)
    if case == "gaps":
        values[1, ::10] = np.nan
    return dict(zip(WEIGHTS, values[..., 1].copy() if CASES[case] == 2 else values, strict=True))


def softmax(logits):
    powers = np.exp(logits - logits.max(1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)


def formula(case, names, rows):
    """What `predict` gives, with nothing checked."""
    if case == "9 quantiles":
        return np.sort(sum(w * rows[m] for m, w in WEIGHTS.items()))
    if case == "2 classes":
        odds = {m: p.clip(CLIP) / (1 - p).clip(CLIP) for m, p in rows.items()}
        logits = sum(w * np.log(odds[m]) for m, w in WEIGHTS.items()) + 0.1
        return names[(1 / (1 + np.exp(-logits)) > 0.5).astype(int)]
    if case == "cascade":
        logits, p = np.full(rows["a"].shape, 0.1), np.empty(rows["a"].shape)
        going = np.arange(len(p))
        for model, weight in WEIGHTS.items():
            logits[going] += weight * np.log(rows[model][going].clip(CLIP))
            p[going] = answer = softmax(logits[going])
            going = going[1 - answer.max(1) > DOUBT]
        return names[p.argmax(1)]
    terms = (w * np.log(rows[m].clip(CLIP)) for m, w in WEIGHTS.items())
    if case == "gaps":
        present = sum(w * ~np.isnan(rows[m][:, :1]) for m, w in WEIGHTS.items())
        terms = [sum(np.where(np.isnan(term), 0, term) for term in terms) / present]
    return names[softmax(sum(terms) + 0.1).argmax(1)]


class Stored:
    """A model that does no work. `X` holds the positions of rows."""

    def __init__(self, values, classes):
        self.values = values if values.ndim == 2 else np.column_stack([1 - values, values])
        self.classes_ = np.array(classes)

    def predict_proba(self, X):
        return self.values if len(X) == len(self.values) else self.values[X]

    def predict(self, X):
        return self.classes_[self.predict_proba(X).argmax(1)]


def python_ways(case, recipe, count):
    """The formula's seconds, and each way's as a multiple. All must give the same answer."""
    rows, exported = make_rows(case, count), {}
    exec(to_source(recipe, "python"), exported)
    ways = [partial(formula, case, np.array(recipe.classes)), recipe.predict, exported["predict"]]
    ways = [partial(way, rows) for way in ways]
    if recipe.classes:
        predictor = recipe.to_sklearn({m: Stored(p, recipe.classes) for m, p in rows.items()})
        ways.append(partial(predictor.predict, np.arange(count)))
    expected, *answers = (way() for way in ways)
    agree = np.array_equal if recipe.classes else np.allclose
    assert all(agree(answer, expected) for answer in answers)
    turns = range(200 if count == 1 else 5)
    bare, *others = np.median([[timed(w, 1, time.thread_time)[0] for w in ways] for _ in turns], 0)
    return [duration(bare), *(f"{own / bare:.1f}×" for own in others), "–"][:4]


def in_sqlite(recipe, rows):
    try:
        query = to_source(recipe, "sql")
    except InputError:
        return "–"
    suffixes = [f"_{name}" for name in recipe.quantiles or recipe.classes]
    names = [f'"{m}{suffix}"' for m in rows for suffix in (suffixes if rows[m].ndim > 1 else [""])]
    with closing(sqlite3.connect(":memory:")) as db:
        if len(names) > db.getlimit(sqlite3.SQLITE_LIMIT_COLUMN):
            return "–"
        db.execute(f"CREATE TABLE predictions ({', '.join(names)})")
        insert = f"INSERT INTO predictions VALUES ({', '.join('?' * len(names))})"
        db.executemany(insert, np.column_stack(list(rows.values())).tolist())
        return duration(timed(lambda: db.execute(query).fetchall())[0])


def as_npz(arrays):
    np.savez(file := io.BytesIO(), **arrays)
    return {"predictions": ("rows.npz", file.getvalue())}


def job_with(api, folder, case, recipe):
    """The address of a job of this kind, whose answer is replaced by the recipe."""
    count = max(40, CASES[case])
    rows = {"a": make_rows(case, count)["a"], "labels": np.arange(count) % CASES[case]}
    data = {"job": '{"estimate": false}'}
    if recipe.quantiles:
        data["options"] = f'{{"quantiles": {list(recipe.quantiles)}}}'
    job = api.post("/v1/jobs?wait=60", files=as_npz(rows), data=data).json()
    assert job.get("status") == "succeeded", job
    with closing(sqlite3.connect(next(folder.rglob("*.db")))) as db, db:
        db.execute(
            "UPDATE snapshots SET ensemble = ? WHERE job_id = ?", (to_json(recipe), job["id"])
        )
    return f"/v1/jobs/{job['id']}"


def file_ways(api, job, folder, recipe, rows):
    files = as_npz(rows)
    recipe.save(folder / "recipe.json")
    (folder / "rows.npz").write_bytes(files["predictions"][1])
    request, _ = timed(lambda: api.post(f"{job}/predict", files=files).raise_for_status(), 3)
    command = [*deployments.QPRUNE, "predict", folder / "recipe.json", folder / "rows.npz"]
    run, _ = timed(partial(subprocess.run, command, capture_output=True, check=True))
    return in_sqlite(recipe, rows), duration(request), duration(run)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["python", "files"])
    only = parser.parse_args().only
    if only != "files":
        heading("case", "rows", "formula", "`Recipe`", "Python export", "`to_sklearn`")
        for case, width in CASES.items():
            for count in (1, min(100_000, MOST_VALUES // width)):
                with threadpool_limits(1):
                    row(case, f"{count:,}", *python_ways(case, make_recipe(case), count))
    if only != "python":
        with ExitStack() as stack:
            folder = Path(stack.enter_context(TemporaryDirectory()))
            api = stack.enter_context(deployments.embedded(folder, max_upload_bytes=2**28))
            heading("case", "rows", "SQL export", "`/predict`", "`qprune predict`")
            for case, width in CASES.items():
                recipe = make_recipe(case)
                job = job_with(api, folder, case, recipe)
                for count in (1, MOST_SLOW_VALUES // (width if width > 2 else 1)):
                    times = file_ways(api, job, folder, recipe, make_rows(case, count))
                    row(case, f"{count:,}", *times)


if __name__ == "__main__":
    main()
