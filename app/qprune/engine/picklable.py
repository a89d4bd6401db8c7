"""The base of the models that end up in users' pickles."""

from typing import Any

from pydantic import BaseModel


class Picklable(BaseModel):
    """As it is unpickled, it gains the default of each new field and drops the removed ones."""

    def __setstate__(self, state: dict[Any, Any]) -> None:
        stored, fields = state["__dict__"], type(self).model_fields
        values = {
            name: stored[name] if name in stored else field.get_default(call_default_factory=True)
            for name, field in fields.items()
        }
        given = state["__pydantic_fields_set__"] & fields.keys()
        super().__setstate__({"__dict__": values, "__pydantic_fields_set__": given})
