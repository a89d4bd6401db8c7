"""Train AutoGluon, let qprune choose its ensemble, and save a predictor that runs only that.

It needs `pip install "autogluon.tabular[lightgbm]"` and a running server, but not qprune itself.
The data is Optical Recognition of Handwritten Digits by Alpaydin and Kaynak (UCI Machine Learning
Repository, CC BY 4.0), as it ships with scikit-learn.
"""

import argparse
import json
import sys
import tempfile
import time
import timeit
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import requests
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

LABEL = "target"
MODELS = {
    "GBM": [{"num_boost_round": 100}, {"num_boost_round": 100, "extra_trees": True}],
    "RF": {},
    "XT": {},
    "KNN": [{"weights": "uniform"}, {"weights": "distance"}],
    "LR": {},
}


def fit(train, path, bagged):
    """Trained once, so that a second run with other limits is quick."""
    from autogluon.tabular import TabularPredictor

    if path.exists():
        return TabularPredictor.load(str(path))
    predictor = TabularPredictor(LABEL, eval_metric="log_loss", path=str(path), verbosity=1)
    bagging = {"num_bag_folds": 3, "num_stack_levels": 1} if bagged else {}
    return predictor.fit(train, hyperparameters=MODELS, calibrate=False, num_cpus=1, **bagging)


def call(method, url, **arguments):
    response = requests.request(method, url, timeout=90, **arguments)
    if not response.ok:
        sys.exit(response.json()["detail"])
    return response.json()


def job_spec(given, models):
    """The given spec, merged with what AutoGluon needs."""
    params = given.get("params", {})
    if given.get("method", "auto") == "auto":  # Its default combiner is no weighted average.
        params = {"combiner": "convex", **params}
    ensembles = [name for name in models if name.startswith("WeightedEnsemble")]
    return {**given, "params": params, "exclude": [*ensembles, *given.get("exclude", [])]}


def select(url, predictor, labels, spec):
    """The address of an ended job that chose among the predictor's models."""
    oof = pd.concat(predictor.predict_proba_multi(), names=["model", "id"])
    labels = labels.loc[oof.index.unique("id")]  # Without bagging, only the held-out rows.
    board = predictor.leaderboard(extra_info=True).set_index("model")
    options = {
        "costs": board["pred_time_val_marginal"].to_dict(),
        "requires": {name: inputs for name, inputs in board["ancestors"].items() if inputs},
    }
    files = {
        "predictions": ("oof.csv", oof.to_csv()),
        "labels": ("labels.csv", labels.rename("label").to_csv(index_label="id")),
    }
    form = {"options": json.dumps(options), "job": json.dumps(job_spec(spec, board.index))}
    job = call("POST", f"{url}/v1/jobs", files=files, data=form)
    address = f"{url}/v1/jobs/{job['id']}"
    while job["status"] in ("queued", "running"):
        job = call("GET", address, params={"wait": 60})
    return address


def average_weights(recipe):
    """Each member's share. Exits unless the recipe is a weighted average and nothing more."""
    if recipe["combiner"] not in ("convex", "mean", "weighted_mean"):
        sys.exit(
            f"Nothing was saved: AutoGluon can apply only a weighted average, and the recipe is "
            f"{recipe['combiner']!r}. Leave `method` and `combiner` out of --spec."
        )
    if recipe.get("error_costs") or recipe.get("threshold") not in (None, 0.5):
        sys.exit(
            "Nothing was saved: the predictor would lose the recipe's threshold or error costs. "
            "Leave `operating_point`, and any `metric` that tunes a threshold, out of --spec."
        )
    total = sum(member["weight"] for member in recipe["members"])
    return {member["model"]: member["weight"] / total for member in recipe["members"]}


@contextmanager
def draft_of(folder):
    """A path that becomes `folder` if the block succeeds, and is deleted if it fails."""
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        draft = Path(scratch) / folder.name
        yield draft
        draft.rename(folder)


def prune(predictor, weights, path):
    """A copy of the predictor that holds only this weighted average and the models that it runs."""
    pruned = predictor.clone(str(path), return_clone=True)
    # No public method takes given weights: `fit_weighted_ensemble` would fit its own.
    trainer = pruned._trainer
    held_out = trainer.has_val  # Otherwise its predictions are out of fold, on the training rows.
    (name,) = trainer.stack_new_level_aux(
        trainer.load_X_val() if held_out else trainer.load_X(),
        trainer.load_y_val() if held_out else trainer.load_y(),
        fit=not held_out,
        base_model_names=list(weights),
        child_cls="SIMPLE_ENS_WEIGHTED",
        child_hyperparameters={"weights": list(weights.values())},
        ag_args_ensemble={"max_base_models_per_type": 0},  # Keeps every member.
        name_suffix="_qprune",
    )
    pruned.set_model_best(name, save_trainer=True)
    pruned.delete_models(models_to_keep=name, dry_run=False)
    pruned.save_space()
    return predictor.load(str(path))


def check(address, predictor, pruned, rows):
    """Raise unless the pruned predictor gives the probabilities that the service does."""
    each = predictor.predict_proba_multi(rows)
    body = {"predictions": {name: frame.to_numpy().tolist() for name, frame in each.items()}}
    expected = call("POST", f"{address}/predict", json=body)["probabilities"]
    np.testing.assert_allclose(pruned.predict_proba(rows), expected, atol=1e-5)


def measure(predictor, test):
    loaded = predictor.persist()  # Keeps reading from the disk out of the time.
    timer = timeit.Timer(lambda: predictor.predict_proba(test), timer=time.process_time)
    seconds = min(timer.repeat(repeat=5, number=1))
    probabilities = predictor.predict_proba(test)
    return {
        "models": sum(not name.startswith("WeightedEnsemble") for name in loaded),
        "CPU ms": round(1000 * seconds),
        "test log loss": round(log_loss(test[LABEL], probabilities), 4),
        "test errors": int((probabilities.idxmax(axis=1) != test[LABEL]).sum()),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--url", default="http://localhost:8000")
    parser.add_argument("--spec", type=json.loads, default={}, help="the job's spec, as JSON")
    parser.add_argument("--bagged", action="store_true", help="bag and stack the models")
    parser.add_argument("--out", type=Path, default=Path("autogluon-run"))
    args = parser.parse_args()
    call("GET", f"{args.url}/v1/methods")  # Fails before the training if there is no server.

    data = load_digits(as_frame=True).frame
    train, test = train_test_split(data, test_size=0.4, stratify=data[LABEL], random_state=0)
    predictor = fit(train, args.out / ("bagged" if args.bagged else "default"), args.bagged)

    address = select(args.url, predictor, train[LABEL], args.spec)
    result = call("GET", f"{address}/result")
    print(result["conclusion"])
    for finding in result["findings"]:
        print(f"Warning: {finding['message']}")
    if any(finding["blocking"] for finding in result["findings"]):
        sys.exit("A finding blocks this answer, so nothing was pruned.")
    weights = average_weights(result["best"]["ensemble"])
    folder = args.out / address.rpartition("/")[2]
    with draft_of(folder) as draft:
        check(address, predictor, prune(predictor, weights, draft), test)
    pruned = predictor.load(str(folder))

    figures = {"AutoGluon": measure(predictor, test), "pruned": measure(pruned, test)}
    print(pd.DataFrame.from_dict(figures, orient="index").to_string())
    print(f"{folder} holds {', '.join(pruned.model_names())}.")


if __name__ == "__main__":
    main()
