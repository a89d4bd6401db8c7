"""What a poller of a project gets when a batch has a fault."""

import uuid

import numpy as np
import pytest

from tests.api.calls import binary, ended, finish, leaking, ok, problem, upload


@pytest.fixture
def name():
    return f"checked-{uuid.uuid4().hex}"


@pytest.fixture
def feed(api, name):
    def send(body, what="rows"):
        job = ended(api, ok(api.post(f"/v1/projects/{name}/{what}", json=body), 202)["id"])
        return job, ok(api.get(f"/v1/projects/{name}"))

    return send


@pytest.fixture
def first(api, name):
    return finish(api, upload(api, binary(rows=400)), project=name)


def codes(answer):
    return [(found["code"], found["models"], found["blocking"]) for found in answer["findings"]]


def members(answer):
    return [member["model"] for member in answer["best"]["ensemble"]["members"]]


def towards_labels(body, share):
    """A better `m0`. Without its noise, it would be refused as computed from the labels."""
    truth = np.array(body["labels"]) == "yes"
    blend = (1 - share) * np.array(body["predictions"]["m0"]) + share * truth
    return np.random.default_rng(0).normal(blend, 0.02).clip(0.001, 0.999).tolist()


def test_lost_labels_hold_one_job_and_never_count(first, feed):
    job, project = feed(binary(seed=1) | {"labels": ["no"] * 200})
    assert project["job_id"] == first["id"]
    assert codes(project["held"]) == [("suspect_batch", [], True)]
    job, project = feed(binary(seed=2))
    assert (project["job_id"], codes(project)) == (job["id"], [("suspect_batch", [], False)])


def test_a_change_that_the_next_batch_confirms_is_selected_on(first, feed):
    weeks = [binary(seed=seed) for seed in (1, 2)]
    for week in weeks:
        for values in list(week["predictions"].values())[1:]:
            values.reverse()
    assert feed(weeks[0])[1]["job_id"] == first["id"]
    job, project = feed(weeks[1])
    weights = {own["model"]: own["weight"] for own in project["best"]["ensemble"]["members"]}
    assert project["job_id"] == job["id"]
    assert weights["m0"] > 0.7 * sum(map(abs, weights.values()))
    assert ("drift", [], False) in codes(project)


def test_the_same_job_moves_off_a_broken_member_and_a_later_one_takes_it_back(first, feed):
    week, member = binary(seed=1), members(first)[0]
    week["predictions"][member].reverse()
    job, project = feed(week)
    assert (project["job_id"], codes(project)) == (job["id"], [("model_worse", [member], False)])
    assert member not in members(project)
    assert member in members(feed(binary(seed=2, rows=1000))[1])


def test_a_column_that_equals_the_label_earns_nothing(first, feed):
    week = binary(seed=1)
    week["predictions"]["m0"] = towards_labels(week, 1)
    job, project = feed(week)
    assert (project["job_id"], codes(project)) == (job["id"], [("leak", ["m0"], False)])
    assert project["best"]["score"] > 0.75 * first["best"]["score"]


def test_a_project_goes_on_without_a_model_that_leaked_in_the_upload(api, name, feed):
    finish(api, upload(api, leaking()), project=name)
    problem(api.get(f"/v1/projects/{name}"), 409)
    week = binary(seed=1, rows=100)
    week["predictions"]["leak"] = week["predictions"]["m0"][::-1]
    job, project = feed(week)
    assert (project["job_id"], codes(project)) == (job["id"], [("leak", ["leak"], False)])
    assert "leak" not in members(project)


@pytest.mark.parametrize("is_honest", [True, False])
def test_a_backfilled_model_waits_for_one_batch(first, feed, is_honest):
    weeks = [binary(rows=400), binary(seed=1), binary(seed=2)]
    feed(weeks[1])
    backfill = towards_labels(weeks[0], 0.4) + towards_labels(weeks[1], 0.4)
    _, project = feed({"predictions": {"new": backfill}}, "models")
    assert codes(project) == [("backfill", ["new"], False)]
    assert "new" not in members(project)
    weeks[2]["predictions"]["new"] = towards_labels(weeks[2], 0.4 if is_honest else 0.01)
    assert ("new" in members(feed(weeks[2])[1])) == is_honest


def test_a_sweep_does_not_wait(first, feed):
    _, project = feed({"predictions": {"new": towards_labels(binary(rows=400), 0.3)}}, "models")
    assert "new" in members(project)


def test_a_window_does_not_let_bad_labels_push_out_the_rows_that_expose_them(api, first, feed):
    window, week = {"options": {"keep_rows": 200}}, binary(seed=1)
    week["labels"][::2] = ["no"] * 100
    _, project = feed(week | window)
    assert project["job_id"] == first["id"]
    assert codes(project["held"]) == [("suspect_batch", [], True)]
    job, project = feed(binary(seed=2) | window)
    assert (project["job_id"], codes(project)) == (job["id"], [])
    assert ok(api.get(f"/v1/datasets/{job['dataset_id']}"))["rows"] == 200


def test_a_batch_that_was_left_out_does_not_become_the_windows_standard(api, first, feed):
    window, week = {"options": {"keep_rows": 400}}, binary(seed=1)
    week["labels"][::2] = week["labels"][::2][::-1]
    feed(week | window)
    job, _ = feed(binary(seed=2) | window)
    batches = ok(api.get(f"/v1/datasets/{job['dataset_id']}"))["batches"]
    assert [batch["used"] for batch in batches] == [True, False, True]


def test_a_window_does_not_hide_that_a_model_is_suddenly_better(first, feed):
    week = binary(seed=1) | {"options": {"keep_rows": 200}}
    week["predictions"]["m0"] = towards_labels(week, 0.4)
    assert codes(feed(week)[1]) == [("model_better", ["m0"], False)]


def test_a_stacked_model_is_left_out_with_its_input(api, first, feed):
    week = binary(seed=1) | {"options": {"requires": {"m1": ["m0"], "m2": ["m1"]}}}
    week["predictions"]["m0"].reverse()
    job, project = feed(week)
    models = ok(api.get(f"/v1/datasets/{job['dataset_id']}"))["models"]
    assert [model["name"] for model in models if model["candidate"]] == ["m3", "m4", "m5"]
    assert project["job_id"] == job["id"]
