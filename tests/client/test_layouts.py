"""A server's selection reads new rows exactly as a local one does, whatever the layout."""

import numpy as np
import pandas as pd
import pytest

import qprune
from tests.formats.layouts.test_layouts import CLASSES, LAYOUTS, MODELS, without_labels, world

SPEC = {"method": "all_models", "estimate": False}


def folder(path, frames):
    for name, frame in frames.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        frame.to_csv(path / name, index=False)
    return path


@pytest.mark.parametrize("task", CLASSES)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_gives_the_same_predictions(client, tmp_path, layout, task):
    frames = layout(world(task))
    old, new = (
        folder(tmp_path / "old", frames),
        folder(tmp_path / "new", without_labels(layout, frames)),
    )
    local, remote = qprune.select(old, **SPEC), client.select(old, **SPEC)
    assert (remote.options, remote.recipe()) == (local.options, local.recipe())
    np.testing.assert_array_equal(remote.predict(new), local.predict(new))


def test_a_guess_that_scores_are_of_the_predicted_class_holds_for_new_rows(client, tmp_path):
    w = world("binary")
    frames = {
        f"{name}.csv": w.truth.assign(prediction=w.decided(m), score=w.values[m].max(1))
        for m, name in enumerate(MODELS)
    }
    old = folder(tmp_path / "old", frames)
    for result in (qprune.select(old, **SPEC), client.select(old, **SPEC)):
        assert result.options.score_of == "predicted_class"
        # Rows of one class do not show what the score is of.
        for said in w.classes:
            rows = pd.DataFrame({"id": [1, 2], "prediction": said, "score": [0.9, 0.8]})
            new = folder(tmp_path / said, dict.fromkeys(frames, rows))
            assert list(result.predict(new)) == [said, said]
