"""JSON and JSON Lines as tables: lists by model, records, nested objects and pandas' orients."""

import re
from dataclasses import replace
from itertools import chain, pairwise
from typing import Any

import jiter
import numpy as np

from qprune.engine.recipe.inputs import parse_decimal
from qprune.errors import InputError
from qprune.formats.readers.array_axes import bare_arrays, sums_to_one
from qprune.formats.readers.input_file import InputFile
from qprune.formats.readers.objects import as_floats, header, named_table
from qprune.formats.readers.skipping import NotATableError
from qprune.formats.tables.caps import TooLargeError
from qprune.formats.tables.names import cell_text, header_key
from qprune.formats.tables.table import Column, Table
from qprune.formats.tables.vocabulary import is_id_header, is_label_header, names_no_model
from qprune.text import check_text, printable

JSON_START = re.compile(rb'\s*(\{\s*["}]|\[\s*([\[\]{"\d-]|true|false|null|NaN))')
_DOCUMENT = re.compile(
    rb'(?:[^"\]}]++|"(?:[^"\\]++|\\.)*+"|[\]}](?!\s*[\[{]))*+(?:[\]}]\s*|.*)', re.DOTALL
)
"""Up to where, outside strings, one bracket closes and the next opens with no comma between."""
_VALUE_BYTES, _CONTAINER_BYTES = 32, 128
"""About what Python takes for a parsed value, and for a list or an object."""
_FEWEST_ROWS = 10
_WRAPPERS = {"models", "data", "values", "outputs", "results", "rows", "records", "scores"}


def read_json(file: InputFile) -> list[Table]:
    """The tables in a JSON document, or in several that follow one another."""
    data = file.stream.read()
    values, containers = data.count(b","), data.count(b"[") + data.count(b"{")
    file.check("cells", values)
    file.check("unpacked_bytes", values * _VALUE_BYTES + containers * _CONTAINER_BYTES)
    document = _parse(file.name, data)
    try:
        return _tables(file, document)
    except RecursionError:
        raise InputError(f"{file.name} is nested too deeply. Save a list for each model.") from None
    except InputError as error:
        if isinstance(error, TooLargeError) or _has_rows(document):
            raise
        raise NotATableError(str(error)) from None


def _parse(name: str, data: bytes) -> Any:
    starts = [0, *(found.end() for found in _DOCUMENT.finditer(data) if found.end() < len(data))]
    documents = []
    for start, end in pairwise([*starts, len(data)]):
        try:
            documents.append(jiter.from_json(data[start:end], catch_duplicate_keys=True))
        except ValueError as error:
            line = data.count(b"\n", 0, start) + 1
            raise InputError(
                f"{name} is not valid JSON or JSON Lines. In the document that starts on line "
                f"{line:,}: {printable(str(error))}. Correct it, or send CSV."
            ) from None
    return documents[0] if len(documents) == 1 else documents


def _has_rows(value: Any, depth: int = 3) -> bool:
    """Whether something near the top is long and uniform, as a file of settings is not."""
    if not isinstance(value, list | dict):
        return False
    items = list(value.values()) if isinstance(value, dict) else value
    alike = isinstance(value, list) or len(set(map(type, items))) == 1
    if len(items) >= _FEWEST_ROWS and alike and not all(isinstance(item, str) for item in items):
        return True
    return depth > 0 and any(_has_rows(item, depth - 1) for item in items)


def _tables(file: InputFile, document: Any) -> list[Table]:
    """The tables in a document: one, unless it lists models or gives each its own rows."""
    if isinstance(document, dict):
        return _from_object(file, document)
    if not isinstance(document, list) or not document:
        raise InputError(f"{file.name} has no rows. Save it again with its rows.")
    if _lists_models(document):
        file.check("models", len(document))
        return [
            replace(table, model=name)
            for record, name in zip(document, map(_model_name, document), strict=True)
            for table in _from_object(file.inside(name or ""), record)
        ]
    if isinstance(document[0], list):
        return [_from_lists(file, document)]
    return [_table(file, columns_of(file, "", document))]


def columns_of(file: InputFile, key: object, value: Any) -> list[Column]:
    """A list of values, of lists or of records; or an object of such lists."""
    name = header(key)
    is_parsed = isinstance(value, list) and not file.caps.ignores(name)
    if is_parsed and any(isinstance(row, dict) for row in value):
        value = _by_key(file, name, value)
    if isinstance(value, dict):
        fields = [column for field in value.items() for column in columns_of(file, *field)]
        return flatten_fields(name, fields) if name else fields
    column = file.column(name, value)
    file.spend("cells", len(column) * column.width)
    return [column]


