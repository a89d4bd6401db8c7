"""A random library, saved in a random layout, container, dialect and row order, reads back."""

import csv
import gzip
import io
import json
import random
import tarfile
import zipfile
from dataclasses import dataclass

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet
import pytest

from qprune.errors import InputError
from qprune.formats.options import Options
from qprune.formats.pipeline import read_values
from tests.formats.uploads import file

SIDE_SEEDS = 150
MODELS = ["rf", "lgbm_v2", "forêt", "k nn", "NaiveBayes.1", "svm (rbf)", "xgb, deep", "ET"]
CLASSES = {
    "binary": [("no", "yes"), (0, 1), (-1, 1), (False, True)],
    "multiclass": [("low", "medium", "high"), (0, 1, 2, 3), ("thé", "café au lait", "None")],
    "regression": [()],
}


@dataclass
class Truth:
    task: str
    classes: tuple
    ids: list
    labels: list
    values: dict
    """For each model, [rows] or [rows, classes]."""

    def columns(self, model, prefix, rng):
        """One model's columns, its classes in any order."""
        values = self.values[model]
        if values.ndim == 1:
            return {prefix or ("prediction",): values.tolist()}
        order = rng.sample(range(len(self.classes)), len(self.classes))
        return {(*prefix, str(self.classes[k])): values[:, k].tolist() for k in order}


def invent(rng, fewest_rows=12):
    numbers = np.random.default_rng(rng.getrandbits(32))
    task, rows = rng.choice(list(CLASSES)), rng.randint(fewest_rows, 30)
    classes = rng.choice(CLASSES[task])
    ids = rng.sample(range(1000, 9999), rows)
    if rng.random() < 0.4:
        ids = [f"s{i}" for i in ids]
    models = rng.sample(MODELS, rng.randint(2, 4))
    if not classes:
        labels = numbers.normal(0, 20, rows).round(4)
        values = {m: (labels + numbers.normal(0, 5, rows)).round(4) for m in models}
        return Truth(task, classes, ids, labels.tolist(), values)
    labels = [classes[i % len(classes)] for i in range(rows)]
    values = {m: numbers.dirichlet(np.ones(len(classes)), rows).round(5) for m in models}
    if task == "binary" and rng.random() < 0.5:
        values = {model: own[:, 1] for model, own in values.items()}
    return Truth(task, classes, ids, labels, values)


def shuffled(columns, rng):
    rows = len(next(iter(columns.values())))
    order = rng.sample(range(rows), rows)
    return {header: [cells[i] for i in order] for header, cells in columns.items()}


def wide(truth, shared, rng):
    own = {h: c for m in truth.values for h, c in truth.columns(m, (m,), rng).items()}
    return {"oof": shared | own}


def per_model(truth, shared, rng):
    return {model: shared | truth.columns(model, (), rng) for model in truth.values}


def long(truth, shared, rng):
    columns = {}
    for model, table in per_model(truth, shared, rng).items():
        for header, cells in ({("model",): [model] * len(truth.ids)} | table).items():
            columns.setdefault(header, []).extend(cells)
    return {"oof": columns}


def flat(columns):
    return {"_".join(header): cells for header, cells in columns.items()}


def grid(columns, rng):
    """Rows under a header of one or two levels, perhaps with a title and a blank row."""
    headers = [list(flat(columns))]
    if max(map(len, columns)) == 2 and rng.random() < 0.6:
        headers = [[(*header, "")[level] for header in columns] for level in (0, 1)]
    rows = list(zip(*columns.values(), strict=True))
    if rng.random() < 0.3:
        rows.insert(rng.randrange(len(rows)), rng.choice([[], [""] * len(columns)]))
    return [*rng.choice([[], [], [["Validation results"], []]]), *headers, *rows]


def as_csv(columns, rng):
    separator, mark = rng.choice([",.", ",.", ";.", ";,", "\t.", "\t,", "|.", ",,"])
    text = io.StringIO()
    csv.writer(
        text,
        delimiter=separator,
        lineterminator=rng.choice(["\n", "\r\n", "\r"]),
        quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ).writerows(
        [str(cell).replace(".", mark) if isinstance(cell, float) else cell for cell in row]
        for row in grid(columns, rng)
    )
    return "csv", text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))


def as_xlsx(columns, rng):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    for row in grid(columns, rng):
        book.active.append(row)
    book.save(stream)
    return "xlsx", stream.getvalue()


def as_json(columns, rng):
    records = pa.table(flat(columns)).to_pylist()
    lines = "\n".join(map(json.dumps, records))
    return "json", rng.choice([json.dumps(records), json.dumps(flat(columns)), lines]).encode()


def as_arrow(columns, rng):
    stream = io.BytesIO()
    kind = rng.choice(["parquet", "arrow"])
    write = pyarrow.parquet.write_table if kind == "parquet" else pyarrow.feather.write_feather
    write(pa.table(flat(columns)), stream)
    return kind, stream.getvalue()


