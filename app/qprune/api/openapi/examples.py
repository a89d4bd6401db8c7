"""An example of each body, by the name of its schema. The requests work as they stand."""

from typing import Any

_DATASET_ID, _JOB_ID = "ds_0663b2f0a1c4d29e41b7a03c55d8", "job_0663b2f0a2d7e0c18f5a9b3e7741"
_TIME = "2026-03-02T10:15:00Z"
_SPEC = {"method": "auto", "params": {"combiner": "convex"}, "max_members": 3}
_DATA = {
    "predictions": {
        "forest": [0.9, 0.2, 0.4, 0.1, 0.8, 0.3],
        "boosting": [0.8, 0.6, 0.9, 0.3, 0.7, 0.2],
        "linear": [0.7, 0.1, 0.8, 0.4, 0.4, 0.3],
    },
    "labels": ["yes", "no", "yes", "no", "yes", "no"],
}
_NEW_ROWS = {"forest": [0.7, 0.1], "boosting": [0.9, 0.4], "linear": [0.6, 0.2]}
_TASK = {"task": "binary", "classes": ["no", "yes"]}
_NO_FINDINGS: dict[str, Any] = {"findings": [], "warnings": []}
_REPORT = {"layout": "wide", "notes": [], **_NO_FINDINGS}

_FOREST = {"name": "forest", "cost": 1.0, "candidate": True, "requires": []}
_READING = {
    **_TASK,
    "rows": 6,
    "positive_class": "yes",
    "values": "probabilities",
    "has_groups": False,
    "models": [{**_FOREST, "scores": {"log_loss": 0.32, "accuracy": 0.83}}],
    "report": _REPORT,
}
_DATASET = {
    "id": _DATASET_ID,
    "name": "churn",
    **_READING,
    "options": {"name": "churn", "task": "binary", "positive_class": "yes"},
    "batches": [{"id": _DATASET_ID, "rows": 6, "added": False, "created_at": _TIME}],
    "findings": [],
    "created_at": _TIME,
}
_COLUMNS = [
    {"name": "label", "role": "label", "first_values": ["yes", "no", "yes"]},
    {"name": "forest", "role": "model", "first_values": ["0.9", "0.2", "0.4"]},
]


def _scored(score: float, combiner: str, *models: str) -> dict[str, Any]:
    """An ensemble of equal weights, with its score, size and cost."""
    members = [{"model": model, "weight": 1 / len(models)} for model in models]
    size = {"size": len(models), "cost": float(len(models))}
    recipe = {"format": 1, **_TASK, "combiner": combiner, "members": members, **size}
    return {"score": score, **size, "ensemble": recipe}


_PAIR = _scored(0.29, "convex", "forest", "linear")
_SNAPSHOT = {
    "seq": 2,
    "episode": 40,
    "elapsed": 0.01,
    "objective": 0.2,
    "score": _PAIR["score"],
    "ensemble": _PAIR["ensemble"],
}
_JOB = {
    "id": _JOB_ID,
    "dataset_id": _DATASET_ID,
    "status": "succeeded",
    "spec": {**_SPEC, "metric": "log_loss", "seed": 0, "estimate": True},
    "progress": {"episodes": 500, "steps": 1500, "states": 7, "fraction": 1.0},
    "best": _SNAPSHOT,
    "search_seconds": 0.01,
    "stop_reason": "converged",
    "error": None,
    **_NO_FINDINGS,
    **dict.fromkeys(("created_at", "started_at", "finished_at"), _TIME),
}
_NEAR_COPY = "A near-copy of 'forest'."
_RESULT = {
    "best": _SNAPSHOT,
    "policy": _SNAPSHOT,
    "baselines": {
        "best_single": {"model": "forest", **_scored(0.32, "mean", "forest")},
        "all_models": {"score": 0.31, "size": 3, "cost": 3.0},
    },
    "front": [{"id": "size-2", **_PAIR}],
    "estimate": {
        "score": 0.3,
        "baseline": "best_single",
        "baseline_score": 0.33,
        "interval": [0.01, 0.05],
        "verdict": "better",
        "fell_back": False,
        "operating_point": None,
    },
    "models": [{"model": "boosting", "selected": False, "score": 0.35, "reason": _NEAR_COPY}],
    "conclusion": "The ensemble runs 2 of the 3 models.",
    **_NO_FINDINGS,
}
_Q_STATE = {"members": ["forest"], "step": None}
_Q_ENTRY = {**_Q_STATE, "action": "include linear", "model": "linear", "value": 0.03}

_BATCH = {"batch_id": _DATASET_ID, "job_id": _JOB_ID, "rows": 250, "created_at": _TIME}
_SCORES = {"score": 0.31, "expected": 0.3, "best_single": "forest", "best_single_score": 0.34}
_REASON = "No change improves on the incumbent by 0.5% of the loss (`switch_price`)."
_DECISION = {"action": "keep", "added": [], "removed": [], "reason": _REASON}
_PROJECT = {
    "name": "churn",
    "job_id": _JOB_ID,
    "best": _SNAPSHOT,
    **_NO_FINDINGS,
    "held": None,
    "pinned": False,
    "dataset_id": _DATASET_ID,
    "spec": _SPEC,
    "track_record": [{**_BATCH, "metric": "log_loss", **_SCORES, "used": True}],
    "history": [{"job_id": _JOB_ID, "finished_at": _TIME, **_DECISION}],
}
_LISTED = {"Dataset": _DATASET, "Job": _JOB, "Project": _PROJECT, "Snapshot": _SNAPSHOT}
_WORKERS = {"mode": "distributed", "broker": "up", "workers": 4}

EXAMPLES: dict[str, Any] = {
    "DatasetBody": {**_DATA, "options": {"name": "churn"}},
    "JobWithDatasetBody": {**_DATA, "job": _SPEC},
    "JobBody": {"dataset_id": _DATASET_ID, **_SPEC, "operating_point": {"min_recall": 0.9}},
    "PredictBody": {"predictions": _NEW_ROWS},
    "LabelsBody": {"ids": ["a17", "a18"], "labels": ["no", "yes"]},
    "PromoteBody": {"job_id": _JOB_ID},
    **_LISTED,
    **{f"{name}Page": {"items": [item], "next": None} for name, item in _LISTED.items()},
    "QTablePage": {"items": [_Q_ENTRY], "next": "1"},
    "Preview": {"dataset": _READING, "error": None, "columns": _COLUMNS, "models": ["forest"]},
    "Result": _RESULT,
    "Predictions": {
        "predictions": ["yes", "no"],
        "classes": ["no", "yes"],
        "probabilities": [[0.35, 0.65], [0.85, 0.15]],
        "ids": ["a17", "a18"],
        "report": _REPORT,
    },
    "CallbackSecrets": {"secrets": ["whsec_c2VjcmV0IG9mIG9uZSB0ZW5hbnQsIGFuIGV4YW1wbGU="]},
    "Health": {"status": "ok"},
    "Readiness": {"status": "ok", "database": "up", **_WORKERS},
    "Problem": {
        "type": "urn:qprune:problem:invalid-input",
        "title": "Invalid input",
        "status": 422,
        "detail": "include: there is no model 'forrest'. Did you mean 'forest'?",
    },
}
