"""Quantiles, and the frames of forecasting tools."""

import io

import numpy as np
import pandas as pd
import pytest

import qprune
from qprune.engine.recipe import Member, Recipe
from qprune.engine.scoring.folds import folds
from qprune.errors import InputError
from qprune.formats.options import Options
from qprune.formats.pipeline import read_new_values, read_values
from qprune.formats.tables.table import File
from qprune.formats.writing.uploads import to_files
from tests.formats.growing import grown
from tests.formats.uploads import file, npz, read
from tests.frames import LEVELS, MODELS, SERIES, autogluon, forecasts, hub, nixtla
from tests.runs import findings_of

MADE = forecasts()
TIMES = np.unique(MADE.rows.cutoff, return_inverse=True)[1]
KNOWN_AT = np.minimum(TIMES + MADE.rows.horizon, TIMES.max() + 1).tolist()
BY_NAME = dict(zip(MODELS, MADE.values, strict=True))


def csv(frame, name="oof.csv"):
    return file(name, frame.to_csv(index=frame.index.nlevels > 1))


def parquet(frame, name="oof.parquet"):
    return File(name, io.BytesIO(frame.to_parquet()))


def values(predictions, labels=None, **options):
    return read_values(predictions, labels, Options(**options))


def as_nixtla(made):
    return [csv(nixtla(made))], None


def as_nixtla_by_window_with_its_training_frame(made):
    frame = nixtla(made)
    windows = [own.drop(columns="y") for _, own in frame.groupby("cutoff")]
    truth = frame[["unique_id", "ds", "y"]].drop_duplicates()
    return [csv(own, f"cv_{i}.csv") for i, own in enumerate(windows)], parquet(truth[::-1])


def as_autogluon_by_model(made):
    frames, targets = autogluon(made)
    return [csv(own, f"{name}.csv") for name, own in frames.items()], parquet(targets)


def as_autogluon_long(made):
    frames, targets = autogluon(made)
    return [parquet(pd.concat(frames, names=["model"]).join(targets))], None


def as_hub(made):
    output, oracle = hub(made)
    return [csv(output)], csv(oracle, "oracle-output.csv")


def as_hub_folder(made):
    output, oracle = hub(made)
    files = [
        (parquet if model == "ets" else csv)(
            own.drop(columns="model_id"), f"model-output/{model}/{date.date()}-{model}.csv"
        )
        for (model, date), own in output.groupby(["model_id", "reference_date"])
    ]
    series = oracle.rename(columns={"target_end_date": "date", "oracle_value": "value"})
    truth = series[["date", "location", "value"]].drop_duplicates().assign(weekly_rate=0.5)
    return [*files, csv(truth, "target-data/admissions.csv")], None


LAYOUTS = [
    as_nixtla,
    as_nixtla_by_window_with_its_training_frame,
    as_autogluon_by_model,
    as_autogluon_long,
    as_hub,
    as_hub_folder,
]


def check(library, predictions=MADE.values):
    assert library.models == MODELS
    assert library.predictions == pytest.approx(predictions)
    assert library.labels == pytest.approx(MADE.rows.y)
    assert [library.group_names[code] for code in library.groups] == MADE.rows.series.tolist()
    assert library.times.tolist() == TIMES.tolist()
    assert library.known_at.tolist() == KNOWN_AT


def recipe(task="quantile"):
    members = (Member(model="naive", weight=0.5), Member(model="arima", weight=0.5))
    levels = LEVELS if task == "quantile" else None
    return Recipe(
        task=task,
        classes=None,
        combiner="convex",
        members=members,
        size=2,
        cost=2,
        quantiles=levels,
    )


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_the_same_quantiles(layout):
    found = read_values(*layout(MADE), Options(task="quantile"))
    check(found.library)
    assert (found.library.quantiles, found.report.warnings) == (LEVELS, [])


