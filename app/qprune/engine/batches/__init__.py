"""The checks of a dataset that grows: which batches, and whose values in them, to select on."""

from qprune.engine.batches.profiles import Profile, is_worth_storing, profile
from qprune.engine.batches.reviews import Review, review
from qprune.engine.batches.trust import trusted

__all__ = ["Profile", "Review", "is_worth_storing", "profile", "review", "trusted"]
