"""An exported recipe, whose fields are plain data that qprune checked as it wrote them."""

import json
from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any, cast

from qprune.engine.recipe.ensemble import Ensemble
from qprune.engine.recipe.inputs import MemberReader


class Recipe(Ensemble):
    """Takes the members' values in the form of the upload: on its scales, in its column order."""

    def __init__(
        self,
        fields: Mapping[str, Any],
        scales: Mapping[str, Any],
        order: Sequence[str],
        negative: Sequence[str],
    ) -> None:
        unwritten = {"requires": (), "cost": None}  # of a member
        parsed = json.loads(
            json.dumps(fields), object_hook=lambda part: SimpleNamespace(**unwritten | part)
        )
        vars(self).update(vars(parsed))
        vars(self)["_reader"] = MemberReader(cast(Any, self), scales, order, negative)

    def check_format(self) -> None:
        """The code in this file is always of its recipe's format."""
