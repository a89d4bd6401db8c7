"""The same forecasts, as each tool's frames hold them."""

from typing import NamedTuple

import numpy as np
import pandas as pd

MODELS = ("arima", "ets", "naive")
LEVELS = (0.1, 0.5, 0.9)
SERIES = ("01", "02", "US")
WEEK = pd.Timedelta(weeks=1)


class Forecasts(NamedTuple):
    rows: pd.DataFrame
    """`series`, `cutoff`, `horizon`, `date` and `y`."""
    values: np.ndarray
    """[models, rows, levels]"""

    def where(self, kept):
        kept = np.asarray(kept)
        return Forecasts(self.rows[kept].reset_index(drop=True), self.values[:, kept])


def forecasts(cutoffs=8, horizons=(1, 2, 3)):
    random = np.random.default_rng(0)
    truth = random.gamma(9, 3, (len(SERIES), cutoffs + max(horizons))).round(2)
    start = pd.Timestamp("2024-11-02")
    rows = pd.DataFrame(
        [
            (name, start + t * WEEK, h, start + (t + h) * WEEK, truth[s, t + h])
            for t in range(cutoffs)
            for s, name in enumerate(SERIES)
            for h in horizons
        ],
        columns=["series", "cutoff", "horizon", "date", "y"],
    )
    centres = rows.y.to_numpy() + random.normal(0, 4, (len(MODELS), len(rows)))
    return Forecasts(rows, (centres[..., None] + [-5, 0, 5]).round(3))


def nixtla(made):
    rows = made.rows.rename(columns={"series": "unique_id", "date": "ds"})
    columns = {
        model + suffix: own[:, level]
        for model, own in zip(MODELS, made.values, strict=True)
        for suffix, level in [("", 1), ("-hi-80", 2), ("-lo-80", 0)]
    }
    return rows[["unique_id", "ds", "cutoff", "y"]].assign(**columns)


def autogluon(made):
    """Each model's frame, and the targets."""
    rows = made.rows.rename(columns={"series": "item_id", "date": "timestamp", "y": "target"})
    rows = rows.set_index(["item_id", "timestamp"])
    frames = {
        model: rows[["cutoff"]].assign(
            mean=own[:, 1] + 1, **{str(level): own[:, i] for i, level in enumerate(LEVELS)}
        )
        for model, own in zip(MODELS, made.values, strict=True)
    }
    return frames, rows.loc[~rows.index.duplicated(), ["target"]]


def hub(made):
    """The models' output, and the oracle's."""
    names = {"series": "location", "cutoff": "reference_date", "date": "target_end_date"}
    rows = made.rows.rename(columns=names).assign(target="wk inc", output_type="quantile")
    output = pd.concat(
        rows.drop(columns="y").assign(model_id=model, output_type_id=level, value=own[:, i])
        for model, own in zip(MODELS, made.values, strict=True)
        for i, level in enumerate(LEVELS)
    )
    oracle = rows.drop(columns="reference_date").rename(columns={"y": "oracle_value"})
    return output.reset_index(drop=True), oracle.drop_duplicates().assign(output_type_id=None)