@pytest.mark.parametrize("layout", LAYOUTS[:4])
def test_points_beside_intervals_are_regression_and_the_report_says_so(layout):
    found = read_values(*layout(MADE), Options())
    check(found.library, MADE.values[..., 1] + ("autogluon" in layout.__name__))
    assert any("Set `task` to 'quantile'" in note for note in found.report.notes)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_new_rows_come_in_the_same_layouts(layout):
    rows = read_new_values(layout(MADE)[0], recipe(), Options())
    assert rows.predictions.keys() == {"naive", "arima"}
    assert rows.predictions["naive"] == pytest.approx(MADE.values[2])
    assert rows.ids[0] == "01 / 2024-11-09 / 2024-11-02"


@pytest.mark.parametrize("task", ["quantile", "regression"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_dataset_that_grows_by_cutoffs_is_the_whole_upload(layout, task):
    parent = read_values(*layout(MADE.where(TIMES < 5)), Options(task=task))
    whole = read_values(*layout(MADE), Options(task=task)).library
    check(grown(parent, "rows", *layout(MADE.where(TIMES >= 5))).library, whole.predictions)
    with pytest.raises(InputError, match="is in the parent already"):
        grown(parent, "rows", *layout(MADE.where(TIMES == 4)))
    newest = grown(parent, "rows", *layout(MADE.where(TIMES >= 5)), keep_rows=36).library
    assert newest.known_at.tolist() == [t - 4 for t in KNOWN_AT[-36:]]


@pytest.mark.parametrize("task", ["quantile", "regression"])
def test_a_model_from_another_tool_is_matched_by_series_date_and_cutoff(task):
    parent = values(nixtla(MADE).filter(regex="^(?!naive)"), task=task)
    output = hub(MADE)[0].query("model_id == 'naive'")[::-1]
    library = grown(parent, "models", [csv(output)], None).library
    check(library, MADE.values if task == "quantile" else MADE.values[..., 1])


def test_frames_from_python_are_read_by_their_index_here_and_through_the_client():
    frames, targets = autogluon(MADE)
    windows = {name: [w for _, w in own.groupby("cutoff")] for name, own in frames.items()}
    check(values(windows, targets, task="quantile").library)
    check(values(frames, targets["target"], task="quantile").library)
    sent = {k: [File(e.name, e.open()) for e in v] for k, v in to_files(frames, targets).items()}
    check(read_values(sent["predictions"], sent["labels"][0], Options(task="quantile")).library)
    rows = read_new_values(frames, recipe("regression"), Options())
    assert rows.predictions["naive"] == pytest.approx(MADE.values[2, :, 1] + 1)


def test_a_median_column_comes_before_the_point_and_levels_can_be_chosen():
    frame = nixtla(MADE).assign(**{"ets-median": lambda f: f.ets + 1, "ets-lo-95": 0.5})
    found = values(frame, quantiles=[0.5, 0.1])
    assert found.library.quantiles == (0.1, 0.5)
    assert found.library.predictions[1] == pytest.approx(MADE.values[1, :, :2] + [0, 1])
    assert any("point forecast was used as the 0.5 quantile" in note for note in found.report.notes)
    with pytest.raises(InputError, match=r"'arima' lacks the levels '0\.025'.*`quantiles`"):
        values(frame, task="quantile")


def test_a_model_with_no_intervals_is_left_out_of_a_quantile_task_with_a_warning():
    found = values(nixtla(MADE).assign(croston=1.5), task="quantile")
    check(found.library)
    assert findings_of(found.report) == [("left_out", ["croston"], False)]


def test_a_table_of_items_with_a_model_called_mean_is_no_frame_of_forecasts():
    table = nixtla(MADE)[["unique_id", "ds", "y", *MODELS]]
    table.columns = ["item_id", "timestamp", "y", "svd", "knn", "mean"]
    assert values(table).library.models == ("svd", "knn", "mean")


def test_rows_with_cutoffs_and_rows_without_are_not_mixed():
    early, late = (nixtla(MADE.where(t == TIMES)) for t in (0, 7))
    with pytest.raises(InputError, match="Either both the parent dataset and"):
        grown(values(early.drop(columns="cutoff")), "rows", [csv(late)], None)
    with pytest.raises(InputError, match="Either both the parent dataset and"):
        grown(values(early), "rows", [csv(late.drop(columns="cutoff"))], None)


def test_bounds_are_no_models_however_few_the_rows():
    assert values(nixtla(MADE)[:4]).library.models == MODELS


def test_a_hubs_other_output_types_and_undated_targets_are_left_out():
    output, oracle = hub(MADE)
    some = output[:9]
    others = [
        some.assign(target="trend", output_type="pmf", output_type_id="stable", value=0.2),
        some.assign(output_type="sample", output_type_id="s1"),
        some.assign(output_type="mean", output_type_id=None),
        some.assign(target="peak", horizon=np.nan, target_end_date=pd.NaT),
    ]
    trend = oracle.assign(target="trend", output_type="pmf", output_type_id="up", oracle_value=1)
    found = read_values(
        [csv(pd.concat([*others[:2], output, *others[2:]]))],
        csv(pd.concat([trend, oracle])),
        Options(),
    )
    check(found.library)
    assert "The target is 'wk inc'. Lines for 'peak' were left out." in found.report.notes


def test_one_of_several_targets_is_chosen_and_holds_for_new_rows():
    output, oracle = hub(MADE)
    both = pd.concat([output.assign(target="visits", value=0.01), output])
    with pytest.raises(InputError, match=r"2 targets: 'visits', 'wk inc'.*`hub_target`"):
        values(both, oracle)
    check(values(both, oracle, hub_target="wk inc").library)
    rows = read_new_values(both, recipe(), values(output, oracle).options)
    assert rows.predictions["arima"] == pytest.approx(MADE.values[0])


def test_location_codes_match_where_a_file_lost_their_zeros():
    made = MADE.where(MADE.rows.series != "US")
    output, oracle = hub(made)
    library = values(output, oracle.astype({"location": int})).library
    assert library.group_names == ("01", "02")
    assert library.labels == pytest.approx(made.rows.y)
    early = output.reference_date < "2024-12-01"
    late = csv(output[~early].astype({"location": int}))
    parent = values(output[early], oracle)
    assert grown(parent, "rows", [late], csv(oracle)).library.group_names == ("01", "02")


def test_the_last_version_of_an_observation_is_used_and_others_must_agree():
    output, oracle = hub(MADE)
    final = oracle.rename(columns={"oracle_value": "observation"}).assign(as_of="2025-06-01")
    both = pd.concat([final, final.assign(as_of="2025-01-01", observation=0.0)])
    check(values(output, both).library)
    with pytest.raises(InputError, match=r"row 73 has the label '0', but .* row 1 has '32.08'"):
        values(output, both.drop(columns="as_of"))


def test_skipped_rows_and_unobserved_targets_are_kept_as_gaps_refused_or_dropped():
    output, oracle = hub(MADE)
    skipping = output.query("not (model_id == 'ets' and location == '02')")
    with pytest.raises(InputError, match="'ets' lacks 24 of the 72 forecasts, such as '02 / "):
        values(skipping, oracle, missing="refuse")
    assert values(skipping, oracle).library.present.sum(1).tolist() == [72, 48, 72]
    assert values(skipping, oracle, missing="drop_models").library.models == ("arima", "naive")
    assert values(skipping, oracle, missing="drop_rows").library.group_names == ("01", "US")
    assert len(read_new_values(skipping, recipe(), Options()).ids) == 72
    early = oracle[oracle.target_end_date < oracle.target_end_date.max()]
    with pytest.raises(InputError, match="no observed value for 3 of the 72 forecasts"):
        values(output, early, missing="refuse")
    assert values(output, early).library.rows == 69
    assert values(output, early, missing="drop_rows").library.rows == 69


def test_overlapping_windows_need_their_cutoff():
    frames, targets = autogluon(MADE)
    with pytest.raises(InputError, match=r"'arima' has a second forecast for .* such as 'cutoff'"):
        values({name: own.drop(columns="cutoff") for name, own in frames.items()}, targets)


def test_a_date_that_is_still_forecast_at_its_cutoff_is_known_only_at_the_next():
    made = forecasts(horizons=(0, 1))
    library = values(*hub(made)).library
    assert (
        library.known_at.tolist() == np.minimum(library.times + made.rows.horizon + 1, 8).tolist()
    )


def test_no_fold_trains_on_a_date_that_a_held_out_cutoff_still_forecasts():
    made = forecasts(12, horizons=(-1, 0, 1))
    library, dates = values(nixtla(made), task="quantile").library, made.rows.date.to_numpy()
    pairs = folds(library, 0)
    assert len(pairs) > 2
    for training, held in pairs:
        assert dates[training].max() < dates[held].min()


def test_a_hub_may_have_its_own_header_for_its_series():
    output, oracle = (table.rename(columns={"location": "region"}) for table in hub(MADE))
    check(values(output, oracle).library)
    found = values(output, oracle, group_column="region")
    check(found.library)
    rows = read_new_values(output, recipe(), found.options)
    assert rows.predictions["arima"] == pytest.approx(MADE.values[0])


def test_levels_in_a_header_may_have_a_decimal_comma():
    frames, targets = autogluon(MADE)
    table = pd.concat(frames, names=["model"]).join(targets)
    text = table.to_csv(sep=";").replace(".", ",")
    check(read_values([file("oof.csv", text)], None, Options(task="quantile")).library)


@pytest.mark.parametrize("task", ["quantile", "regression"])
def test_a_backtests_one_good_model_is_not_taken_for_in_sample(task):
    labels, own = MADE.rows.y.to_numpy(), MADE.values.copy()
    own[0] = labels[:, None] + 0.1 * (own[0] - labels[:, None])
    backtest = values(nixtla(MADE._replace(values=own)), task=task)
    plain = values(dict(zip(MODELS, own[..., 1], strict=True)), labels)
    assert not backtest.report.warnings
    assert plain.report.findings[0].code == "leak"


def test_a_baseline_of_quantiles_asks_for_the_task_that_a_frame_does_not_imply():
    with pytest.raises(InputError, match=r"is regression\. Upload .* with the same `task`"):
        qprune.select(nixtla(MADE), baseline=recipe())


def test_an_option_names_the_targets_time_in_any_table():
    table = MADE.rows.drop(columns="horizon").assign(**{m: v[:, 1] for m, v in BY_NAME.items()})
    named = {"group_column": "series", "time_column": "cutoff", "target_time_column": "date"}
    check(values(table, **named).library, MADE.values[..., 1])
    with pytest.raises(InputError, match="only one holds dates"):
        values(table.assign(cutoff=TIMES), **named)
    with pytest.raises(InputError, match="option `time_column`"):
        values(table, **named | {"time_column": None})


def as_npz(made, **more):
    rows = made.rows
    arrays = {
        "predictions": made.values,
        "quantiles": np.float32(LEVELS),
        "labels": rows.y,
        "models": MODELS,
        "groups": rows.series.to_numpy(str),
        "time": (rows.cutoff - pd.Timestamp(0)).dt.days,
        "horizon": rows.horizon,
    }
    return npz(**arrays | more)


def test_a_horizon_is_used_where_the_labels_show_its_unit():
    found = read(as_npz(MADE))
    check(found.library)
    assert (found.library.quantiles, found.report.warnings) == (LEVELS, [])
    check(read(as_npz(MADE, horizon=7 * MADE.rows.horizon)).library)
    parent = read(as_npz(MADE.where(TIMES < 5)))
    check(grown(parent, "rows", [as_npz(MADE.where(TIMES >= 5))], None).library)
    unclear = read(as_npz(MADE, labels=MADE.rows.y + np.arange(72) / 100))
    assert unclear.library.known_at is None
    assert any("unit could not be inferred" in note for note in unclear.report.notes)


def test_unsorted_levels_are_sorted_and_new_rows_keep_the_uploads_order():
    turned = {name: own[:, ::-1] for name, own in BY_NAME.items()}
    found = values(turned, MADE.rows.y, quantiles=LEVELS[::-1])
    assert found.library.predictions == pytest.approx(MADE.values)
    rows = read_new_values(turned, recipe(), found.options)
    assert rows.predictions["arima"] == pytest.approx(MADE.values[0])
    check(read(as_npz(MADE, predictions=MADE.values[..., ::-1], quantiles=LEVELS[::-1])).library)
    with pytest.raises(InputError, match="the values fall as the levels rise"):
        values(turned, MADE.rows.y, quantiles=LEVELS)


def test_an_option_picks_among_named_levels_and_never_renames_them():
    found = read(as_npz(MADE), quantiles=[0.9, 0.1]).library
    assert found.predictions == pytest.approx(MADE.values[..., [0, 2]])
    with pytest.raises(InputError, match=r"lacks or repeats the levels '0\.2'"):
        read(as_npz(MADE), quantiles=[0.2, 0.5, 0.9])


def test_levels_can_stand_in_the_headers_of_any_table():
    columns = {f"{m}_q{q}": v[:, i] for m, v in BY_NAME.items() for i, q in enumerate(LEVELS)}
    table = pd.DataFrame({"y": MADE.rows.y, **columns})
    found = read(csv(table), task="quantile")
    assert (found.library.models, found.library.quantiles) == (MODELS, LEVELS)
    rows = read_new_values(table, recipe(), found.options)
    assert rows.predictions["naive"] == pytest.approx(MADE.values[2])
    frames = {m: pd.DataFrame(v[:, ::-1], columns=LEVELS[::-1]) for m, v in BY_NAME.items()}
    assert values(frames, table.y, quantiles=LEVELS).library.predictions == pytest.approx(
        MADE.values
    )


def test_crossing_is_reported_and_rows_of_zeros_are_forecasts():
    predictions = MADE.values.copy()
    predictions[0, 20:40] = predictions[0, 20:40, ::-1]
    predictions[:, :10] = 0
    found = read(as_npz(MADE, predictions=predictions))
    assert found.library.rows == 72
    assert findings_of(found.report)[0] == ("misread", ["arima"], False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "list their levels in the option `quantiles`"),
        ({"task": "quantile"}, "levels are not given"),
        ({"quantiles": [0.1, 0.9]}, "3 values per row, but there are 2 levels"),
        ({"quantiles": LEVELS, "task": "regression"}, "do not apply to the task 'regression'"),
        ({"quantiles": LEVELS, "values": "logits"}, "do not apply to the task 'quantile'"),
    ],
)
def test_quantiles_that_do_not_fit_the_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        values(BY_NAME, MADE.rows.y, **options)


