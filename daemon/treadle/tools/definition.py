"""How a built-in tool is declared: a `Call` subclass, and a model of its arguments."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from treadle.protocol.base import Json
from treadle.protocol.content import ToolSpec
from treadle.protocol.errors import explain
from treadle.tools.base import Call, ToolContext, ToolError

_JSON_TYPES: dict[object, str] = {str: "string", int: "integer", float: "number", bool: "boolean"}

READS = {"readOnlyHint": True, "openWorldHint": False}
WRITES = {"readOnlyHint": False, "destructiveHint": True, "openWorldHint": False}


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, data: dict[str, Any]) -> dict[str, Any]:
        """Many models send null for an argument that they mean to leave out."""
        return {name: value for name, value in data.items() if value is not None}


A = TypeVar("A", bound=Arguments)


@dataclass(frozen=True)
class Builtin(Generic[A]):
    name: str
    description: str
    annotations: Json
    arguments: type[A]
    call: Callable[[A, ToolContext], Call]

    @cached_property
    def spec(self) -> ToolSpec:
        """Its schema is terser than pydantic's own, since every model request carries it."""
        fields = self.arguments.model_fields
        properties: Json = {}
        for name, field in fields.items():
            properties[name] = {"type": _JSON_TYPES[field.annotation]}
            if field.description:
                properties[name]["description"] = field.description
        schema: Json = {"type": "object", "properties": properties}
        if required := [name for name, field in fields.items() if field.is_required()]:
            schema["required"] = required
        return ToolSpec(
            name=self.name,
            description=self.description,
            input_schema=schema,
            annotations=self.annotations,
        )

    def prepare(self, arguments: Json, context: ToolContext) -> Call:
        try:
            valid = self.arguments.model_validate(arguments)
        except ValidationError as error:
            fields = self.arguments.model_fields.items()
            usage = ", ".join(name + "?" * (not field.is_required()) for name, field in fields)
            raise ToolError(f"{explain(error)}. {self.name} takes {{{usage}}}.") from None
        return self.call(valid, context)
