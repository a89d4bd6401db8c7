"""Write a release's fixtures: `python -m tests.releases.make_fixtures`, on the released commit.

They go to tests/releases/<commit>/, and never change afterwards.
"""

import json
import lzma
import pickle
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB

import qprune
from qprune.engine.checkpoint import unpack
from qprune.engine.run import Run
from qprune.engine.spec import Spec
from qprune.formats.options import Options
from qprune.settings import Settings
from qprune.store import jobs, leases
from qprune.store.db.database import Database
from qprune.store.recovery import reconcile
from tests.deployments import embedded
from tests.libraries import make_library
from tests.receivers import CALLBACKS_ON, Receiver
from tests.releases.fixtures import FOLDER, job_answers
from tests.releases.interface import command_flags, python_names
from tests.servers import wait_until
from tests.store.samples import load

TASKS = ("binary", "multiclass", "regression")
ROWS = 120
LEVELS = list(make_library("quantile").quantiles)

# Where to interrupt a job: each is a condition on its checkpoint.


def in_reference(state):
    return "table" not in state["search"] and len(state["search"]["journal"]["covered"]) >= 2


def late_in_reference(state):
    return "table" not in state["search"] and len(state["search"]["journal"]["covered"]) >= 4


def inside_a_pass(state):
    covered = state["search"]["journal"]["covered"]
    return len(covered) >= 2 and covered[-1] < covered[0]


def in_learning(state):
    return state["search"].get("episodes", 0) >= 10


def in_single_scores(state):
    return 0 < np.isnan(state["scores"]).sum() < len(state["scores"]) - 1


def in_fold(condition):
    def is_there(state):
        estimate = state.get("estimate", {})
        return estimate.get("fold") == 2 and "search" in estimate and condition(estimate)

    return is_there


def in_bootstrap(state):
    return len(state.get("estimate", {}).get("resampled", ())) >= 50


def in_q_table(state):
    return len(state["search"]["q"]["values"]) >= 20


def after_steps(steps):
    return lambda state: state["search"]["steps"] >= steps


CONVEX = {"params": {"combiner": "convex"}}
ERROR_COSTS = {"operating_point": {"error_costs": {"c0": {"c1": 5}}}}
EPRL = {"method": "eprl", "params": {"episodes": 150, "cooling": 0.05}}
LATTICE = {"method": "lattice", "params": {"epsilon": 0.3, "steps": 600, "patience": None}}

