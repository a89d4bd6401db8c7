"""Parsed JSON as tables: lists by model, records, nested objects and pandas' orients."""

from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from qprune.engine.recipe.inputs import parse_decimal
from qprune.errors import InputError, listing
from qprune.formats.readers.array_axes import Arrays, bare_column, sums_to_one
from qprune.formats.readers.objects import check_lengths, header, named_table, to_column
from qprune.formats.report import Report
from qprune.formats.tables.caps import CapUsage
from qprune.formats.tables.names import cell_text, header_key
from qprune.formats.tables.table import Column, File, Role, Table
from qprune.formats.tables.vocabulary import is_id_header, is_label_header, names_no_model
from qprune.text import is_storable, printable

_MODEL_KEYS = ("model", "model_name", "name")
_WRAPPERS = {"models", "data", "values", "outputs", "results", "rows", "records", "scores"}
_CLASS_KEYS = ("classes", "class_names")


def to_tables(file: File, document: Any, report: Report, usage: CapUsage) -> list[Table]:
    """The tables in a document: one, unless it lists models or gives each its own rows."""
    if isinstance(document, dict):
        return _from_object(file, document, report, usage)
    if not isinstance(document, list) or not document:
        raise InputError(f"{file.name} has no rows. Save it again with its rows.")
    if _lists_models(document):
        return _model_tables(file, document, report, usage)
    if isinstance(document[0], list):
        return [_from_lists(file, document, usage)]
    return [_table(file, columns_of(file.name, "", document, usage))]


def columns_of(source: str, name: str, value: Any, usage: CapUsage) -> list[Column]:
    """A list of values, of lists or of records; or an object of such lists."""
    name = _name(source, name)
    is_parsed = isinstance(value, list) and not usage.caps.ignores(name)
    if is_parsed and any(isinstance(row, dict) for row in value):
        if usage.caps.partly_read and name:
            value = [row if isinstance(row, dict) else None for row in value]
        value = _by_key(Column(source, name, np.empty(0)), value, usage)
    if isinstance(value, dict):
        fields = [c for key, own in value.items() for c in columns_of(source, key, own, usage)]
        return flatten_fields(name, fields) if name else fields
    column = to_column(source, name, value, usage.caps)
    usage.spend("cells", len(column) * column.width, source)
    return [column]


def flatten_fields(name: str, fields: list[Column]) -> list[Column]:
    """Probabilities by class as one column; any other fields as a column each."""
    if len(fields) > 1 and all(not f.is_text and f.width == 1 and len(f) for f in fields):
        # By name, so that the order of keys never matters.
        ordered = sorted(fields, key=lambda field: field.name)
        if len({len(field) for field in fields}) == 1:
            cells = np.column_stack([field.cells for field in ordered])
            if sums_to_one(cells, axis=1):
                classes = tuple(field.name for field in ordered)
                return [replace(fields[0], name=name, cells=cells, classes=classes)]
    if names_no_model(name) or header_key(name) in _WRAPPERS:
        return fields
    return [
        replace(field, name=name if names_no_model(field.name) else f"{name}_{field.name}")
        for field in fields
    ]


def _name(source: str, key: object) -> str:
    if not is_storable(name := cell_text(key)):
        raise InputError(
            f"{source}: the key {name!r} holds a NUL character or invalid Unicode (a lone "
            "surrogate). Remove that character."
        )
    return name


def _by_key(column: Column, records: list[Any], usage: CapUsage) -> dict[str, list[Any]]:
    for row, record in enumerate(records):
        if record is not None and not isinstance(record, dict):
            raise InputError(
                f"{column.place(row)} is not a JSON object, but other rows are. Give every row the "
                "same form."
            )
    records = [record or {} for record in records]
    keys = dict.fromkeys(chain.from_iterable(records))
    usage.check("cells", len(keys) * len(records), column.source)
    return {key: [record.get(key) for record in records] for key in keys}


def _table(file: File, columns: list[Column]) -> Table:
    if not columns:
        raise InputError(f"{file.name} holds no model. Add each model's predictions by name.")
    check_lengths(columns)
    return Table(file.name, columns, file.stem)


