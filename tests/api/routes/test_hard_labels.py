"""Hard labels count as one cell each, from the upload through growth to `/predict`."""

import numpy as np

from tests.api.calls import finish, ok, problem, upload
from tests.deployments import embedded
from tests.libraries import make_hard_labels


def test_hard_labels_are_served_under_a_cap_that_their_one_hot_form_is_past(tmp_path):
    library = make_hard_labels(rows=300, classes=30)
    names = np.array(library.classes)

    def part(models, rows):
        predictions = {f"m{m}": names[library.predictions.codes[m, rows]].tolist() for m in models}
        return {"predictions": predictions, "labels": names[library.labels[rows]].tolist()}

    with embedded(tmp_path, max_cells=10_000) as api:
        grown = upload(api, part(range(3), slice(200)))
        grown = ok(api.post(f"/v1/datasets/{grown}/models", json=part((3, 4), slice(200))), 201)[
            "id"
        ]
        rest = part(range(5), slice(200, None))
        grown = ok(api.post(f"/v1/datasets/{grown}/rows", json=rest), 201)["id"]
        everything = part(range(5), slice(None))
        job, whole = finish(api, grown), finish(api, upload(api, everything))
        assert job["best"]["ensemble"] == whole["best"]["ensemble"]

        rows = {"predictions": everything["predictions"]}
        answer = ok(api.post(f"/v1/jobs/{job['id']}/predict", json=rows))
        right = np.mean(np.array(answer["predictions"]) == everything["labels"])
        assert right == job["best"]["score"]

        soft = {"predictions": {"soft": [[1 / 30] * 30] * 300}}
        refusal = problem(api.post(f"/v1/datasets/{grown}/models", json=soft), 413)
        assert "54,000" in refusal