def flatten_fields(name: str, fields: list[Column]) -> list[Column]:
    """Probabilities by class as one column; any other fields as a column each."""
    # By name, so that the order of keys never matters.
    numbers = sorted((f for f in fields if not f.is_text and f.width == 1), key=lambda f: f.name)
    if len(numbers) == len(fields) > 1 and len(set(map(len, fields))) == 1:
        cells = np.column_stack([field.cells for field in numbers])
        if sums_to_one(cells, axis=1):
            column = Column(fields[0].source, name, cells, tuple(field.name for field in numbers))
            check_text(f"{column.place()}, classes", column.classes)
            return [column]
    if names_no_model(name) or header_key(name) in _WRAPPERS:
        return fields
    return [replace(f, name=name if names_no_model(f.name) else f"{name}_{f.name}") for f in fields]


def _by_key(file: InputFile, name: str, rows: list[Any]) -> dict[str, list[Any]]:
    """Records as a list for each key."""
    odd = [at for at, row in enumerate(rows) if row is not None and not isinstance(row, dict)]
    if odd and not (file.caps.partly_read and name):
        raise InputError(
            f"{Column(file.name, name, ()).place(odd[0])} is not a JSON object, but other rows "
            "are. Give every row the same form."
        )
    records = [row if isinstance(row, dict) else {} for row in rows]
    keys = dict.fromkeys(chain.from_iterable(records))
    file.check("cells", len(keys) * len(records))
    return {key: [record.get(key) for record in records] for key in keys}


def _table(file: InputFile, columns: list[Column]) -> Table:
    if not columns:
        raise InputError(f"{file.name} holds no model. Add each model's predictions by name.")
    return file.table(columns)


def _from_lists(file: InputFile, rows: list[Any]) -> Table:
    """An array; or rows under a row of headers."""
    first = rows[0]
    named = all(isinstance(cell, str) for cell in first) and len(set(first)) == len(first)
    if named and len(rows) > 1 and isinstance(rows[1], list) and set(map(type, rows[1])) != {str}:
        return _from_split(file, {"columns": first, "data": rows[1:]})
    if first and isinstance(first[0], list):
        own = [column for row in rows for column in columns_of(file, "", row)]
        if any(c.is_text or c.cells.shape != own[0].cells.shape for c in own):
            raise InputError(f"{file.name} has words or unequal lists. Save an array of numbers.")
        return bare_arrays(file, {"": np.stack([column.cells for column in own])})
    column = columns_of(file, "", rows)[0]
    return file.table([column]) if column.is_text else bare_arrays(file, {"": column.cells})


def _from_split(file: InputFile, document: dict[str, Any]) -> Table:
    names, rows = document["columns"], document["data"]
    for at, row in enumerate(rows):
        if not isinstance(row, list) or len(row) != len(names):
            raise InputError(
                f"{file.name}, row {at + 1} is not a list of {len(names)} values. "
                "Give every row one value for each column."
            )
    columns = columns_of(file, "", document["index"]) if "index" in document else []
    for at, name in enumerate(names):
        columns += columns_of(file, name, [row[at] for row in rows])
    return _table(file, columns)


def _model_name(record: Any) -> str | None:
    names = map(record.get, ("model", "model_name", "name")) if isinstance(record, dict) else ()
    return next((name.strip() for name in names if isinstance(name, str)), None)


def _lists_models(records: Any) -> bool:
    """Whether each record is a whole model, as {"name": "rf", "predictions": [...]} is."""
    if not isinstance(records, list) or not records or _model_name(records[0]) is None:
        return False
    distinct = len(set(map(_model_name, records)) - {None}) == len(records)
    has_row_id = any(is_id_header(k) and not isinstance(v, list) for k, v in records[0].items())
    return distinct and not has_row_id and any(isinstance(v, list) for v in records[0].values())


