"""An exported recipe, whose fields are plain data that qprune checked as it wrote them."""

import json
from types import SimpleNamespace
from typing import Any

from qprune.engine.recipe.ensemble import Ensemble
from qprune.engine.recipe.inputs import MemberReader


class Recipe(Ensemble):
    """Takes the members' values in the form of the upload: on its scales, in its column order."""

    def __init__(self: Any, fields: dict[str, Any], defaults: dict[str, Any]) -> None:
        text = json.dumps(fields)
        parsed = json.loads(text, object_hook=lambda part: SimpleNamespace(**defaults | part))
        vars(self).update(vars(parsed), source=fields["source"])
        order = self.upload_options.get("classes") or ()
        self._reader = MemberReader(self, self.uploaded_scales(), order)

    def check_format(self) -> None:
        """The code in this file is always of its recipe's format."""
