"""Base models that can gain fields without breaking older clients, stored rows or pickles."""

from dataclasses import fields, is_dataclass
from typing import Any, Self

from pydantic import BaseModel, PrivateAttr

FIRST_RELEASE = {
    name: set(names.split())
    for name, names in {
        "Spec": "method params metric seed max_members max_cost candidates include exclude "
        "time_limit baseline estimate continue_from name",
        "Options": "name task classes positive_class values values_by_model label_column id_column "
        "model_column weight_column group_column time_column ignore_columns costs requires",
        "Recipe": "format task classes combiner members size cost requires threshold intercepts "
        "clip centre reach coefficients trees",
        "Member": "model weight",
        "Split": "input cut below above",
        "Leaf": "intercept inputs slopes",
        "params of auto": "price episodes combiner",
        "params of eprl": "episodes temperature cooling gamma combiner",
        "params of lattice": "strategy exploration epsilon alpha gamma patience steps combiner",
        "params of best_single": "",
        "params of all_models": "combiner",
        "params of stacking": "penalty",
        "params of effective_voting": "folds significance",
        "params of model_tree_stacking": "",
        "params of forward_selection": "rounds",
    }.items()
}
"""The fields that the first release's client knows. Never add to it: any other field is *newer*."""

_IMPLICIT = "_implicit"


class Picklable(BaseModel):
    """A model whose older pickles load with the default of each field that it has gained."""

    def __setstate__(self, state: dict[Any, Any]) -> None:
        values = state["__dict__"]
        for name, field in type(self).model_fields.items():
            if name not in values and not field.is_required():
                values[name] = field.get_default(call_default_factory=True)
        private = {name: p.get_default() for name, p in self.__private_attributes__.items()}
        private |= state.get("__pydantic_private__") or {}
        super().__setstate__({**state, "__pydantic_private__": private or None})


class Arguments(Picklable):
    """A spec or options: the caller sends them, and the server fills them in and answers with them.

    The first release's client refuses such an answer if it has a field that it does not know. So
    an answer has a newer field only if the caller set it.
    """

    _implicit: frozenset[str] = PrivateAttr(frozenset())
    """The newer fields whose values came from the server."""

    def resolved_from(self, *requests: "Arguments") -> Self:
        """A copy that remembers which newer fields none of these requests had set."""
        explicit = {name for request in requests for name in request._explicit()}
        copy = self.model_copy()
        copy._implicit = frozenset(self._newer() - explicit)
        return copy

    def to_stored(self) -> dict[str, Any]:
        """As JSON for the database, with the values that answers leave out."""
        stored, hidden = self.model_dump(mode="json"), self._hidden()
        # Without these, a worker that is not upgraded yet can still run the job.
        changed = self.model_dump(exclude_defaults=True)
        unused = {name for name in hidden if name in stored and name not in changed}
        stored = _without(stored, self, unused)
        return stored | {_IMPLICIT: sorted(hidden - unused)} if hidden - unused else stored

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        """The inverse of `to_stored`."""
        arguments = cls.model_validate({k: v for k, v in stored.items() if k != _IMPLICIT})
        arguments._implicit = frozenset(stored.get(_IMPLICIT, ()))
        return arguments

    def to_answer(self, dumped: dict[str, Any]) -> dict[str, Any]:
        """Its dump, without the newer fields that the caller did not set."""
        return _without(dumped, self, self._hidden())

    def _newer(self) -> set[str]:
        return type(self).model_fields.keys() - FIRST_RELEASE[type(self).__name__]

    def _present(self) -> set[str]:
        return self.model_fields_set

    def _explicit(self) -> set[str]:
        return self._present() - self._implicit

    def _hidden(self) -> set[str]:
        newer = self._newer()
        return newer and newer - self._explicit()


def _without(dumped: dict[str, Any], arguments: Arguments, names: set[str]) -> dict[str, Any]:
    """A name is a field's, or `field.key`."""
    for name in names:
        field, _, key = name.partition(".")
        (dumped.get(field, {}) if key else dumped).pop(key or field, None)
    for field, value in dumped.items():
        if isinstance(value, dict):
            _drop_newer_defaults(value, getattr(arguments, field))
    return dumped


def _drop_newer_defaults(dumped: Any, value: Any) -> None:
    """In a recipe, which does not record what was set, a field at its default counts as unset."""
    if isinstance(value, tuple):
        for dumped_item, item in zip(dumped, value, strict=False):
            _drop_newer_defaults(dumped_item, item)
    elif is_dataclass(value):
        known = FIRST_RELEASE.get(type(value).__name__)
        for field in (field for field in fields(value) if field.name in dumped):
            own = getattr(value, field.name)
            if known is not None and field.name not in known and own == field.default:
                del dumped[field.name]
            else:
                _drop_newer_defaults(dumped[field.name], own)
