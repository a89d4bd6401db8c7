"""A recipe as one Python file: the modules that apply any recipe, and then this one as data."""

import ast
import inspect
from dataclasses import fields
from functools import cache
from pprint import pformat

from qprune import errors
from qprune.engine import arrays, tasks
from qprune.engine.recipe import (
    Recipe,
    cascade,
    combiners,
    correction,
    ensemble,
    error_costs,
    inputs,
    outputs,
    stand_ins,
)
from qprune.engine.recipe.file import to_fields
from qprune.export import standalone

MODULES = (
    errors,
    arrays,
    tasks,
    inputs,
    outputs,
    stand_ins,
    correction,
    cascade,
    combiners,
    error_costs,
    ensemble,
    standalone,
)
"""Each follows those that it uses. They share one namespace, and must run on Python 3.9."""

_INTRODUCTION = '''"""An ensemble exported by qprune. It needs only numpy.

The code applies any recipe. This one is at the end of the file, as `RECIPE`.

`predict` and `predict_proba` take a mapping from each member's name to its predictions: a number or
a class for each row, [rows, classes], or [rows, levels] of quantiles. With two classes, one number
is the second class's, unless the member is in `NEGATIVE`.

A model may be given as a function, which is called on the rows of `X` that need it. If `requires`
lists its inputs, it also gets a mapping with their outputs on those rows.

With `missing="keep"`, values may be NaN or None, a model may be left out, and a function may raise.
`absent` lists the models that each row lacks.
"""

from __future__ import annotations
'''


def to_python(recipe: Recipe) -> str:
    """Names reach the file only as literals, so they stay text."""
    written = to_fields(recipe)
    unused = {f.name: getattr(recipe, f.name) for f in fields(recipe) if f.name not in written}
    return f"""{_code()}

{_heading("This ensemble.")}

{_assignment("RECIPE", written)}

# The fields that the recipe leaves out.
{_assignment("DEFAULTS", unused)}

# What each member's values are. None stands for probabilities or classes, or numbers in regression.
{_assignment("SCALES", recipe.uploaded_scales())}

# The classes of columns that do not name theirs. If empty, they are in the recipe's order.
{_assignment("COLUMN_ORDER", recipe.upload_options.get("classes") or [])}

# The members whose single number is for the first of two classes.
{_assignment("NEGATIVE", recipe.negative_members)}

_ensemble = Recipe(DEFAULTS | RECIPE, SCALES, COLUMN_ORDER, NEGATIVE)
predict, predict_proba, absent = _ensemble.predict, _ensemble.predict_proba, _ensemble.absent
"""


@cache
def _code() -> str:
    """The modules' imports from outside qprune, and then all that follows each one's imports."""
    plain: set[str] = set()
    named: dict[str, set[str]] = {}
    sections = []
    for module in MODULES:
        source = inspect.getsource(module)
        docstring, *statements = ast.parse(source).body
        start = docstring.end_lineno
        for node in statements:
            if isinstance(node, ast.Import):
                plain.add(ast.unparse(node))
            elif isinstance(node, ast.ImportFrom):
                named.setdefault(str(node.module), set()).update(map(ast.unparse, node.names))
            elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
                break
            start = node.end_lineno
        body = "\n".join(source.splitlines()[start:]).strip()
        sections.append(f"{_heading(str(module.__doc__).splitlines()[0])}\n\n{body}\n")
    imports = sorted(plain) + [
        f"from {name} import {', '.join(sorted(names))}"
        for name, names in sorted(named.items())
        if not name.startswith("qprune")
    ]
    return "\n\n".join(["\n".join([_INTRODUCTION, *imports, ""]), *sections])


def _heading(title: str) -> str:
    return f"# {'-' * 98}\n# {title}"


def _assignment(name: str, value: object) -> str:
    literal = pformat(value, width=90, compact=True, sort_dicts=False)
    return f"{name} = " + literal.replace("\n", "\n" + " " * len(f"{name} = "))
