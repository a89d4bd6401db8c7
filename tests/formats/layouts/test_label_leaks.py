"""No column that is made from the labels is read as a model, and no honest model is lost."""

import numpy as np
import pandas as pd
import pytest

from qprune.errors import InputError
from qprune.formats.options import Options
from qprune.formats.pipeline import read_values

LEAKS = {
    "residual": lambda y, p, random: y - p[0],
    "residual of a blend": lambda y, p, random: random.dirichlet([5] * 3) @ p[:3] - y,
    "other units": lambda y, p, random: random.uniform(0.5, 3) * y + random.normal(0, 5),
    "blend with the labels": lambda y, p, random: (y + p[1]) / 2,
    "any linear function": lambda y, p, random: (
        random.uniform(0.5, 2) * y + random.normal(size=3) @ p[:3]
    ),
}


def honest_table(random, rows, models):
    """Models of like quality, one of them rounded to whole numbers, and an average of three."""
    signal = random.normal(random.choice([0, 40]), 10, rows)
    y = signal + random.normal(0, 1.5, rows)
    p = signal + random.normal(size=(models, rows)) * random.uniform(1, 3, (models, 1))
    p = np.vstack([p, p[:3].mean(0), p[-1].round()])
    names = ["".join(random.choice(list("bcfgjkmqwxz"), 8)) for _ in range(len(p) + 1)]
    frame = pd.DataFrame(p.T, columns=names[1:]).assign(y=y).round(random.integers(2, 7))
    return frame, names[0], y, p


def models_of(frame, **options):
    return set(read_values(frame, None, Options(**options)).library.models)


@pytest.mark.parametrize("kind", LEAKS)
@pytest.mark.parametrize("seed", range(12))
def test_a_linear_function_of_the_labels_is_never_a_model(kind, seed):
    random = np.random.default_rng(seed)
    frame, name, y, p = honest_table(random, random.choice([60, 400]), random.choice([3, 12]))
    honest = set(frame) - {"y"}
    leak = LEAKS[kind](y, p, random).round(random.integers(0, 5))
    frame.insert(random.integers(len(honest)), name, leak)
    try:
        found = models_of(frame)
    except InputError as error:
        found = models_of(frame, ignore_columns=[name]) if name in str(error) else None
        assert kind != "other units"
        assert "residual" not in kind or abs(y.mean()) < 20
    assert found == honest


@pytest.mark.parametrize(("rows", "models"), [(10, 3), (12, 300), (20, 40), (60, 18), (500, 100)])
@pytest.mark.parametrize("decimals", [0, 3])
@pytest.mark.parametrize("seed", range(3))
def test_honest_models_stay_however_few_the_rows(rows, models, decimals, seed):
    frame = honest_table(np.random.default_rng(seed), rows, models)[0]
    frame = frame.round(decimals).assign(y=frame.y)
    assert models_of(frame) == set(frame) - {"y"}


@pytest.mark.parametrize("kind", ["residual", "other units"])
def test_two_leaks_are_found_among_more_models_than_rows(kind):
    random = np.random.default_rng(0)
    frame, _, y, p = honest_table(random, 80, 300)
    leak, frame = LEAKS[kind](y + 50, p + 50, random), frame + 50
    assert models_of(frame.assign(u=leak.round(2), v=-leak.round(1))) == set(frame) - {"y"}


@pytest.mark.parametrize("kind", ["residual", "other units"])
def test_a_leak_is_found_in_a_large_mapping_and_a_large_array(kind):
    random = np.random.default_rng(0)
    frame, _, y, p = honest_table(random, 80, 300)
    leak, frame = LEAKS[kind](y + 50, p + 50, random), frame + 50
    sent = frame.drop(columns="y").assign(z=leak.round(2))
    for predictions in (dict(sent.items()), sent.to_numpy().T):
        library = read_values(predictions, frame.y, Options()).library
        np.testing.assert_allclose(library.predictions, sent.drop(columns="z").T)


def test_a_leak_is_found_among_gaps_although_another_model_has_few_rows():
    frame, _, y, p = honest_table(np.random.default_rng(0), 400, 4)
    frame, (first, *_, last) = frame + 50, frame.columns[:4]
    frame["z"] = (y - p[0]).round(2)
    frame.loc[:199, [first, "z"]] = np.nan
    frame.loc[205:, last] = np.nan
    frame.insert(0, "rare", frame.y[-11:] + np.random.default_rng(1).normal(size=11))
    assert models_of(frame, missing="keep") == set(frame) - {"y", "z"}


def test_a_leak_is_found_among_many_models_with_gaps_of_their_own():
    random = np.random.default_rng(0)
    _, _, y, p = honest_table(random, 400, 60)
    p[random.random(p.shape) < 0.4] = np.nan
    sent = {f"m{m}": own + 50 for m, own in enumerate(p)}
    found = read_values(sent | {"z": y - p[7]}, y + 50, Options(missing="keep"))
    assert found.library.models == tuple(sent)


@pytest.mark.parametrize("seed", range(5))
def test_probabilities_that_crowd_towards_1_are_no_rounded_copy_of_the_labels(seed):
    signal, noise = np.random.default_rng(seed).normal(size=(2, 1000))
    logits = {"sure": 5 * (signal + noise / 5), "poor": signal + 3 * noise}
    sent = {name: 1 / (1 + np.exp(-own)) for name, own in logits.items()}
    assert read_values(sent, signal > 0, Options()).library.models == ("sure", "poor")