@pytest.mark.parametrize("levels", [[], [10, 90], [0.5, 0.5], [0, 0.5], [float("nan")]])
def test_levels_lie_between_0_and_1_and_differ(levels):
    with pytest.raises(ValueError, match="list levels between 0 and 1"):
        Options(quantiles=levels)


def test_any_librarys_groups_keep_their_names():
    table = MADE.rows[["y", "series"]].assign(a=MADE.values[0, :, 1])[::-1]
    assert values(table, group_column="series").library.group_names == SERIES


def test_neuralforecast_has_one_point_forecast_for_each_model():
    frame = nixtla(MADE).filter(regex="^(?!.*-(lo|hi)-)").rename(columns={"naive": "naive_ql0.5"})
    extra = {
        f"ets-{end}": frame.ets + i + 1 for i, end in enumerate(["median", "loc", "scale", "df"])
    }
    library = values(frame.assign(**extra)).library
    assert library.models == ("arima", "ets", "naive_ql0.5")
    assert library.predictions == pytest.approx(MADE.values[..., 1])
    check(values(nixtla(MADE).assign(**{"ets-scale": 1.5}), task="quantile").library)


def test_a_hubs_observed_values_are_matched_whatever_their_headers():
    output, oracle = hub(MADE)
    truth = oracle.rename(columns={"target_end_date": "week_end", "location": "fips"})
    check(
        read_values([csv(output)], csv(truth.assign(location="x" + truth.fips)), Options()).library
    )
    with pytest.raises(InputError, match="'week_end', 'issued'"):
        values(output, truth.assign(issued=truth.week_end + pd.Timedelta(days=7)))