def _from_object(file: InputFile, document: dict[str, Any]) -> list[Table]:
    if isinstance(document.get("data"), list):
        if isinstance(document.get("columns"), list):
            return [_from_split(file, document)]
        if "schema" in document or len(document) == 1:
            return _tables(file, document["data"])
    if not any(isinstance(value, list | dict) for value in document.values()):
        # A pandas Series has its index for keys. Anything else is a single record.
        series = {"": list(document), "prediction": list(document.values())}
        is_series = document and _are_numbers(document)
        return [_table(file, columns_of(file, "", series if is_series else [document]))]
    file.report.layout = "mapping"
    rest = dict(document)
    if not isinstance(options := rest.pop("options", None) or {}, dict):
        raise InputError(f"{file.name}: 'options' is not an object. Correct it, or remove it.")
    for key in ("classes", "class_names"):
        if isinstance(rest.get(key), list):
            options = {"classes": [cell_text(name) for name in rest.pop(key)], **options}
    if "predictions" in rest and isinstance(rest.get("quantiles"), list):
        options = {"quantiles": rest.pop("quantiles"), **options}
    if _is_request(rest):
        table = named_table(file.name, rest["predictions"], file.caps)
        file.spend("cells", sum(len(column) * column.width for column in table.columns))
        if rest.get("labels") is not None:
            table.roles["label"] = file.column("labels", rest["labels"])
        return [replace(table, options=options)]
    model = _model_name(rest)
    members = {key: value for key, value in rest.items() if isinstance(value, list | dict)}
    file.warn_of_single_values(
        [k for k in rest if k not in members and cell_text(rest[k]) != model]
    )
    tables = [replace(table, options=options) for table in _from_members(file, members)]
    return tables if model is None else [replace(t, model=model, whole=True) for t in tables]


def _is_request(document: dict[str, Any]) -> bool:
    """Whether it is like the API's body, where every key of `predictions` is a model."""
    models = document.get("predictions")
    if not isinstance(models, dict) or not set(document) <= {"predictions", "labels"}:
        return False
    lists = all(isinstance(v, list) and not (v and isinstance(v[0], dict)) for v in models.values())
    return lists and not isinstance(document.get("labels"), dict)


def _from_members(file: InputFile, members: dict[str, Any]) -> list[Table]:
    """An object whose members are columns, rows or models with rows of their own."""
    parsed = [v for k, v in members.items() if not (isinstance(v, dict) and file.caps.ignores(k))]
    if parsed and all(map(_is_by_row, parsed)):
        inner = parsed[0]
        is_nested = all(isinstance(own, dict) for own in inner.values()) and not _are_numbers(inner)
        is_wrapper = len(members) == 1 and names_no_model(*members) and is_nested
        return _from_members(file, inner) if is_wrapper else [_from_indexed(file, members)]
    tables, columns = [], []
    for key, value in members.items():
        if _lists_models(value):
            tables += _tables(file, value)
        elif _has_own_ids(value) and len(members) > 1:
            own = file.inside(key.strip())
            tables.append(replace(_table(own, columns_of(own, "", value)), model=key.strip()))
        else:
            columns += columns_of(file, "" if _has_own_ids(value) else key, value)
    if tables and columns and all(_has_role(column.name) for column in columns):
        return [replace(file.table(columns), model="labels"), *tables]
    return [_table(file, columns), *tables] if columns or not tables else tables


def _are_numbers(keys: dict[str, Any]) -> bool:
    return all(parse_decimal(key) is not None for key in keys)


def _has_own_ids(value: Any) -> bool:
    keys = value[0] if isinstance(value, list) and value else value
    return isinstance(keys, dict) and any(map(_has_role, keys))


def _has_role(key: str) -> bool:
    return is_id_header(key) or is_label_header(key)


def _is_by_row(value: Any) -> bool:
    """Whether an object has a value for each row or column, rather than lists of rows."""
    if not isinstance(value, dict) or not value:
        return False
    items = list(value.values())
    if all(isinstance(item, dict) for item in items):
        return len(items) > len(items[0]) or not any(isinstance(v, list) for v in items[0].values())
    if not all(isinstance(item, list) for item in items):
        return True
    if any(_has_role(key) or names_no_model(key) for key in value):
        return False
    if (array := as_floats(items)) is None or array.ndim != 2 or sums_to_one(array, 0):
        return False
    return sums_to_one(array, 1) or len(array) > len(array.T)


def _from_indexed(file: InputFile, members: dict[str, Any]) -> Table:
    """pandas' orients `columns`, {column: {row: value}}, and `index`, {row: {column: value}}."""
    inner = dict.fromkeys(chain.from_iterable(members.values()))
    file.check("cells", len(inner) * len(members))

    def likeness_to_rows(keys: dict[str, Any]) -> tuple[bool, bool, int]:
        has_headers = any(is_label_header(key) or header_key(key) == "id" for key in keys)
        return not has_headers, _are_numbers(keys), len(keys)

    rows = members
    if likeness_to_rows(members) <= likeness_to_rows(inner):
        rows = {row: {key: own.get(row) for key, own in members.items()} for row in inner}
    file.report.note(f"Keys such as {next(iter(rows))!r} in {file.name} were read as row ids.")
    return file.table([file.column("", list(rows)), *columns_of(file, "", list(rows.values()))])
