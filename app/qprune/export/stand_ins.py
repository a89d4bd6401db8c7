"""Which models each row uses in SQL, when some members are absent."""

from itertools import compress

from qprune.engine.recipe import Recipe
from qprune.engine.recipe.stand_ins import COST_TOLERANCE, needs
from qprune.export import query as sql
from qprune.export.formulas import Members
from qprune.export.query import Query


def is_gap(query: Query, columns: list[str], *, are_labels: bool) -> str:
    """Whether any of a model's columns is NULL, empty, or a number that is not finite."""
    words = [""] if are_labels else ["", "nan", "inf", "-inf", "infinity", "-infinity"]
    listed = ", ".join(map(query.text, words))
    texts = (f"COALESCE(lower(trim({query.as_text(column)})), '')" for column in columns)
    return sql.total([f"{text} IN ({listed})" for text in texts], " OR ")


def fill_in(query: Query, recipe: Recipe, members: Members, gaps: list[str]) -> Members:
    """The lineup's columns, NULL where a row does not use them. The query then carries `factor`."""
    values, wanted = [value for member in members for value in member], len(recipe.members)
    used = [sql.count(f"NOT {gap}") for gap in gaps[:wanted]]
    is_whole = f"{sql.total(used)} = {wanted}"
    costs, runs = [member.cost or 0.0 for member in recipe.lineup], needs(recipe)
    for i in range(wanted, len(members)):
        fits = [f"NOT {gaps[i]}", f"{sql.total(used)} < {wanted}"]
        if recipe.max_row_cost is not None:
            limit = recipe.max_row_cost * COST_TOLERANCE
            fits.append(f"{query.dot(costs[:i], used, costs[i])} <= {limit}")
        if recipe.max_row_size is not None:
            users = [list(compress(used, own)) for own in runs.T if not own[i]]
            others = [sql.count(f"{sql.total(own)} > 0") for own in users if own]
            fits.append(f"{sql.total([str(runs[i].sum()), *others])} <= {recipe.max_row_size}")
        used += query.step("used", [sql.count(" AND ".join(fits))], keep=[*values, *used[wanted:]])
    weights = [member.weight for member in recipe.lineup]
    whole, present = sum(weights[:wanted]), query.as_float(query.dot(weights, used))
    factor = (
        f"CASE WHEN {is_whole} THEN 1 WHEN {whole} * {present} > 0 THEN {whole} / {present} END"
    )
    masked = [
        [f"CASE WHEN {flag} = 1 THEN {value} END" for value in member]
        for flag, member in zip(used, members, strict=True)
    ]
    query.carried = [column for column in query.carried if column not in gaps]
    flags = {"factor": factor, "valid": f"valid AND {factor} IS NOT NULL"}
    return query.step_by_member("present", masked, flags)