def test_older_hubs_put_the_horizon_in_the_target_and_date_their_own_files():
    output, oracle = hub(MADE)
    older = output.assign(
        target=output.horizon.astype(str) + " wk ahead inc case",
        forecast_date=output.reference_date - pd.to_timedelta((output.model_id == "ets") * 1, "D"),
    ).rename(columns={"output_type": "type", "output_type_id": "quantile"})
    truth = oracle[["location", "target_end_date", "oracle_value"]]
    check(values(older.drop(columns=["horizon", "reference_date"]), truth).library)


@pytest.mark.parametrize("header", ["variant", "scenario_id"])
def test_a_hubs_own_task_ids_are_part_of_the_series(header):
    output, oracle = hub(MADE)
    both = pd.concat([output.assign(**{header: "a"}), output.assign(**{header: "b"})])
    shift = header == "variant"
    if shift:
        other = oracle.assign(variant="b", oracle_value=oracle.oracle_value + 1)
        oracle = pd.concat([other, oracle.assign(variant="a")])
        with pytest.raises(InputError, match="no column for their 'variant'"):
            values(both, hub(MADE)[1])
        assert values(both[: len(output)], oracle).library.labels == pytest.approx(MADE.rows.y)
    library = values(both, oracle).library
    assert library.group_names[:2] == ("01 / a", "01 / b")
    assert library.labels == pytest.approx([*MADE.rows.y, *(MADE.rows.y + shift)])