# For each job: its dataset, its spec, and where to interrupt a second job like it.
JOBS = {
    "auto": (
        "binary",
        {"metric": "roc_auc"},
        {
            "reference": in_reference,
            "late-reference": late_in_reference,
            "learning": in_learning,
            "single-scores": in_single_scores,
            "fold-reference": in_fold(in_reference),
            "fold-learning": in_fold(in_learning),
            "bootstrap": in_bootstrap,
        },
    ),
    "auto-multiclass": (
        "multiclass",
        {"max_cost": 12, "seed": 7, "name": "nightly"},
        {"reference": late_in_reference, "learning": in_learning, "fold": in_fold(in_reference)},
    ),
    "auto-regression": (
        "regression",
        {"baseline": "m1"},
        {"reference": in_reference, "learning": in_learning, "fold": in_fold(in_learning)},
    ),
    "auto-mae": ("regression", {"metric": "mae", "include": ["m2"]}, {"reference": in_reference}),
    "auto-convex": (
        "binary",
        {**CONVEX, "exclude": ["m0"]},
        {"reference": late_in_reference, "learning": in_learning, "fold": in_fold(in_learning)},
    ),
    "auto-convex-regression": ("regression", CONVEX, {"reference": in_reference}),
    "auto-labels": ("labels", {"max_members": 3}, {"reference": in_reference}),
    "auto-large": ("large", {"estimate": False}, {"inside-a-pass": inside_a_pass}),
    "auto-quantile": (
        "quantile",
        {},
        {"reference": in_reference, "learning": in_learning, "fold": in_fold(in_learning)},
    ),
    "eprl": (
        "multiclass",
        {**EPRL, "estimate": True},
        {"learning": in_q_table, "fold": in_fold(in_q_table)},
    ),
    "eprl-labels": ("labels", EPRL, {"learning": in_q_table}),
    "lattice": ("binary", LATTICE, {"learning": in_q_table}),
    "lattice-diversity": (
        "regression",
        {
            "method": "lattice",
            "params": {**LATTICE["params"], "strategy": "backtrack", "exploration": "cosine"},
        },
        {"learning": in_q_table},
    ),
    "cascade": (
        "binary",
        {"method": "cascade", "max_cost": 2},
        {"learning": lambda state: "q" in state["search"]},
    ),
    "best_single": ("binary", {"method": "best_single", "metric": "f1"}, {"step": after_steps(1)}),
    "all_models": (
        "binary",
        {"method": "all_models", "metric": "brier", "params": {"combiner": "weighted_mean"}},
        {"single-scores": in_single_scores},
    ),
    "stacking": ("multiclass", {"method": "stacking"}, {"step": after_steps(1)}),
    "lasso": (
        "binary",
        {"method": "stacking", "params": {"penalty": "l1"}},
        {"step": after_steps(2)},
    ),
    "effective_voting": ("multiclass", {"method": "effective_voting"}, {"step": after_steps(2)}),
    "model_tree": ("multiclass", {"method": "model_tree_stacking"}, {"step": after_steps(2)}),
    "forward_selection": ("regression", {"method": "forward_selection"}, {"step": after_steps(9)}),
}
QUEUED = ("auto-multiclass", "lattice")
CONTINUED = {"auto": {"episodes": 600}, "eprl": {"episodes": 250}, "lattice": {"steps": 900}}


def values(task, models=8, rows=ROWS, seed=0):
    """Predictions by model, and labels."""
    library = make_library(task, models, rows, seed)
    labels = np.array(library.classes)[library.labels] if library.classes else library.labels
    predictions = library.predictions.astype(np.float64).round(3)
    return dict(zip(library.models, predictions, strict=True)), labels


def lists(columns, rows=slice(None)):
    return {name: column[rows].tolist() for name, column in columns.items()}


