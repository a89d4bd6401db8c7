"""An example of each body, by the name of its schema. The requests work as they stand."""

from typing import Any

_DATA = {
    "predictions": {
        "forest": [0.9, 0.2, 0.4, 0.1, 0.8, 0.3],
        "boosting": [0.8, 0.6, 0.9, 0.3, 0.7, 0.2],
        "linear": [0.7, 0.1, 0.8, 0.4, 0.4, 0.3],
    },
    "labels": ["yes", "no", "yes", "no", "yes", "no"],
}
_SPEC = {"method": "auto", "params": {"combiner": "convex"}, "max_members": 3}
_DATASET_ID = "ds_0663b2f0a1c4d29e41b7a03c55d8"
_TIME = "2026-03-02T10:15:00Z"

_READING = {
    "task": "binary",
    "rows": 6,
    "classes": ["no", "yes"],
    "positive_class": "yes",
    "values": "probabilities",
    "has_groups": False,
    "models": [
        {
            "name": "forest",
            "cost": 1.0,
            "candidate": True,
            "requires": [],
            "scores": {"log_loss": 0.32, "accuracy": 0.83},
        }
    ],
    "report": {"layout": "wide", "notes": [], "findings": [], "warnings": []},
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
_SNAPSHOT = {
    "seq": 2,
    "episode": 40,
    "elapsed": 0.01,
    "objective": 0.2,
    "score": 0.29,
    "ensemble": {
        "format": 1,
        "task": "binary",
        "classes": ["no", "yes"],
        "combiner": "convex",
        "members": [{"model": "forest", "weight": 0.5}, {"model": "linear", "weight": 0.5}],
        "size": 2,
        "cost": 2.0,
    },
}
_SINGLE = {
    "format": 1,
    "task": "binary",
    "classes": ["no", "yes"],
    "combiner": "mean",
    "members": [{"model": "forest", "weight": 1.0}],
    "size": 1,
    "cost": 1.0,
}
_JOB = {
    "id": "job_0663b2f0a2d7e0c18f5a9b3e7741",
    "dataset_id": _DATASET_ID,
    "status": "succeeded",
    "spec": {**_SPEC, "metric": "log_loss", "seed": 0, "estimate": True},
    "progress": {"episodes": 500, "steps": 1500, "states": 7, "fraction": 1.0},
    "best": _SNAPSHOT,
    "search_seconds": 0.01,
    "stop_reason": "converged",
    "error": None,
    "findings": [],
    "warnings": [],
    "created_at": _TIME,
    "started_at": _TIME,
    "finished_at": _TIME,
}
_PROJECT = {
    "name": "churn",
    "job_id": _JOB["id"],
    "best": _SNAPSHOT,
    "findings": [],
    "warnings": [],
    "held": None,
    "pinned": False,
    "dataset_id": _DATASET_ID,
    "spec": _SPEC,
    "track_record": [
        {
            "batch_id": _DATASET_ID,
            "job_id": _JOB["id"],
            "rows": 250,
            "metric": "log_loss",
            "score": 0.31,
            "expected": 0.3,
            "best_single": "forest",
            "best_single_score": 0.34,
            "used": True,
            "created_at": _TIME,
        }
    ],
    "history": [
        {
            "job_id": _JOB["id"],
            "finished_at": _TIME,
            "action": "keep",
            "added": [],
            "removed": [],
            "reason": "No change improves on the incumbent by 0.5% of the loss (`switch_price`).",
        }
    ],
}
_Q_ENTRY = {
    "members": ["forest"],
    "step": None,
    "action": "include linear",
    "model": "linear",
    "value": 0.03,
}

EXAMPLES: dict[str, dict[str, Any]] = {
    "DatasetBody": {**_DATA, "options": {"name": "churn"}},
    "JobWithDatasetBody": {**_DATA, "job": _SPEC},
    "JobBody": {"dataset_id": _DATASET_ID, **_SPEC, "operating_point": {"min_recall": 0.9}},
    "PredictBody": {
        "predictions": {"forest": [0.7, 0.1], "boosting": [0.9, 0.4], "linear": [0.6, 0.2]}
    },
    "LabelsBody": {"ids": ["a17", "a18"], "labels": ["no", "yes"]},
    "PromoteBody": {"job_id": _JOB["id"]},
    "Dataset": _DATASET,
    "DatasetPage": {"items": [_DATASET], "next": None},
    "Preview": {
        "dataset": _READING,
        "error": None,
        "columns": [
            {"name": "label", "role": "label", "first_values": ["yes", "no", "yes"]},
            {"name": "forest", "role": "model", "first_values": ["0.9", "0.2", "0.4"]},
        ],
        "models": ["forest"],
    },
    "Job": _JOB,
    "JobPage": {"items": [_JOB], "next": None},
    "Project": _PROJECT,
    "ProjectPage": {"items": [_PROJECT], "next": None},
    "Snapshot": _SNAPSHOT,
    "SnapshotPage": {"items": [_SNAPSHOT], "next": None},
    "QTablePage": {"items": [_Q_ENTRY], "next": "1"},
    "Result": {
        "best": _SNAPSHOT,
        "policy": _SNAPSHOT,
        "baselines": {
            "best_single": {
                "score": 0.32,
                "size": 1,
                "cost": 1.0,
                "model": "forest",
                "ensemble": _SINGLE,
            },
            "all_models": {"score": 0.31, "size": 3, "cost": 3.0},
        },
        "front": [
            {
                "id": "size-2",
                "size": 2,
                "cost": 2.0,
                "score": 0.29,
                "ensemble": _SNAPSHOT["ensemble"],
            }
        ],
        "estimate": {
            "score": 0.3,
            "baseline": "best_single",
            "baseline_score": 0.33,
            "interval": [0.01, 0.05],
            "verdict": "better",
            "fell_back": False,
            "operating_point": None,
        },
        "models": [
            {
                "model": "boosting",
                "selected": False,
                "score": 0.35,
                "reason": "A near-copy of 'forest'.",
            }
        ],
        "conclusion": "The ensemble runs 2 of the 3 models.",
        "findings": [],
        "warnings": [],
    },
    "Predictions": {
        "predictions": ["yes", "no"],
        "classes": ["no", "yes"],
        "probabilities": [[0.35, 0.65], [0.85, 0.15]],
        "ids": ["a17", "a18"],
        "report": {"layout": "wide", "notes": [], "findings": [], "warnings": []},
    },
    "CallbackSecrets": {"secrets": ["whsec_c2VjcmV0IG9mIG9uZSB0ZW5hbnQsIGFuIGV4YW1wbGU="]},
    "Health": {"status": "ok"},
    "Readiness": {
        "status": "ok",
        "database": "up",
        "mode": "distributed",
        "broker": "up",
        "workers": 4,
    },
    "Problem": {
        "type": "urn:qprune:problem:invalid-input",
        "title": "Invalid input",
        "status": 422,
        "detail": "include: there is no model 'forrest'. Did you mean 'forest'?",
    },
}