def _from_lists(file: File, rows: list[Any], usage: CapUsage) -> Table:
    """An array; or rows under a row of headers."""
    first = rows[0]
    named = all(isinstance(cell, str) for cell in first) and len(set(first)) == len(first)
    if named and len(rows) > 1 and isinstance(rows[1], list) and set(map(type, rows[1])) != {str}:
        return _from_split(file, {"columns": first, "data": rows[1:]}, usage)
    own = [columns_of(file.name, "", row, usage) for row in rows] if _is_deep(first) else None
    if own and all(len(columns) == 1 and not columns[0].is_text for columns in own):
        if len({columns[0].cells.shape for columns in own}) > 1:
            raise InputError(f"{file.name} has lists of different lengths. Make them equal.")
        array = np.stack([columns[0].cells for columns in own])
    elif (column := columns_of(file.name, "", rows, usage)[0]).is_text:
        return _table(file, [column])
    else:
        array = column.cells
    return Arrays(file.name, [bare_column(file.name, "", array, usage.caps)], file.stem)


def _is_deep(row: list[Any]) -> bool:
    return bool(row) and isinstance(row[0], list)


def _from_split(file: File, document: dict[str, Any], usage: CapUsage) -> Table:
    names, rows = document["columns"], document["data"]
    for at, row in enumerate(rows):
        if not isinstance(row, list) or len(row) != len(names):
            raise InputError(
                f"{file.name}, row {at + 1} is not a list of {len(names)} values. "
                "Give every row one value for each column."
            )
    pairs = [("", document["index"])] if "index" in document else []
    for at, name in enumerate(names):
        pairs.append(
            (header(tuple(name) if isinstance(name, list) else name), [r[at] for r in rows])
        )
    return _table(file, [c for name, own in pairs for c in columns_of(file.name, name, own, usage)])


def _model_key(record: Any) -> str | None:
    keys = [key for key in _MODEL_KEYS if isinstance(record, dict) and key in record]
    return next((key for key in keys if isinstance(record[key], str)), None)


def _lists_models(records: Any) -> bool:
    """Whether each record is a whole model, as {"name": "rf", "predictions": [...]} is."""
    if not isinstance(records, list) or not records or not all(map(_model_key, records)):
        return False
    distinct = len({record[_model_key(record)] for record in records}) == len(records)
    has_row_id = any(is_id_header(k) and not isinstance(v, list) for k, v in records[0].items())
    return distinct and not has_row_id and any(isinstance(v, list) for v in records[0].values())


def _model_tables(file: File, records: list[Any], report: Report, usage: CapUsage) -> list[Table]:
    usage.caps.check("models", len(records), file.name)
    tables = []
    for record in records:
        name = _name(file.name, record[_model_key(record)])
        own = _from_object(replace(file, name=f"{file.name}/{name}"), record, report, usage)
        tables += [replace(table, model=name) for table in own]
    return tables


def _from_object(
    file: File, document: dict[str, Any], report: Report, usage: CapUsage
) -> list[Table]:
    if isinstance(document.get("data"), list):
        if isinstance(document.get("columns"), list):
            return [_from_split(file, document, usage)]
        if "schema" in document or len(document) == 1:
            return to_tables(file, document["data"], report, usage)
    if not any(isinstance(value, list | dict) for value in document.values()):
        return [_from_scalars(file, document, usage)]
    report.layout = "mapping"
    options = document.get("options") or {}
    if not isinstance(options, dict):
        raise InputError(f"{file.name}: 'options' is not an object. Correct it, or remove it.")
    rest = {key: value for key, value in document.items() if key != "options"}
    for key in _CLASS_KEYS:
        if isinstance(rest.get(key), list):
            options = {"classes": [cell_text(name) for name in rest.pop(key)], **options}
    if "predictions" in rest and isinstance(rest.get("quantiles"), list):
        options = {"quantiles": rest.pop("quantiles"), **options}
    if _is_request(rest):
        return [replace(_from_request(file, rest, usage), options=options)]
    model = _name(file.name, rest.pop(named)) if (named := _model_key(rest)) else None
    if scalars := [key for key, value in rest.items() if not isinstance(value, list | dict)]:
        report.warn(
            "left_out",
            f"{listing(map(printable, scalars))} in {file.name} went unused, because a single "
            "value cannot be a column. Send settings as options.",
        )
    rest = {key: value for key, value in rest.items() if key not in scalars}
    tables = _from_members(file, rest, report, usage)
    if model is not None:
        tables = [replace(table, model=model, whole=True) for table in tables]
    return [replace(table, options=options) for table in tables]


