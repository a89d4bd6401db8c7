"""Names for models that their columns do not name, from their files, folders and sheets."""

import re
from collections import Counter, defaultdict
from dataclasses import replace

from qprune.engine.recipe.inputs import normalise_name
from qprune.errors import InputError, listing
from qprune.formats.layouts.joining import chain_folds
from qprune.formats.report import Report
from qprune.formats.tables.table import LibraryPart, Table
from qprune.formats.tables.vocabulary import RUN_FILES, names_no_model

_FILLER = re.compile(
    r"(?<![^\W_])(oof|out_of_folds?|cv|holdout|val|valid|validation|test|new|pred|preds|predictions?"
    r"|prob|probs|probas?|probabilities|submission|sub)(?![^\W_])"
)
_FOLD = re.compile(r"(?i)[-_. ]?(?<![^\W_])fold[-_ ]?\d+(?![^\W_])")
_PACKED = re.compile(r"(?i)(\.(csv|tsv|txt|jsonl?|parquet|npy|gz))+$")


def name_models(tables: dict[LibraryPart, Table], report: Report) -> list[LibraryPart]:
    """The parts, with each model's folds concatenated and a name for every model."""
    headers = Counter(part.models[0].name for part in tables if len(part.models) == 1)
    choices: dict[LibraryPart, list[str]] = {}
    keys = {part: tuple(model.name for model in part.models) for part in tables}
    for part, table in tables.items():
        if not _has_name(table):
            continue
        nameless = [model for model in part.models if names_no_model(model.name)]
        is_one = table.whole or any(len(tables) > 1 or model.width > 1 for model in nameless)
        if is_one and len(part.models) > 1:
            raise InputError(
                f"{table.source} seems to hold one model, but has the columns "
                f"{listing(m.name or ', '.join(m.classes or ()) for m in part.models)}. List "
                "those that are not its predictions in the option `ignore_columns`."
            )
        header = part.models[0].name
        if is_one or (len(part.models) == 1 and (not header or headers[header] > 1)):
            choices[part] = candidate_names(table)
            keys[part] = without_fold(choices[part][0]), table.alias
            if not table.headed:
                report.note("A model whose columns do not name it was named after its file.")
            report.layout = "file per model" if report.layout == "wide" else report.layout
    chained = chain_folds(keys, report)
    unnamed = {
        part: choices[first] if part is first else list(map(without_fold, choices[first]))
        for first, part in chained.items()
        if first in choices
    }
    for part, name in zip(unnamed, distinct_names(list(unnamed.values())), strict=True):
        if name not in unnamed[part]:
            report.note(
                "Several files have the same name, so their models were numbered in order. To name "
                "the models after their folders, send the folders in a zip."
            )
        part.models = [replace(part.models[0], name=name)]
    return list(chained.values())


def file_names(tables: list[Table]) -> list[str]:
    """A name for each table's model, which the files of its folds share."""
    names = distinct_names([candidate_names(table) for table in tables])
    return [without_fold(name) or "model" for name in names]


def _has_name(table: Table) -> bool:
    return table.model is not None or bool(table.variant)


def model_stem(name: str) -> str:
    """What `oof_rf` and `rf_test` have in common."""
    return re.sub(r"[\W_]+", "_", _FILLER.sub("", normalise_name(name))).strip("_")


def place_names(table: Table) -> list[str]:
    """Names from where a table lies, the shortest first."""
    stem = _PACKED.sub("", table.model or "")
    above = re.split(r"[/\\]", table.source.split(" (model ")[0].rstrip("/"))[:-1]
    steps = [*above, stem]
    if above and (RUN_FILES.fullmatch(table.model or "") or not model_stem(stem)):
        steps = above
    elif above and not model_stem(_FOLD.sub("", stem)):
        steps = [*above[:-1], f"{above[-1]}/{stem}"]
    return ["/".join(steps[-depth:]) for depth in range(1, len(steps) + 1)]


def candidate_names(table: Table) -> list[str]:
    """The names that a table's one model could have, the plainest first."""
    places = place_names(table)
    placed = [f"{place}_{table.variant}" for place in places] if table.variant else places
    return [table.variant, table.alias, *placed] if table.headed else placed


def without_fold(name: str) -> str:
    """The name that the files of one model's folds share."""
    return _FOLD.sub("", name).strip("/") or name


def distinct_names(choices: list[list[str]]) -> list[str]:
    """The first of each model's names that no other model has."""
    names = [own[0] for own in choices]
    for depth in range(1, max(map(len, choices), default=0)):
        counts = Counter(names)
        names = [
            own[min(depth, len(own) - 1)] if counts[name] > 1 else name
            for name, own in zip(names, choices, strict=True)
        ]
    # Files sent without their folders may all be `oof.csv`.
    counts, seen = Counter(names), Counter[str]()
    for i, name in enumerate(names):
        if counts[name] > 1 and (not model_stem(name) or RUN_FILES.fullmatch(name)):
            seen[name] += 1
            names[i] = f"{name}_{seen[name]}"
    return names


def find_owners(tables: list[Table], members: list[str]) -> dict[str, list[Table]]:
    """The tables of new rows that are named for each member, exactly or else nearly."""
    exact, near = defaultdict(list), defaultdict(list)
    stems = Counter(map(model_stem, members))
    for table in filter(_has_name, tables):
        names = candidate_names(table)
        if table.alias:
            names += [table.alias, *(f"{place}_{table.alias}" for place in place_names(table))]
        for name in {*names, *map(without_fold, names)}:
            exact[name].append(table)
        for stem in {stem for stem in map(model_stem, names) if stem and stems[stem] == 1}:
            near[stem].append(table)
    return {member: exact[member] or near[model_stem(member)] for member in members}
