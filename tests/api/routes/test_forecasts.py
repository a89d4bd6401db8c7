"""Forecasts over HTTP, from the upload to the combined quantiles."""

import io

import numpy as np
import pandas as pd
import pytest

from tests.frames import LEVELS, MODELS, forecasts, hub

MADE = forecasts()
MEAN = {"method": "all_models"}


def ended(api, answer):
    assert answer.is_success, answer.text
    job = api.get(f"/v1/jobs/{answer.json()['id']}", params={"wait": 60}).json()
    assert job["status"] == "succeeded", job
    return job


def test_json_quantiles_are_answered_by_level_and_never_cross(api):
    body = {
        "predictions": dict(zip(MODELS, MADE.values.tolist(), strict=True)),
        "labels": MADE.rows.y.tolist(),
        "options": {"quantiles": LEVELS},
        "job": MEAN,
    }
    job = ended(api, api.post("/v1/jobs", json=body))
    rows = {"predictions": {model: [[1, 2, 4], [5, 3, 7]] for model in MODELS}}
    answer = api.post(f"/v1/jobs/{job['id']}/predict", json=rows).json()
    assert answer["quantiles"] == list(LEVELS)
    assert answer["predictions"] == pytest.approx(np.array([[1, 2, 4], [3, 5, 7]]))


def test_a_hubs_dataset_grows_and_answers_as_csv(api):
    output, oracle = hub(MADE)
    early = output.reference_date < "2024-12-01"

    def form(lines):
        return {"predictions": lines.to_csv(index=False), "labels": oracle.to_csv(index=False)}

    parent = api.post("/v1/datasets", files=form(output[early])).json()
    dataset = api.post(f"/v1/datasets/{parent['id']}/rows", files=form(output[~early])).json()
    assert (dataset["task"], dataset["rows"], dataset["quantiles"]) == ("quantile", 72, [*LEVELS])
    job = ended(api, api.post("/v1/jobs", json={"dataset_id": dataset["id"], **MEAN}))
    answer = api.post(
        f"/v1/jobs/{job['id']}/predict",
        files={"predictions": output.to_csv(index=False)},
        headers={"Accept": "text/csv"},
    )
    table = pd.read_csv(io.StringIO(answer.text), index_col="id")
    assert list(table) == ["quantile_0.1", "quantile_0.5", "quantile_0.9"]
    assert table.index[0] == "01 / 2024-11-09 / 2024-11-02"
    assert table.to_numpy() == pytest.approx(MADE.values.mean(0))