def saved(name, columns, rng):
    save = rng.choice([as_csv, as_csv, as_csv, as_csv, as_xlsx, as_json, as_arrow])
    extension, data = save(shuffled(columns, rng), rng)
    if save is as_csv and rng.random() < 0.2:
        return f"{name}.csv.gz", gzip.compress(data)
    return f"{name}.{extension}", data


def packed(members, rng):
    stream, kind = io.BytesIO(), rng.choice(["", "", "zip", "tar.gz"])
    if kind == "zip":
        with zipfile.ZipFile(stream, "w") as archive:
            for name, data in members:
                archive.writestr(name, data)
    elif kind:
        with tarfile.open(fileobj=stream, mode="w:gz") as archive:
            for name, data in members:
                entry = tarfile.TarInfo(name)
                entry.size = len(data)
                archive.addfile(entry, io.BytesIO(data))
    return [(f"all.{kind}", stream.getvalue())] if kind else members


@pytest.mark.parametrize("layout", [wide, per_model, long])
@pytest.mark.parametrize("seed", range(60))
def test_a_library_reads_back_as_it_was_saved(layout, seed):
    rng = random.Random(f"{layout.__name__} {seed}")
    truth = invent(rng)
    assert_same(save_and_read(truth, layout, {("id",): truth.ids}, {}, rng), truth)


def random_name(rng):
    return "".join(rng.choices("bdgjkmqvwz", k=6))


def side_columns(truth, rng):
    """Folds, a row counter, dates, and what people compute from a model and the labels."""
    rows, p = len(truth.ids), truth.values[rng.choice(list(truth.values))]
    first, folds = rng.randint(0, 1), rng.randint(2, 5)
    kinds = [
        [rng.sample([first + i % folds for i in range(rows)], rows)],
        [rng.sample(range(first, first + rows), rows)],
        [[f"2024-03-{rng.randint(10, 14)}" for _ in range(rows)]],
    ]
    if truth.task == "regression":
        y, spread = np.array(truth.labels), np.array([rng.uniform(3, 9) for _ in range(rows)])
        made = [[y], [y - p], [p - y], [abs(y - p)], [(y - p) ** 2], [100 * abs((y - p) / y)]]
        made += [[p - 8, p + 8], [p - spread, p + spread], [p - spread, p + 9]]
    else:
        y = np.array([truth.classes.index(label) for label in truth.labels])
        each = p if p.ndim == 2 else np.column_stack([1 - p, p])
        p_true = each[np.arange(rows), y]
        made = [[y], [p_true], [1 - p_true], [-np.log(p_true)], [1 * (each.argmax(1) == y)]]
    kinds += [[column.round(4).tolist() for column in kind] for kind in made]
    return {(random_name(rng),): column for kind in rng.sample(kinds, 2) for column in kind}


@pytest.mark.parametrize("layout", [wide, per_model, long])
def test_side_columns_under_any_name_give_the_same_library_or_a_refusal(layout):
    refused = 0
    for seed in range(SIDE_SEEDS):
        rng = random.Random(f"side {layout.__name__} {seed}")
        truth = invent(rng, fewest_rows=24)
        key, side = {(rng.choice(["id", random_name(rng)]),): truth.ids}, {}
        if layout is wide or rng.random() < 0.5:
            side = side_columns(truth, rng)
        try:
            library = save_and_read(truth, layout, key, side, rng)
        except InputError:
            refused += 1
        else:
            assert_same(library, truth, seed)
    assert refused < SIDE_SEEDS * (0.25 if layout is wide else 0.6)


def save_and_read(truth, layout, ids, side, rng):
    labels, apart = {("label",): truth.labels}, rng.random() < 0.5
    tables = layout(truth, (ids if apart else ids | labels) | side, rng)
    members = packed([saved(name, table, rng) for name, table in tables.items()], rng)
    label_file = file(*saved("y", ids | labels, rng)) if apart else None

    return read_values([file(*member) for member in members], label_file, Options()).library


def assert_same(library, truth, seed=None):
    assert (library.task, sorted(library.models)) == (truth.task, sorted(truth.values)), seed
    got = library.predictions[[library.models.index(model) for model in truth.values]]
    expected, names = np.array(list(truth.values.values())), [str(c) for c in truth.classes]
    if truth.task == "regression":
        got_labels, expected_labels = library.labels, truth.labels
    else:
        assert sorted(library.classes) == sorted(names)
        got_labels = np.array([names.index(name) for name in library.classes])[library.labels]
        expected_labels = [truth.classes.index(label) for label in truth.labels]
    if truth.task == "multiclass":
        got = got[:, :, [library.classes.index(name) for name in names]]
    elif truth.task == "binary":
        assert list(library.classes) == names
        expected = expected[:, :, 1] if expected.ndim == 3 else expected
    assert rows_of(got, got_labels) == rows_of(expected, expected_labels)


def rows_of(predictions, labels):
    """Each row's label with every model's values. Their order is free, but not their pairing."""
    by_row = np.moveaxis(predictions, 1, 0).reshape(len(labels), -1)
    return sorted(np.column_stack([labels, by_row]).tolist())
