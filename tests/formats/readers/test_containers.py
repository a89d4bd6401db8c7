"""Every container gives the same library, within the caps, however it is damaged."""

import bz2
import gzip
import io
import json
import lzma
import pickle
import tarfile
import zipfile
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from qprune.errors import InputError
from qprune.formats.options import Options
from qprune.formats.pipeline import read_values
from qprune.formats.tables.caps import Caps, TooLargeError
from tests.formats.uploads import file

CLASSES = ["cat", "dog", "eel"]
Y = CLASSES * 4
IDS = list(range(130, 10, -10))
P = np.random.default_rng(0).multinomial(61, [1 / 3] * 3, (2, 12)) / 64 + 1 / 64
MODELS = dict(zip(["nb", "rf"], P, strict=True))
WIDE = pd.DataFrame(
    {"y": Y} | {f"{m}_{c}": p[:, k] for m, p in MODELS.items() for k, c in enumerate(CLASSES)},
    index=IDS,
)
CSV = WIDE.to_csv().encode()


def saved(save, *args, **kwargs):
    stream = io.BytesIO()
    save(stream, *args, **kwargs)
    return stream.getvalue()


def zipped(files):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, data in files.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)
    return stream.getvalue()


def tarred(files):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as archive:
        for name, data in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return stream.getvalue()


def parquet(columns):
    return saved(lambda stream: pq.write_table(pa.table(columns), stream))


