"""Drive both deployments over HTTP with real libraries, and print what a caller sees.

It runs `eprl` on each library, polls `/best`, cancels, pages the Q-table, and checks that
`/predict` reproduces the score and that a seed repeats.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

from tests import deployments
from tests.servers import Postgres, Redis, wait_until

ENDLESS = {"episodes": 10**9, "cooling": 0}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="has libraries/, magic1000.npz")
    parser.add_argument("--only", choices=["embedded", "distributed"])
    parser.add_argument("--libraries", default="*", help="a glob of the libraries' names")
    parser.add_argument("--states", type=int, default=3_000_000, help="the large table's size")
    arguments = parser.parse_args()
    settings = {"max_upload_bytes": 2**30}
    with tempfile.TemporaryDirectory() as folder:
        if arguments.only != "distributed":
            with deployments.embedded(Path(folder), **settings) as api:
                measure("embedded", api, arguments)
        if arguments.only != "embedded":
            with (
                Postgres() as postgres,
                Redis() as redis,
                deployments.distributed(Path(folder), postgres, redis, **settings) as api,
            ):
                measure("distributed", api, arguments)


def measure(name, api, arguments):
    print(f"{name}\n{'library':16}upload s  first → last score  cancel s     states  page s")
    for path in sorted(arguments.data.glob(f"libraries/{arguments.libraries}.npz")):
        follow(api, path, candidates=15, states=1000)
    follow(api, arguments.data / "magic1000.npz", candidates=1000, states=arguments.states)
    refuse_bad_input(api)


def follow(api, path, candidates, states):
    """Upload, watch, cancel once the table has that many states, and use what is left."""
    file = {"predictions": (path.name, path.read_bytes())}
    dataset, upload = timed(api.post, "/v1/datasets", files=file)
    names = [model["name"] for model in dataset["models"]]
    spec = {"dataset_id": dataset["id"], "method": "eprl"}
    spec["candidates"] = names[:: max(1, len(names) // candidates)][:candidates]

    url = "/v1/jobs/" + body(api.post("/v1/jobs", json=spec | {"params": ENDLESS}))["id"]
    first = body(api.get(f"{url}/snapshots?wait=60"))["items"][0]
    wait_until(lambda: body(api.get(url))["progress"]["states"] >= states, timeout=1800)
    seen = body(api.get(f"{url}/best"))
    job, cancel = timed(api.post, f"{url}/cancel?wait=60")
    best = body(api.get(f"{url}/result"))["best"]
    assert job["status"] == "cancelled", job
    assert best == job["best"]
    assert first["objective"] <= seen["objective"] <= best["objective"]

    page, paging = timed(api.get, f"{url}/q-table?limit=100")
    assert body(api.get(f"{url}/q-table?limit=100&cursor={page['next']}"))["items"] != page["items"]
    predicted = np.array(body(api.post(f"{url}/predict", files=file))["predictions"])
    assert np.isclose(score(predicted, path), best["score"], rtol=1e-6), path.name

    spec |= {"seed": 7, "params": {"episodes": 200 if candidates < 100 else 20}}
    one, other = (body(api.post("/v1/jobs?wait=60", json=spec)) for _ in range(2))
    assert one["status"] == "succeeded", one
    assert one["best"]["ensemble"] == other["best"]["ensemble"]
    print(
        f"{path.stem:16}{upload:8.2f}{first['score']:9.5g} → {best['score']:<9.5g}{cancel:9.2f}"
        f"{job['progress']['states']:11,}{paging:8.2f}",
        flush=True,
    )
    api.delete(f"/v1/datasets/{dataset['id']}").raise_for_status()


def score(predicted, path):
    """Accuracy, or RMSE for regression, from the file's own labels."""
    with np.load(path) as arrays:
        labels = arrays["labels"]
        if predicted.dtype.kind == "f":
            return np.sqrt(np.mean((predicted - labels) ** 2))
        if labels.dtype.kind in "iu" and "classes" in arrays:
            labels = arrays["classes"][labels]
    return np.mean(predicted == labels.astype(str))


def refuse_bad_input(api):
    good = {"predictions": {"a": [0.9, 0.2, 0.6], "b": [0.7, 0.4, 0.1]}, "labels": ["y", "n", "y"]}
    for fault in (
        {"predictions": {"a": [0.9, None, 0.6]}},
        {"labels": ["y", "n"]},
        {"labels": ["y", "n", "x"], "options": {"classes": ["n", "y"]}},
        {"labels": ["y", "y", "y"]},
        {"job": {"include": ["c"]}},
        {"job": {"metric": "acuracy"}},
        {"job": {"max_member": 2}},
        {"job": {"max_cost": 0.5}},
        {"job": {"include": ["a", "b"], "max_members": 1}},
    ):
        response = api.post("/v1/jobs", json=good | fault)
        assert response.status_code == 422, response.text
        print(422, response.json()["detail"])
    assert not body(api.get("/v1/datasets"))["items"]


def body(response):
    assert response.is_success, response.text
    return response.json()


def timed(call, *arguments, **keywords):
    began = time.perf_counter()
    return body(call(*arguments, **keywords)), time.perf_counter() - began


if __name__ == "__main__":
    main()