def _from_scalars(file: File, document: dict[str, Any], usage: CapUsage) -> Table:
    """A pandas Series, which has its index for keys; or a single record."""
    if document and all(parse_decimal(key) is not None for key in document):
        lists = {"": list(document), "prediction": list(document.values())}
        index, values = columns_of(file.name, "", lists, usage)
        return _table(file, [index, values])
    return _table(file, columns_of(file.name, "", [document], usage))


def _is_request(document: dict[str, Any]) -> bool:
    models = document.get("predictions")
    if not isinstance(models, dict) or not set(document) <= {"predictions", "labels"}:
        return False
    lists = all(isinstance(v, list) and not (v and isinstance(v[0], dict)) for v in models.values())
    return lists and not isinstance(document.get("labels"), dict)


def _from_request(file: File, document: dict[str, Any], usage: CapUsage) -> Table:
    table = named_table(file.name, document["predictions"], usage.caps)
    usage.spend("cells", sum(len(c) * c.width for c in table.columns), file.name)
    roles: dict[Role, Column] = {}
    if document.get("labels") is not None:
        roles["label"] = to_column(file.name, "labels", document["labels"], usage.caps)
    return replace(table, roles=roles)


def _from_members(
    file: File, members: dict[str, Any], report: Report, usage: CapUsage
) -> list[Table]:
    """An object whose members are columns, rows or models with rows of their own."""
    parsed = [v for k, v in members.items() if not (isinstance(v, dict) and usage.caps.ignores(k))]
    if parsed and all(map(_is_by_row, parsed)):
        if (
            len(members) == 1
            and names_no_model(key := next(iter(members)))
            and _is_nested(members[key])
        ):
            return _from_members(file, members[key], report, usage)
        return [_from_indexed(file, members, report, usage)]
    tables, columns = [], []
    for key, value in members.items():
        name = _name(file.name, key)
        if _lists_models(value):
            tables += _model_tables(file, value, report, usage)
        elif _has_own_ids(value) and len(members) > 1:
            own = replace(file, name=f"{file.name}/{name}")
            tables.append(replace(_table(own, columns_of(own.name, "", value, usage)), model=name))
        else:
            columns += columns_of(file.name, "" if _has_own_ids(value) else name, value, usage)
    if not tables:
        return [_table(file, columns)]
    if columns and all(_has_role(column.name) for column in columns):
        return [replace(_table(file, columns), model="labels"), *tables]
    return [_table(file, columns), *tables] if columns else tables


def _is_nested(value: dict[str, Any]) -> bool:
    return all(isinstance(own, dict) for own in value.values()) and not all(
        map(parse_decimal, value)
    )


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
    try:
        array = np.array(items, np.float64)
    except (ValueError, TypeError, OverflowError):
        return False
    if array.ndim != 2 or sums_to_one(array, 0):
        return False
    return sums_to_one(array, 1) or array.shape[0] > array.shape[1]


def _from_indexed(file: File, members: dict[str, Any], report: Report, usage: CapUsage) -> Table:
    """pandas' orients `columns`, {column: {row: value}}, and `index`, {row: {column: value}}."""
    inner = list(dict.fromkeys(chain.from_iterable(members.values())))
    usage.check("cells", len(inner) * len(members), file.name)

    def likeness_to_rows(keys: list[str]) -> tuple[bool, bool, int]:
        headers = any(
            header_key(key) and (is_label_header(key) or header_key(key) == "id") for key in keys
        )
        return not headers, all(parse_decimal(key) is not None for key in keys), len(keys)

    if likeness_to_rows(list(members)) > likeness_to_rows(inner):
        ids, records = list(members), list(members.values())
    else:
        ids = inner
        records = [{key: own.get(row) for key, own in members.items()} for row in inner]
    report.note(f"Keys such as {ids[0]!r} in {file.name} were read as row ids.")
    index = to_column(file.name, "", ids, usage.caps)
    return _table(file, [index, *columns_of(file.name, "", records, usage)])
