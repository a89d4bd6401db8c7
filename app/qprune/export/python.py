"""A recipe as one Python file: the modules that apply any recipe, and then this one as data."""

import ast
import inspect
from dataclasses import fields
from functools import cache
from importlib import import_module
from itertools import takewhile
from pprint import pformat

from qprune.engine.recipe import Member, Recipe
from qprune.engine.recipe.file import to_fields

_INTRODUCTION = '''"""An ensemble exported by qprune. It needs only numpy.

The code applies any recipe. This one is at the end of the file, as `RECIPE`.

`predict` and `predict_proba` take a mapping from each member's name to its predictions: a number or
a class for each row, [rows, classes], or [rows, levels] of quantiles. With two classes, one number
is the second class's. The `options` in the recipe's `source` say where the upload differed: give
logits, percentages, another class's number or another order of columns as you did then.

A model may be given as a function, which is called on the rows of `X` that need it. If `requires`
lists its inputs, it also gets a mapping with their outputs on those rows.

With `missing="keep"`, values may be NaN or None, a model may be left out, and a function may raise.
`absent` lists the models that each row lacks.
"""

from __future__ import annotations
'''


def to_python(recipe: Recipe) -> str:
    """Names reach the file only as literals, so they stay text."""
    every = *fields(Recipe), *fields(Member)
    defaults = {own.name: own.default for own in every if "exclude_if" in own.metadata}
    return f"""{_code()}

{_heading("This ensemble.")}

RECIPE = {pformat(to_fields(recipe), width=100, compact=True, sort_dicts=False)}

# Of the fields that the recipe, a member or a stage may leave out.
DEFAULTS = {pformat(defaults, sort_dicts=False)}

_ensemble = Recipe(RECIPE, DEFAULTS)
predict, predict_proba, absent = _ensemble.predict, _ensemble.predict_proba, _ensemble.absent
"""


@cache
def _code() -> str:
    imports: set[str] = set()
    sections: dict[str, str] = {}
    _add_module("qprune.export.standalone", imports, sections)
    return "\n\n".join(["\n".join([_INTRODUCTION, *sorted(imports), ""]), *sections.values()])


def _add_module(name: str, imports: set[str], sections: dict[str, str]) -> None:
    """Add a module's code after that of the modules that it uses, and its other imports.

    They share one namespace, and must run on Python 3.9.
    """
    source = inspect.getsource(module := import_module(name))
    kinds = ast.Import, ast.ImportFrom, ast.If  # An `if` here is the one for type checking.
    header = [*takewhile(lambda node: isinstance(node, kinds), ast.parse(source).body[1:])]
    for node in header:
        if isinstance(node, ast.Import):
            imports.add(ast.unparse(node))
        elif isinstance(node, ast.ImportFrom) and (origin := node.module):
            if not origin.startswith("qprune"):
                imports.update(f"from {origin} import {ast.unparse(own)}" for own in node.names)
            elif origin not in sections and not node.names[0].asname:  # `as` only re-exports
                _add_module(origin, imports, sections)
    body = "\n".join(source.splitlines()[header[-1].end_lineno :]).strip()
    sections[name] = f"{_heading(str(module.__doc__).splitlines()[0])}\n\n{body}\n"


def _heading(title: str) -> str:
    return f"# {'-' * 98}\n# {title}"
