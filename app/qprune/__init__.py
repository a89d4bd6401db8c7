"""Prune a library of models to the small ensemble worth deploying.

The names here are the public ones. Each loads on first use, so that importing stays quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from qprune.client.client import Client
    from qprune.client.errors import (
        ConflictError,
        InvalidInputError,
        JobFailedError,
        NotFoundError,
        NotReadyError,
        ServerError,
        TooLargeError,
        TooManyJobsError,
        UnauthorizedError,
        UnavailableError,
        UnreachableError,
    )
    from qprune.engine.errors import InputError
    from qprune.engine.recipe import Recipe
    from qprune.estimators import EnsembleSelectionClassifier, EnsembleSelectionRegressor
    from qprune.local import select
    from qprune.resources import Dataset, Job
    from qprune.selection import Selection

__all__ = [
    "Client",
    "ConflictError",
    "Dataset",
    "EnsembleSelectionClassifier",
    "EnsembleSelectionRegressor",
    "InputError",
    "InvalidInputError",
    "Job",
    "JobFailedError",
    "NotFoundError",
    "NotReadyError",
    "Recipe",
    "Selection",
    "ServerError",
    "TooLargeError",
    "TooManyJobsError",
    "UnauthorizedError",
    "UnavailableError",
    "UnreachableError",
    "select",
]

_HOMES = {
    "Client": "client.client",
    "ConflictError": "client.errors",
    "Dataset": "resources",
    "EnsembleSelectionClassifier": "estimators",
    "EnsembleSelectionRegressor": "estimators",
    "InputError": "engine.errors",
    "InvalidInputError": "client.errors",
    "Job": "resources",
    "JobFailedError": "client.errors",
    "NotFoundError": "client.errors",
    "NotReadyError": "client.errors",
    "Recipe": "engine.recipe",
    "Selection": "selection",
    "ServerError": "client.errors",
    "TooLargeError": "client.errors",
    "TooManyJobsError": "client.errors",
    "UnauthorizedError": "client.errors",
    "UnavailableError": "client.errors",
    "UnreachableError": "client.errors",
    "select": "local",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'qprune' has no attribute {name!r}")
    return getattr(import_module(f"qprune.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
