"""The module path under which stored pickles name a model tree's nodes."""

from qprune.engine.recipe.trees import Leaf, Split

__all__ = ["Leaf", "Split"]
