"""Small libraries in each upload form, and the calls that the API tests share."""

import io
import json
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tests.servers import wait_until

KEYS = {"sales": "first-key", "risk": "second:key"}
ENDLESS = {"method": "eprl", "params": {"episodes": 10**12}}
QUICK = {"method": "eprl", "params": {"episodes": 50}}
DILUTING = {"method": "all_models", "estimate": True}


def binary(models=6, rows=200, seed=0):
    """A dataset's JSON body. The models err independently, so ensembles beat each of them."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(0, 2, rows)
    logits = (2 * truth - 1) * 0.8 + rng.normal(size=(models, rows)) * 1.3
    values = (1 / (1 + np.exp(-logits))).round(6)
    return {
        "predictions": {f"m{i}": row.tolist() for i, row in enumerate(values)},
        "labels": [("no", "yes")[label] for label in truth],
    }


def multiclass(models=5, rows=150):
    rng = np.random.default_rng(1)
    truth = rng.integers(0, 3, rows)
    odds = np.exp(np.eye(3)[truth] + rng.normal(size=(models, rows, 3)))
    values = odds / odds.sum(2, keepdims=True)
    return {
        "predictions": {f"m{i}": row.tolist() for i, row in enumerate(values)},
        "labels": ["abc"[label] for label in truth],
    }


def regression(models=5, rows=150):
    rng = np.random.default_rng(2)
    truth = rng.normal(size=rows)
    values = truth + rng.normal(size=(models, rows)) / 2
    return {
        "predictions": {f"m{i}": row.tolist() for i, row in enumerate(values)},
        "labels": truth.tolist(),
    }


def one_far_ahead():
    """A library in which the mean of all models, `DILUTING`, is far worse than `m1` alone."""
    body = regression(rows=300)
    noise = np.random.default_rng(3).normal(size=300) / 50
    body["predictions"]["m1"] = (body["labels"] + noise).tolist()
    return body


def leaking(name="leak"):
    """A library with a model that is right on every row."""
    body = binary()
    body["predictions"][name] = [0.99 if label == "yes" else 0.01 for label in body["labels"]]
    return body


def as_csv(columns):
    lines = [list(columns), *zip(*columns.values(), strict=True)]
    return "".join(",".join(map(str, line)) + "\n" for line in lines).encode()


def wide_csv(body):
    return as_csv({**body["predictions"], "label": body["labels"]})


def as_npz(body):
    file = io.BytesIO()
    models = body["predictions"]
    np.savez(file, predictions=list(models.values()), models=list(models), labels=body["labels"])
    return file.getvalue()


def post_json(api, path, body):
    """Unlike httpx's `json=`, this sends NaN and lone surrogates as Python writes them."""
    return api.post(path, content=json.dumps(body), headers={"content-type": "application/json"})


def begin_post(api, path, length, start=b""):
    """A socket that has sent a request's headers, and only the start of its JSON body."""
    url = api.base_url
    connection = socket.create_connection((url.host, url.port), timeout=60)
    headers = {"host": url.netloc.decode(), "content-length": length, **api.headers}
    lines = [f"POST {path} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items())]
    connection.sendall("\r\n".join([*lines, "", ""]).encode() + start)
    return connection


def status_of(connection):
    with connection.makefile("rb") as answer:
        return int(answer.readline().split()[1])


def at_once(times, call):
    with ThreadPoolExecutor(times) as pool:
        return list(pool.map(lambda _: call(), range(times)))


def ok(response, status=200):
    assert response.status_code == status, response.text
    return response.json()


def problem(response, status):
    """The detail of a well-formed problem document."""
    document = ok(response, status)
    assert response.headers["content-type"] == "application/problem+json"
    assert document["status"] == status
    assert document["type"].startswith("urn:qprune:problem:")
    return document["detail"]


def upload(api, body):
    return ok(api.post("/v1/datasets", json=body), 201)["id"]


def submit(api, dataset, **spec):
    return ok(api.post("/v1/jobs", json={"dataset_id": dataset, **spec}), 202)["id"]


def ended(api, job):
    def look():
        state = ok(api.get(f"/v1/jobs/{job}?wait=60"))
        return state if state["finished_at"] else None

    return wait_until(look)


def finish(api, dataset, **spec):
    job = ended(api, submit(api, dataset, **spec))
    assert job["status"] == "succeeded", job
    return job


def first_snapshot(api, job):
    return wait_until(lambda: ok(api.get(f"/v1/jobs/{job}/snapshots?wait=60"))["items"])[0]


def walk(api, path, **params):
    """Every item of a list, page by page."""
    items = []
    while True:
        page = ok(api.get(path, params=params))
        assert len(page["items"]) <= params.get("limit", 1000)
        items += page["items"]
        if page["next"] is None:
            return items
        params["cursor"] = page["next"]
