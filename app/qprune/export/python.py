"""A recipe as one Python file: `standalone`, with the recipe's numbers and its formula."""

import inspect
from pprint import pformat

from qprune.engine.recipe import Recipe, outputs
from qprune.engine.recipe.file import to_fields
from qprune.engine.recipe.inputs import sorted_classes
from qprune.export import standalone
from qprune.export.formulas import FORMULAS
from qprune.export.source import uploaded_order, uploaded_scales


def to_python(recipe: Recipe) -> str:
    """Names reach the file only as literals, so they stay text."""
    formula, _, replaced = FORMULAS[recipe.combiner]
    own = inspect.getsource(formula).replace(formula.__name__, replaced, 1)
    template = _template().replace(inspect.getsource(getattr(standalone, replaced)), own)
    constants = {
        "RECIPE": {name: value for name, value in to_fields(recipe).items() if value is not None},
        "SCALES": uploaded_scales(recipe),
        "COLUMN_ORDER": uploaded_order(recipe) or _default_order(recipe),
    }
    lines = []
    for line in template.splitlines():
        name = line.partition(":")[0]
        lines.append(_assignment(name, constants[name]) if name in constants else line)
    return "\n".join(lines) + "\n"


def _template() -> str:
    """`standalone`, with the definitions that it imports from qprune copied in."""
    copied = inspect.getsource(outputs).partition("\n\n\n")[2].replace("InputError", "ValueError")
    source = inspect.getsource(standalone).replace(
        f"from {outputs.__name__} import Outputs\n\n", ""
    )
    return source.replace("def predict(", f"{copied}\n\ndef predict(", 1)


def _assignment(name: str, value: object) -> str:
    literal = pformat(value, width=90, compact=True, sort_dicts=False)
    return f"{name} = " + literal.replace("\n", "\n" + " " * len(f"{name} = "))


def _default_order(recipe: Recipe) -> list[str] | None:
    # A recipe lists the positive class last, while most models sort their columns.
    classes = list(recipe.classes or ())
    return classes if len(classes) > 2 or classes == sorted_classes(classes) else None