def uploads():
    """For each dataset: the models' predictions, other columns, the labels and the options."""
    random = np.random.default_rng(0)
    weights = random.integers(0, 4, ROWS) / 2
    binary, multiclass, regression = (values(task) for task in TASKS)
    hard = {name: np.array(["c0", "c1", "c2"])[p.argmax(1)] for name, p in multiclass[0].items()}
    # `auto` passes over this one in two blocks of rows. It repeats itself, and so compresses well.
    repeated, repeated_labels = values("binary", models=24, rows=64)
    large = {name: np.tile(p.astype(np.float32), 2800) for name, p in repeated.items()}
    said = {f"{name}_label": np.where(p > 0.5, "yes", "no") for name, p in binary[0].items()}
    sure = {f"{name}_score": np.maximum(p, 1 - p) for name, p in binary[0].items()}
    leak = {"leak": np.where(binary[1] == "yes", 0.999, 0.001)}
    return {
        "binary": (
            *binary,
            {"w": weights, "shop": np.arange(ROWS) // 4},
            {
                "name": "churn",
                "positive_class": "yes",
                "weight_column": "w",
                "group_column": "shop",
            },
        ),
        "multiclass": (
            *multiclass,
            {},
            {"costs": {f"m{m}": 1 + m / 2 for m in range(8)}, "requires": {"m7": ["m0", "m1"]}},
        ),
        "regression": (*regression, {"day": np.arange(ROWS) // 2}, {"time_column": "day"}),
        "labels": (hard, multiclass[1], {}, {}),
        "quantile": (*values("quantile"), {}, {"quantiles": LEVELS}),
        "confidences": (said | sure, binary[1], {}, {}),
        "leaking": (binary[0] | leak, binary[1], {}, {"positive_class": "yes"}),
        "series": (*regression, {"shop": np.arange(ROWS) % 4}, {"group_column": "shop"}),
        "large": (large, np.tile(repeated_labels, 2800), {}, {"positive_class": "yes"}),
    }


def grow(client):
    """A dataset with ids, then with more rows, then with one model replaced by another."""
    predictions, labels = values("binary", models=9, rows=3 * ROWS)
    columns = {"id": np.array([f"row-{row}" for row in range(len(labels))]), **predictions}
    late = {"id": columns["id"], "m8": columns.pop("m8")}
    old, new = slice(2 * ROWS), slice(2 * ROWS, None)
    first = client.upload(lists(columns, old), labels[old], positive_class="yes")
    longer = client.add_rows(first.id, lists(columns, new), labels[new])
    wider = client.add_models(longer.id, late, retire_models=["m0"])
    return predictions, {"week-1": first, "more-rows": longer, "more-models": wider}


def make_database(folder):
    """Fill the SQLite file in `folder`. Returns what it holds, and what the API said of it."""
    sections = ("datasets", "ended", "unfinished", "continued", "repeated", "projects", "callbacks")
    made = {section: {} for section in sections}
    with (
        embedded(folder, max_upload_bytes=10**9, **CALLBACKS_ON) as api,
        qprune.Client(str(api.base_url)) as client,
    ):

        def keep(name, dataset, predictions):
            made["datasets"][name] = {
                "id": dataset.id,
                "rows": lists(predictions, slice(4)),
                "answer": api.get(f"/v1/datasets/{dataset.id}").json(),
            }

        for name, (predictions, labels, columns, options) in uploads().items():
            keep(name, client.upload(predictions | columns, labels, **options), predictions)
        predictions, grown = grow(client)
        for name, dataset in grown.items():
            keep(name, dataset, predictions)

        def answers(job_id, dataset):
            rows = made["datasets"][dataset]["rows"]
            return {"id": job_id, "rows": rows, "answers": job_answers(api, job_id, rows)}

        def submit(dataset, spec):
            return client.submit(made["datasets"][dataset]["id"], **spec).id

        for name, (dataset, spec, _) in JOBS.items():
            made["ended"][name] = answers(submit(dataset, spec), dataset)
        recipe = client.best(made["ended"]["lattice"]["id"]).ensemble
        made["ended"]["against-a-recipe"] = answers(
            submit("binary", {"baseline": recipe}), "binary"
        )
        for week in ("first-week", "second-week"):
            made["ended"][week] = answers(submit("binary", {"project": "churn"}), "binary")
        weekly = {"project": "weekly", "operating_point": {"min_recall": 0.8}, "max_members": 3}
        for name in grown:
            made["ended"][name] = answers(submit(name, weekly), name)
        made["ended"]["warned"] = answers(submit("leaking", {"project": "warned"}), "leaking")
        made["ended"]["confidences"] = answers(submit("confidences", {}), "confidences")
        made["ended"]["scaled"] = answers(submit("series", {"scale_series": True}), "series")
        made["ended"]["error-costs"] = answers(submit("multiclass", ERROR_COSTS), "multiclass")
        made["projects"] = {p["name"]: p for p in api.get("/v1/projects").json()["items"]}
        endless = {"method": "eprl", "params": {"episodes": 10**9}}
        timed = submit("binary", {**endless, "time_limit": 0.2})
        made["ended"]["out-of-time"] = answers(timed, "binary")
        cancelled = submit("binary", endless)
        wait_until(lambda: client.job(cancelled).best)
        made["ended"]["cancelled"] = answers(client.cancel(cancelled).id, "binary")

        for name, params in CONTINUED.items():
            dataset = JOBS[name][0]
            spec = {"continue_from": made["ended"][name]["id"], "params": params}
            request = {"dataset_id": made["datasets"][dataset]["id"], **spec}
            made["continued"][name] = {
                "request": request,
                **answers(submit(dataset, spec), dataset),
            }

        body = {"dataset_id": made["datasets"]["binary"]["id"], "method": "best_single"}
        request = {"json": body, "headers": {"Idempotency-Key": "once"}, "params": {"wait": 60}}
        job_id = api.post("/v1/jobs", **request).json()["id"]
        made["repeated"]["job"] = {"request": request, "id": job_id}
        openapi = api.get("/openapi.json").json()

    db = Database(Settings(data_dir=folder / "qprune-data"))
    with db.read() as connection:
        tenant = connection.exec_driver_sql("SELECT tenant FROM jobs").scalar()

    def twin(name):
        job = jobs.get_job(db, tenant, made["ended"][name]["id"])
        return jobs.create_job(db, tenant, job.dataset_id, job.spec).id

    # Only a worker ends a job well, so these come about with none running.
    ended = {"cancelled-in-the-queue": jobs.cancel_job(db, tenant, twin("auto")).id}
    ended["failed"] = twin("auto")
    run_until(db, in_learning).fail("The worker ran out of memory.")
    ended["cancelled-without-a-worker"] = twin("auto")
    run_until(db, in_learning).give_back()
    jobs.cancel_job(db, tenant, ended["cancelled-without-a-worker"])
    wait_until(lambda: reconcile(db, max_crashes=3) == 0)
    with embedded(folder) as api:
        made["ended"] |= {name: answers(job_id, "binary") for name, job_id in ended.items()}

    # Last of all that needs a server, because one without callbacks would give this one up.
    with Receiver(503) as receiver, embedded(folder, **CALLBACKS_ON) as api:
        body = {"dataset_id": made["datasets"]["binary"]["id"], "callback_url": receiver.url}
        job_id = api.post("/v1/jobs", json=body).json()["id"]
        receiver.received()
        made["callbacks"]["pending"] = {"id": job_id}

    held = []
    for name, (_, _, stops) in JOBS.items():
        for stop, condition in stops.items():
            made["unfinished"][f"{name}-{stop}"] = {"id": twin(name), "undisturbed": name}
            print(name, stop)
            held.append(run_until(db, condition))
    # Half of the workers stop in good order. The others die, and their leases expire.
    for lease in held[::2]:
        lease.give_back()
    for name in QUEUED:
        made["unfinished"][f"{name}-queued"] = {"id": twin(name), "undisturbed": name}
    db.close()
    return made, openapi


def run_until(db, condition):
    """Do as a worker does with the next job, in the smallest steps, and save it at `condition`."""
    lease = leases.claim(db, "worker", seconds=0)
    run = Run(load(db, lease.job.dataset_id, lease.tenant), lease.job.spec)
    began = time.monotonic()
    while True:
        snapshot, checkpoint = run.snapshot(), run.checkpoint()
        assert not run.done, "The job ended before it came to the place of its interruption."
        update = run.progress, run.search_seconds, time.monotonic() - began, snapshot
        if condition(unpack(checkpoint)):
            lease.save(leases.Update(*update, checkpoint, run.baselines()))
            return lease
        if snapshot:
            lease.save(leases.Update(*update))
        run.advance(0)


def answers_of(model, inputs):
    answers = {"predict": model.predict(inputs).tolist()}
    if not isinstance(answers["predict"][0], float | list):
        answers["predict_proba"] = model.predict_proba(inputs).tolist()
    return answers


def make_recipes(folder):
    """A saved recipe for each combiner and task, with inputs and its predictions."""
    specs = {
        "log_linear": {"estimate": False},
        "convex": {**CONVEX, "estimate": False},
        "model_tree": {"method": "model_tree_stacking"},
        **{
            combiner: {"method": "all_models", "params": {"combiner": combiner}}
            for combiner in ("mean", "weighted_mean", "vote", "logistic")
        },
    }
    recipes = {}

    def keep(selection, inputs, suffix=""):
        selection.save(folder / "recipe.json")
        recipe = qprune.Recipe.load(folder / "recipe.json")
        recipes[f"{recipe.combiner}-{recipe.task}{suffix}"] = {
            "recipe": json.loads((folder / "recipe.json").read_text()),
            "inputs": lists(inputs),
            "answers": answers_of(recipe, inputs),
        }
        return recipe.combiner, recipe.task

    for task in TASKS:
        inputs = values(task, models=4, rows=8, seed=1)[0]
        # Extremes, which meet a recipe's `clip` and `reach`.
        for model, column in enumerate(inputs.values()):
            column[model] = {"binary": model % 2, "multiclass": [1, 0, 0], "regression": 90}[task]
        for combiner, spec in specs.items():
            if (combiner, task) == ("vote", "regression"):
                continue
            # `f1` gives a recipe a threshold.
            metric = {"metric": "f1"} if task == "binary" and combiner == "logistic" else {}
            selection = qprune.select(*values(task, models=4, rows=600), **spec, **metric)
            assert keep(selection, inputs) == (combiner, task)
        if task != "regression":
            spec = {"method": "cascade", "metric": "accuracy", "max_cost": 2, "estimate": False}
            selection = qprune.select(*values(task, models=4, rows=600), **spec)
            assert keep(selection, inputs) == ("cascade", task)
    selection = qprune.select(*values("multiclass", models=4, rows=600), **ERROR_COSTS)
    keep(selection, values("multiclass", models=4, rows=8, seed=1)[0], "-error-costs")
    selection = qprune.select(*values("quantile", models=4, rows=600), quantiles=LEVELS)
    keep(selection, values("quantile", models=4, rows=8, seed=1)[0])
    return recipes


def make_pickles(target):
    """Pickle a classifier, a regressor and a selection. Returns inputs and their predictions."""
    random = np.random.default_rng(0)
    x = random.normal(size=(400, 3)).round(3)
    # The bend makes the regressor's model tree split.
    y = 3 * x[:, 0].clip(0) + 0.1 * random.normal(size=len(x))
    classifiers = [("logistic", LogisticRegression()), ("bayes", GaussianNB())]
    regressors = [("linear", LinearRegression()), ("ridge", Ridge(300))]
    classifier = qprune.EnsembleSelectionClassifier(classifiers)
    regressor = qprune.EnsembleSelectionRegressor(regressors, method="model_tree_stacking")
    predictions, labels = values("multiclass")
    pickled = {
        "classifier": (classifier.fit(x, np.where(y + x[:, 1] > 1, "yes", "no")), x[:8].tolist()),
        "regressor": (regressor.fit(x, y), x[:8].tolist()),
        "selection": (qprune.select(predictions, labels), lists(predictions, slice(8))),
    }
    assert len(regressor.recipe_.trees[0]) > 1
    described = {}
    for name, (model, inputs) in pickled.items():
        (target / f"{name}.pickle").write_bytes(pickle.dumps(model))
        described[name] = {
            "file": f"{name}.pickle",
            "inputs": inputs,
            "answers": answers_of(model, inputs),
            "selection": getattr(model, "selection_", model).model_dump(mode="json"),
        }
    return described


def client_schemas():
    """The keywords that calls take as a spec and as options."""
    return {"spec": Spec.model_json_schema(), "options": Options.model_json_schema()}


def write(path, value):
    """As JSON, with a line for each entry at the top."""
    lines = [f"{json.dumps(key)}: {json.dumps(entry)}" for key, entry in value.items()]
    data = ("{\n" + ",\n".join(lines) + "\n}\n").encode()
    path.write_bytes(lzma.compress(data) if path.suffix == ".xz" else data)


def main():
    commit = subprocess.check_output(["git", "rev-parse", "--short=7", "HEAD"], text=True).strip()
    target = FOLDER / commit
    target.mkdir()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        made, openapi = make_database(folder)
        with closing(sqlite3.connect(folder / "qprune-data" / "qprune.db")) as connection:
            connection.execute("VACUUM INTO ?", [str(folder / "copy.db")])
        (target / "qprune.db.xz").write_bytes(lzma.compress((folder / "copy.db").read_bytes()))
        write(target / "database.json.xz", made)
        write(target / "recipes.json", make_recipes(folder))
    write(target / "pickles.json", make_pickles(target))
    write(target / "openapi.json", openapi)
    write(target / "client_schemas.json", client_schemas())
    write(target / "python_names.json", python_names())
    write(target / "command_flags.json", command_flags())


if __name__ == "__main__":
    main()
