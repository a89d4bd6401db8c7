"""Names for models that their columns do not name, from their files, folders and sheets."""

import re
from collections import Counter

from qprune.engine.recipe.inputs import normalise_name
from qprune.formats.tables.table import Table
from qprune.formats.tables.vocabulary import RUN_FILES

_FILLER = re.compile(
    r"(?<![^\W_])(oof|out_of_folds?|cv|holdout|val|valid|validation|test|new|pred|preds|predictions?"
    r"|prob|probs|probas?|probabilities|submission|sub)(?![^\W_])"
)
_FOLD = re.compile(r"(?i)[-_. ]?(?<![^\W_])fold[-_ ]?\d+(?![^\W_])")
_PACKED = re.compile(r"(?i)(\.(csv|tsv|txt|jsonl?|parquet|npy|gz))+$")


def model_stem(name: str) -> str:
    """What `oof_rf` and `rf_test` have in common."""
    return re.sub(r"[\W_]+", "_", _FILLER.sub("", normalise_name(name))).strip("_")


def folders(table: Table) -> list[str]:
    """The folders around a table's file, outermost first."""
    return re.split(r"[/\\]", table.source.split(" (model ")[0].rstrip("/"))[:-1]


def place_names(table: Table) -> list[str]:
    """Names from where a table lies, the shortest first."""
    stem, above = _PACKED.sub("", table.model or ""), folders(table)
    steps = [*above, stem]
    if above and (RUN_FILES.fullmatch(table.model or "") or not model_stem(stem)):
        steps = above
    elif above and not model_stem(_FOLD.sub("", stem)):
        steps = [*above[:-1], f"{above[-1]}/{stem}"]
    return ["/".join(steps[-depth:]) for depth in range(1, len(steps) + 1)]


def candidate_names(table: Table) -> list[str]:
    """The names that a table's one model could have, the plainest first."""
    places = place_names(table)
    if not table.variant:
        return places
    placed = [f"{place}_{table.variant}" for place in places]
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
    exact: dict[str, list[Table]] = {}
    near: dict[str, list[Table]] = {}
    for table in (table for table in tables if table.model is not None or table.variant):
        names = candidate_names(table)
        if table.alias:
            names += [table.alias, *(f"{place}_{table.alias}" for place in place_names(table))]
        for name in {*names, *map(without_fold, names)}:
            exact.setdefault(name, []).append(table)
        for name in set(map(model_stem, names)) - {""}:
            near.setdefault(name, []).append(table)
    cores = Counter(map(model_stem, members))
    return {
        member: exact.get(member)
        or (near.get(model_stem(member), []) * (cores[model_stem(member)] == 1))
        for member in members
    }
