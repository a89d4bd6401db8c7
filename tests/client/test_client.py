import subprocess
import sys

import numpy as np
import pytest

import qprune
from tests.api.calls import ENDLESS, QUICK, binary

DATA = binary()


def test_a_job_is_followed_from_upload_to_deletion(client):
    dataset = client.upload(**DATA, name="churn")
    job = client.submit(dataset.id, method="eprl", params={"episodes": np.int64(50)})
    snapshots = list(client.snapshots(job.id))
    result = client.result(job.id)
    assert [snapshot.seq for snapshot in snapshots] == list(range(1, result.best.seq + 1))
    assert snapshots[-1] == result.best == client.best(job.id)
    assert [job.id for job in client.jobs("succeeded", dataset.id)] == [result.job_id]
    assert next(client.datasets()).name == "churn"
    client.delete_job(job.id)
    assert list(client.jobs(dataset_id=dataset.id)) == []
    client.delete_dataset(dataset.id)
    with pytest.raises(qprune.NotFoundError, match=dataset.id):
        client.delete_dataset(dataset.id)


def test_a_continued_job_inherits_its_spec(client):
    dataset = client.upload(**DATA)
    first = client.wait(client.submit(dataset.id, **QUICK, seed=3).id)
    assert client.submit(dataset.id, continue_from=first.job_id).spec.seed == 3


def test_a_listing_goes_past_its_first_page(client):
    small = binary(models=2, rows=10)
    made = [client.upload(**small).id for _ in range(51)]
    assert set(made) <= {dataset.id for dataset in client.datasets()}


def test_a_running_job_has_no_result_until_it_is_cancelled(client):
    dataset = client.upload(**DATA)
    job = client.submit(dataset.id, **ENDLESS)
    first = next(client.snapshots(job.id))
    with pytest.raises(qprune.NotReadyError):
        client.result(job.id)
    with pytest.raises(qprune.ConflictError):
        client.delete_dataset(dataset.id)
    assert client.cancel(job.id).status == "cancelled"
    assert client.result(job.id).best.objective >= first.objective


def test_a_watcher_stops_the_job_and_keeps_the_best(client):
    result = client.select(**DATA, **ENDLESS, watch=lambda _, best: best is not None)
    assert result.stop_reason == "cancelled"
    assert len(result.predict(DATA["predictions"])) == 200


def test_an_interrupted_select_leaves_no_job_running(client):
    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        client.select(**DATA, **ENDLESS, watch=interrupt)
    assert client.job(next(client.jobs()).id, wait=120).status == "cancelled"


def test_a_bad_spec_raises_as_it_does_locally(client):
    with pytest.raises(qprune.InputError) as local:
        qprune.select(**DATA, include=["m99"])
    with pytest.raises(qprune.InputError) as remote:
        client.select(**DATA, include=["m99"])
    assert str(remote.value) == str(local.value)
    assert (remote.value.status, remote.value.type) == (422, "urn:qprune:problem:invalid-input")


def test_too_large_an_upload_is_told_the_limit(client):
    with pytest.raises(qprune.TooLargeError, match="QPRUNE_MAX_UPLOAD_BYTES"):
        client.upload(np.zeros((30, 100_000)), np.zeros(100_000))


def test_a_wrong_key_is_refused(url):
    with qprune.Client(url, "wrong") as client, pytest.raises(qprune.UnauthorizedError):
        next(client.jobs())


def test_a_url_without_a_scheme_is_refused():
    with pytest.raises(qprune.InputError, match="http://"):
        qprune.Client("localhost:8000")


def test_the_client_loads_neither_numba_nor_the_server():
    heavy = {"numba", "sklearn", "matplotlib", "fastapi", "sqlalchemy", "qprune.api"}
    code = f"from qprune import Client; import sys; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize("kind", [int, bool, np.int64, np.bool_])
def test_error_costs_may_be_keyed_by_numbers_or_booleans(client, kind):
    data = {**DATA, "labels": [kind(label == "yes") for label in DATA["labels"]]}
    point = {"error_costs": {kind(1): {kind(0): np.int64(3)}, kind(0): {kind(1): 1}}}
    for select in (qprune.select, client.select):
        result = select(**data, method="best_single", operating_point=point)
        assert result.recipe().threshold == 0.25
