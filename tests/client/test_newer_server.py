"""Today's client reads the answers of a newer server, and still checks what it sends."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import qprune
from tests.releases.fixtures import FOLDER, load

NEW_VALUES = {"stop_reason": "plateau", "verdict": "equivalent", "metric": "ndcg", "format": 99}
MAPPINGS = ("scores", "costs", "requires", "values_by_model")


def newer(value, key=None):
    """With a new field in every object, and new values of open enumerations."""
    if isinstance(value, list):
        return [newer(item) for item in value]
    if isinstance(value, dict) and key not in MAPPINGS:
        return {k: newer(v, k) for k, v in value.items()} | {"new_field": {"a": [1]}}
    return NEW_VALUES.get(key, value)


@contextmanager
def client_of(answers):
    """A client of a server that gives these answers, by path."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(answers[self.path.partition("?")[0]]).encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            with qprune.Client(f"http://127.0.0.1:{server.server_port}") as client:
                yield client
        finally:
            server.shutdown()


def released(name):
    """A job, and the answers about it by path."""
    stored = load(FOLDER / "e52087f/database.json.xz")
    bodies = {kind: answer["body"] for kind, answer in stored["ended"][name]["answers"].items()}
    job, datasets = bodies["job"], [dataset["answer"] for dataset in stored["datasets"].values()]
    return job, {
        "/v1/jobs": {"items": [job], "next": None},
        f"/v1/jobs/{job['id']}": job,
        **{f"/v1/jobs/{job['id']}/{kind}": bodies[kind] for kind in ("best", "result")},
        **{f"/v1/datasets/{dataset['id']}": dataset for dataset in datasets},
    }


@pytest.mark.parametrize("name", ["against-a-recipe", "model_tree"])
def test_unknown_fields_are_dropped_and_unknown_values_kept(name):
    job, answers = released(name)
    with client_of(answers) as client:
        before = client.result(job["id"])
    with client_of({path: newer(answer) for path, answer in answers.items()}) as client:
        selection = client.result(job["id"])
        (listed,) = client.jobs()
        assert client.best(job["id"]) == listed.best == selection.best
    assert listed.ended
    assert listed.created_at.tzinfo
    assert json.loads(listed.model_dump_json())["stop_reason"] == "plateau"
    assert selection.stop_reason == "plateau"
    assert selection.recipe().members == before.recipe().members
    assert selection.recipe().trees == before.recipe().trees
    assert "ndcg" in str(selection)
    assert selection.plot().axes[0].get_ylabel() == "ndcg"
    with pytest.raises(qprune.InputError, match="Upgrade qprune"):
        selection.recipe().combine({})


@pytest.mark.parametrize("damage", [{"progress": {"steps": "many"}}, {"best": {}}])
def test_a_missing_field_or_a_wrong_type_is_still_an_error(damage):
    job, _ = released("auto")
    with (
        client_of({f"/v1/jobs/{job['id']}": newer(job) | damage}) as client,
        pytest.raises(qprune.ServerError, match="not as qprune does"),
    ):
        client.job(job["id"])


@pytest.mark.parametrize("arguments", [{"new_field": 1}, {"task": "ranking"}])
def test_a_request_still_refuses_what_is_unknown(arguments):
    with client_of({}) as client, pytest.raises(qprune.InputError, match=next(iter(arguments))):
        client.select({"m": [0.1, 0.9]}, [0, 1], **arguments)
