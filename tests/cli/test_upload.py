"""`qprune upload`, and through it the client's calls that grow a dataset."""

import json

import pandas as pd

from tests.api.calls import binary


def test_a_dataset_grows_by_models_and_by_rows(cli, server):
    def upload(table, *flags):
        table.to_csv("part.csv", index=False)
        return json.loads(cli("upload", "part.csv", "--server", server, "--json", *flags).stdout)

    data = binary()
    whole = pd.DataFrame({**data["predictions"], "label": data["labels"]})
    first = upload(whole[:150].drop(columns="m5"))
    wider = upload(whole[:150][["m5"]], "--add-models-to", first["id"])
    longer = upload(whole[150:], "--add-rows-to", wider["id"], "--options", '{"keep_rows": 180}')
    assert (wider["parent_id"], len(wider["models"]), wider["rows"]) == (first["id"], 6, 150)
    assert (longer["parent_id"], len(longer["models"]), longer["rows"]) == (wider["id"], 6, 180)