def arrow(columns, new=pa.ipc.new_file):
    table, stream = pa.table(columns), io.BytesIO()
    with new(stream, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write_table(table)
    return stream.getvalue()


def xlsx(sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return saved(book.save)


def by_model(cells):
    return {"y": Y} | {name: cells(p) for name, p in MODELS.items()}


def keyed(p):
    return [dict(reversed(list(zip(CLASSES, row, strict=True)))) for row in p.tolist()]


def spark(p):
    dense = [{"type": 1, "size": None, "indices": None, "values": row} for row in p.tolist()]
    return [{"type": 0, "size": 3, "indices": [0, 1, 2], "values": p[0].tolist()}, *dense[1:]]


def per_model(name):
    frames = {m: pd.DataFrame(p, columns=CLASSES).assign(y=Y) for m, p in MODELS.items()}
    return {name.format(m): frame.to_csv(index=False).encode() for m, frame in frames.items()}


LISTS = by_model(np.ndarray.tolist)
LEVELS = pd.concat({m: pd.DataFrame(p, IDS, CLASSES) for m, p in MODELS.items()}, axis=1)
FILES = {
    **{f"json {o}": WIDE.to_json(orient=o) for o in ["columns", "index", "records", "split"]},
    "json table": WIDE.to_json(orient="table"),
    "json lines": WIDE.to_json(orient="records", lines=True),
    "json lists": json.dumps(LISTS),
    "json rows by class": json.dumps(by_model(keyed)),
    "json lists by class": json.dumps(
        by_model(lambda p: dict(zip(CLASSES, p.T.tolist(), strict=True)))
    ),
    "json nested records": "\n".join(
        json.dumps({"y": y, "predictions": {m: keyed(p)[i] for m, p in MODELS.items()}})
        for i, y in enumerate(Y)
    ),
    "json list of models": json.dumps(
        {"y": Y, "models": [{"name": m, "predictions": LISTS[m]} for m in MODELS]}
    ),
    "json rows under headers": json.dumps([list(WIDE), *WIDE.to_numpy().tolist()]),
    "json table by model": json.dumps(
        {"id": IDS, "y": Y} | {m: {"id": IDS[::-1], "proba": LISTS[m][::-1]} for m in MODELS}
    ),
    "parquet index": WIDE.to_parquet(),
    "parquet levels": pd.concat([LEVELS, pd.DataFrame({("y", ""): Y}, IDS)], axis=1).to_parquet(),
    "parquet lists": parquet(LISTS | {"y": pa.array(Y).dictionary_encode()}),
    "parquet structs": parquet(by_model(keyed)),
    "parquet vectors": parquet(by_model(spark)),
    "parquet decimals": parquet(by_model(lambda p: [list(map(Decimal, row)) for row in p])),
    "arrow": arrow(by_model(lambda p: pa.array(p.tolist(), pa.list_(pa.float32(), 3)))),
    "arrow stream": arrow(LISTS | {"y": pa.array(Y).dictionary_encode()}, pa.ipc.new_stream),
    "npz by model": saved(np.savez_compressed, y_true=Y, **MODELS),
    "npz coded labels": saved(np.savez, y=[0, 1, 2] * 4, classes=CLASSES, **MODELS),
    "npz rows first": saved(np.savez, oof=P.swapaxes(0, 1), models=list(MODELS), y=Y),
    "npy in folders": zipped(
        {f"run/{k}.npy": saved(np.save, v) for k, v in by_model(np.float16).items()}
    ),
    "xlsx": xlsx({"all": [["Results"], [], list(WIDE), *WIDE.to_numpy().tolist()]}),
    "xlsx sheets": xlsx(
        {"about": [["Saved on Monday"], ["Ask the team"]]}
        | {m: [[*CLASSES, "y"], *zip(*p.T, Y, strict=True)] for m, p in MODELS.items()}
    ),
    "gzip": gzip.compress(CSV, mtime=0),
    "bzip2": bz2.compress(CSV),
    "xz": lzma.compress(CSV),
    "zstd": pa.compress(CSV, "zstd", asbytes=True),
    "tar": tarred(per_model("./{}.csv") | {"._rf.csv": b"\0\5"}),
    "nested": zipped({"in.tgz": gzip.compress(tarred(per_model("{}/oof.csv")), mtime=0)}),
    "parts": zipped(
        {
            f"{m}/part-{i}.parquet": parquet({"label": Y[rows], "probability": spark(p[rows])})
            for m, p in MODELS.items()
            for i, rows in [(10, slice(5, None)), (9, slice(5))]
        }
        | {"rf/_SUCCESS": b""}
    ),
    "other files": zipped(
        per_model("{}.csv")
        | {"README.md": "# Run", "rf.pkl": pickle.dumps(1), "roc.png": b"\x89PNG"}
        | {"status.txt": "ALL OK!", "params.json": '{"depth": 3, "eta": 0.1}'}
        | {"config.json": '{"layers": [64, 32], "metrics": ["auc"]}'}
    ),
    "mljar": zipped(
        per_model("run/{}/predictions_out_of_folds.csv")
        | {"run/rf/errors.txt": "", "run/folds/fold_0.npy": saved(np.save, np.arange(5))}
    ),
}


def read(data, labels=None, **caps):
    return read_values([file("up", data)], labels and file("y", labels), Options(), Caps(**caps))


def assert_is_the_library(library):
    rows = {
        (library.classes[label], *library.predictions[np.argsort(library.models), i].ravel())
        for i, label in enumerate(library.labels)
    }
    assert rows == {(y, *P[:, i].ravel()) for i, y in enumerate(Y)}


@pytest.mark.parametrize("kind", FILES)
def test_every_container_gives_the_same_library(kind):
    library = read(FILES[kind]).library
    assert sorted(library.models) == list(MODELS)
    assert_is_the_library(library)


@pytest.mark.parametrize("axes", [(0, 1, 2), (1, 0, 2), (0, 2, 1), (1, 2, 0), (2, 1, 0)])
def test_the_labels_find_the_axes_of_an_array(axes):
    array = np.asfortranarray(P.transpose(axes), ">f4")
    assert_is_the_library(read(saved(np.save, array), saved(np.save, Y)).library)


def test_a_json_array_is_read_as_an_array():
    assert_is_the_library(read(json.dumps(P.tolist()), json.dumps(Y)).library)


def test_a_part_with_only_whole_numbers_does_not_hide_the_decimal_comma():
    parts = {"a/part-0.csv": "y;rf\n1;1\n2;3\n", "a/part-1.csv": "y;rf\n4;1,125\n5;2,375\n"}
    assert read(zipped(parts)).library.predictions.tolist() == [[1, 3, 1.125, 2.375]]


def test_a_folder_and_a_list_of_paths_are_read(tmp_path):
    for name, data in per_model("{}/oof.csv").items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_bytes(data)
    for paths in (tmp_path, sorted(tmp_path.glob("*/*.csv"))):
        assert list(read_values(paths, None, Options()).library.models) == list(MODELS)


REFUSED = {
    "up is a pickle": pickle.dumps(LISTS),
    "rf.pkl is a pickle": zipped({"rf.pkl": pickle.dumps(LISTS)}),
    "a picture": b"\x89PNG",
    "knn.csv is empty": zipped(per_model("{}.csv") | {"knn.csv": b""}),
    "its end is missing": tarred({"a.csv": CSV, "b.csv": CSV})[: 1024 + len(CSV) // 512 * 512],
    "row 2 has 1 values": parquet({"y": [0, 1], "rf": [[0.5, 0.5], [1.0]]}),
    "row 2: the value is missing": parquet({"y": [0, 1], "rf": [[0.5, 0.5], None]}),
    "is not text": parquet({"y": ["a", "b"], "rf": [{"a": 0.5, "b": 0.5, "c\0": 0}] * 2}),
    "differ in name": zipped({"a/part-0.csv": "y,a\n1,0.5\n", "a/part-1.csv": "y,b\n0,0.5\n"}),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_refusal_names_the_cause(message):
    with pytest.raises(InputError, match=message):
        read(REFUSED[message])


def far_cell():
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["Z10000"] = 1
    return saved(book.save)


LONG = pa.DictionaryArray.from_arrays([0] * 1000, ["x" * 1000])
BOMBS = {
    "gzip": ("unpacked_bytes", gzip.compress(bytes(10**6))),
    "zip": ("unpacked_bytes", zipped({f"{i}.csv": CSV for i in range(300)})),
    "arrow": ("unpacked_bytes", arrow({"a": np.zeros(10**5)})),
    "parquet": ("unpacked_bytes", parquet({"a": LONG})),
    "records": ("cells", json.dumps([{f"k{i}": 1} for i in range(400)])),
    "xlsx": ("cells", far_cell()),
}


@pytest.mark.parametrize("kind", BOMBS)
def test_a_small_file_cannot_unpack_past_a_cap(kind):
    cap, data = BOMBS[kind]
    with pytest.raises(TooLargeError, match=f"QPRUNE_MAX_{cap.upper()}"):
        read(data, **{cap: 100_000})


@pytest.mark.parametrize(("cap", "most"), [("nesting", 3), ("files", 4)])
def test_nested_archives_share_one_budget(cap, most):
    assert_is_the_library(read(FILES["nested"], **{cap: most}).library)
    with pytest.raises(TooLargeError, match=cap):
        read(FILES["nested"], **{cap: most - 1})


def altered(data, random):
    data = bytearray(data.encode() if isinstance(data, str) else data)
    if random.random() < 0.25:
        return bytes(data[: random.integers(len(data) + 1)])
    for at in random.integers(len(data), size=random.integers(1, 4)) if data else ():
        data[at] = random.choice([random.integers(256), data[random.integers(len(data))]])
    return bytes(data)


def damaged(data, random):
    """Half of the zips are altered inside, where no checksum gives the damage away."""
    if data[:2] != b"PK" or random.random() < 0.5:
        return altered(data, random)
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    name = random.choice(list(files))
    return zipped(files | {name: altered(files[name], random)})


@pytest.mark.parametrize("kind", FILES)
def test_a_damaged_file_gives_a_library_or_an_input_error(kind):
    random, refusals = np.random.default_rng(0), 0
    for _ in range(40):
        try:
            assert np.isfinite(read(damaged(FILES[kind], random)).library.predictions).all()
        except InputError:
            refusals += 1
    assert refusals
