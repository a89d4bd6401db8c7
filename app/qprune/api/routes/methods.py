"""The route that lists what a spec may ask for."""

from fastapi import APIRouter

from qprune.engine.spec.methods import Catalogue, catalogue

router = APIRouter(tags=["service"])


@router.get("/methods")
def list_methods() -> Catalogue:
    """The methods with their parameters' schemas, and the metrics."""
    return catalogue()