@pytest.mark.parametrize("target", ["wk inc", "cases"])
@pytest.mark.parametrize("days", [0, 1])
def test_a_date_follows_from_the_origin_and_the_horizon(target, days):
    output, oracle = (table.assign(target=target) for table in hub(MADE))
    output["reference_date"] += pd.Timedelta(days=days)
    check(values(output.drop(columns="target_end_date"), oracle.drop(columns="horizon")).library)


def test_the_levels_0_and_1_are_left_out():
    output, oracle = hub(MADE)
    ends = [output[output.output_type_id == 0.5].assign(output_type_id=end) for end in (0, 1)]
    check(values(pd.concat([output, *ends]), oracle).library)


def test_versions_of_the_observed_values_may_lie_in_as_of_folders():
    output, oracle = hub(MADE)
    old = csv(oracle.assign(oracle_value=0.5), "as_of=2025-01-01/data.csv")
    new = csv(oracle, "as_of=2025-06-01/data.csv")
    check(read_values([csv(output), new, old], None, Options()).library)


@pytest.mark.parametrize("other", ["US", "03"])
def test_the_location_na_is_a_series(other):
    output, oracle = (t.replace({"location": {"02": "NA", "US": other}}) for t in hub(MADE))
    library = read_values([csv(output)], csv(oracle), Options()).library
    assert set(library.group_names) == {"01", "NA", other}
    assert library.labels == pytest.approx(MADE.rows.y)


