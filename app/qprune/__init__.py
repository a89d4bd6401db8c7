"""Prune a library of models to the small ensemble worth deploying.

These are the public names. All but the errors load on first use, so that importing stays quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from qprune.client.errors import ConflictError as ConflictError
from qprune.client.errors import InvalidInputError as InvalidInputError
from qprune.client.errors import JobFailedError as JobFailedError
from qprune.client.errors import NotFoundError as NotFoundError
from qprune.client.errors import NotReadyError as NotReadyError
from qprune.client.errors import ServerError as ServerError
from qprune.client.errors import TooLargeError as TooLargeError
from qprune.client.errors import TooManyJobsError as TooManyJobsError
from qprune.client.errors import UnauthorizedError as UnauthorizedError
from qprune.client.errors import UnavailableError as UnavailableError
from qprune.client.errors import UnreachableError as UnreachableError
from qprune.errors import InputError as InputError

if TYPE_CHECKING:
    from qprune.client.client import Client as Client
    from qprune.engine.recipe import Recipe as Recipe
    from qprune.estimators import EnsembleSelectionClassifier as EnsembleSelectionClassifier
    from qprune.estimators import EnsembleSelectionRegressor as EnsembleSelectionRegressor
    from qprune.local import select as select
    from qprune.resources import Dataset as Dataset
    from qprune.resources import Job as Job
    from qprune.resources import Project as Project
    from qprune.selection import Selection as Selection
else:
    # Hidden from type checkers, for which `__getattr__` would make any misspelt name valid.
    _HOMES = {
        "Client": "client.client",
        "Dataset": "resources",
        "Job": "resources",
        "Project": "resources",
        "Recipe": "engine.recipe",
        "EnsembleSelectionClassifier": "estimators",
        "EnsembleSelectionRegressor": "estimators",
        "select": "local",
        "Selection": "selection",
    }
    __all__ = sorted([*_HOMES, *(name for name in dir() if name.endswith("Error"))])

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'qprune' has no attribute {name!r}")
        return getattr(import_module(f"qprune.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
