"""Projects, a job as the incumbent, and finding jobs by project and name."""

from tests.api.calls import ENDLESS, QUICK, binary, finish, ok, problem, submit, upload, walk


def test_a_projects_current_job_is_the_next_ones_incumbent(api, dataset):
    address = "/v1/projects/weekly"
    assert "weekly" in problem(api.get(address), 404)
    first = finish(api, dataset, project="weekly", **QUICK)
    assert first["spec"]["incumbent"] is None
    answer = api.get(address)
    assert (ok(answer)["job_id"], ok(answer)["best"]) == (first["id"], first["best"])
    [entry] = ok(answer)["history"]
    members = [member["model"] for member in first["best"]["ensemble"]["members"]]
    assert (entry["action"], entry["added"], entry["removed"]) == ("switch", members, [])
    known = {"If-None-Match": answer.headers["etag"]}
    assert api.get(address, headers=known).status_code == 304

    second = finish(api, dataset, project="weekly", incumbent_recipe=None, **QUICK)
    assert second["spec"]["incumbent"] == first["id"]
    assert "incumbent_recipe" not in second["spec"]
    assert ok(api.get(address, headers=known))["job_id"] == second["id"]

    continued = finish(api, dataset, project="weekly", continue_from=second["id"])
    assert continued["spec"]["incumbent"] == first["id"]
    assert "incumbent_recipe" not in continued["spec"]
    afresh = finish(api, dataset, project="weekly", incumbent=None, **QUICK)
    assert afresh["spec"]["incumbent"] is None
    history = [entry["job_id"] for entry in ok(api.get(address))["history"]]
    assert history == [job["id"] for job in (afresh, continued, second, first)]


def test_a_project_has_the_warnings_of_its_current_job(api, dataset):
    leaked = binary()
    leaked["predictions"]["leak"] = [0.99 if y == "yes" else 0.01 for y in leaked["labels"]]
    job = finish(api, upload(api, leaked), project="leaky", **QUICK)
    warnings = ok(api.get("/v1/projects/leaky"))["warnings"]
    assert warnings == job["warnings"]
    assert any("'leak'" in warning for warning in warnings)

    clean = finish(api, dataset, project="leaky", **QUICK)
    assert ok(api.get("/v1/projects/leaky"))["warnings"] == clean["warnings"] != warnings


def test_an_incumbent_that_cannot_serve_is_refused(api, dataset):
    def refusal(status, **spec):
        return problem(api.post("/v1/jobs", json={"dataset_id": dataset, **spec}), status)

    recipe = finish(api, dataset, **QUICK)["best"]["ensemble"]
    assert "as `incumbent`" in refusal(422, incumbent_recipe=recipe)
    assert "incumbent: There is no job" in refusal(404, incumbent="job_absent")
    assert "is still" in refusal(422, incumbent=submit(api, dataset, **ENDLESS))


def test_projects_come_in_pages_and_jobs_are_found_by_project_and_name(api, dataset):
    named = {"Été 100%": "pagea", "ÉTÉ 1000": "pageb", "a_b": "pageb", "axb": "pagec"}
    for name, project in named.items():
        last = finish(api, dataset, name=name, project=project, **QUICK)

    def found(**query):
        return [job["spec"]["name"] for job in walk(api, "/v1/jobs", dataset_id=dataset, **query)]

    assert found(name="été") == ["ÉTÉ 1000", "Été 100%"]
    assert found(name="0%") == ["Été 100%"]
    assert found(name="A_B") == ["a_b"]
    assert found(name=last["id"]) == found(name=last["id"][-6:]) == ["axb"]
    assert found(name=last["id"][-5:]) == []
    assert found(project="pageb", limit=1) == ["a_b", "ÉTÉ 1000"]
    assert found(project="pageb", name="x") == []
    names = [project["name"] for project in walk(api, "/v1/projects", limit=1)]
    assert [name for name in names if name.startswith("page")] == ["pagea", "pageb", "pagec"]
    known = {"If-None-Match": api.get("/v1/projects").headers["etag"]}
    assert api.get("/v1/projects", headers=known).status_code == 304
    for path in ("projects/%00", "projects?cursor=%00", "jobs?name=%00", "jobs?project=%00"):
        assert "not text" in problem(api.get(f"/v1/{path}"), 422)


def test_tenants_share_neither_projects_nor_incumbents(sales, risk):
    theirs = finish(sales, upload(sales, binary()), project="shared", **QUICK)
    problem(risk.get("/v1/projects/shared"), 404)
    assert walk(risk, "/v1/projects") == walk(risk, "/v1/jobs", project="shared") == []
    dataset = upload(risk, binary())
    problem(risk.post("/v1/jobs", json={"dataset_id": dataset, "incumbent": theirs["id"]}), 404)
    assert finish(risk, dataset, project="shared", **QUICK)["spec"]["incumbent"] is None
    assert ok(sales.get("/v1/projects/shared"))["job_id"] == theirs["id"]