@pytest.mark.parametrize("freq", ["MS", "ME", "QE", "D"])
def test_a_horizon_counts_the_steps_between_observed_values(freq):
    dates = pd.date_range("2023-01-01", periods=14, freq=freq)
    lines = [
        (m, dates[i], h, i + h + 0.1 * len(m))
        for m in MODELS[:2]
        for i in range(12)
        for h in (1, 2)
    ]
    output = pd.DataFrame(lines, columns=["model_id", "origin_date", "horizon", "value"])
    truth = pd.DataFrame({"period": dates, "observation": np.arange(14) + 0.5})
    library = values(output.assign(output_type="mean", output_type_id=None), truth).library
    assert library.labels.tolist() == [i + h + 0.5 for i in range(12) for h in (1, 2)]


@pytest.mark.parametrize("by_model", [False, True])
def test_a_hubs_new_rows_may_have_gaps_and_one_that_no_member_forecast_is_null(by_model):
    output = hub(MADE)[0].query(
        "not (model_id == 'naive' and location != '01' or model_id == 'arima' and location == 'US')"
    )
    with pytest.raises(InputError, match='`missing: "keep"`'):
        read_new_values(output, recipe(), Options())
    apart = [csv(own, f"{name}.csv") for name, own in output.groupby("model_id")]
    rows = read_new_values(apart if by_model else [csv(output)], recipe(), Options(missing="keep"))
    combined, places = rows.apply(recipe()).combined, np.array([name[:2] for name in rows.ids])
    assert combined[places == "02"] == pytest.approx(MADE.values[0][MADE.rows.series == "02"])
    assert np.isnan(combined).all(1).tolist() == (places == "US").tolist()
    assert len(combined) == 72
