"""Turns typed functions into tools and slash commands."""

import json
import types
import typing
from collections.abc import Callable
from typing import Any, TypeVar, overload

from treadle_client.kit.events import Json

F = TypeVar("F", bound=Callable[..., Any])

SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}


class ToolError(Exception):
    """Raise it in a tool to give the model an error result with just this message."""


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(*, read_only: bool) -> Callable[[F], F]: ...
def tool(function: Any = None, /, *, read_only: bool = False) -> Any:
    """Offer a function to the model. Its docstring describes it, and its types are its schema.

    `Annotated[str, "…"]` describes a parameter. A parameter named `harness` gets the Harness.
    """

    def mark(function: Any) -> Any:
        function.treadle_tool = {"readOnlyHint": True} if read_only else {}
        return function

    return mark(function) if function else mark


def command(function: F) -> F:
    """Offer `def name(arguments, harness)` as `/name`. It returns a reply, or `{"prompt": …}`."""
    function.treadle_command = True  # type: ignore[attr-defined]
    return function


def tool_spec(function: Any) -> Json:
    import inspect  # a third of the kit's start, and only plugins with tools need it

    hints = typing.get_type_hints(function, include_extras=True)
    properties, required = {}, []
    for name, parameter in inspect.signature(function).parameters.items():
        if name == "harness":
            continue
        try:
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError("a tool takes only named parameters")
            properties[name] = schema(hints.get(name, Any))
        except TypeError as error:
            raise TypeError(f"{function.__name__}, parameter {name}: {error}") from None
        if parameter.default is parameter.empty:
            required.append(name)
    return {
        "name": function.__name__,
        "description": inspect.getdoc(function) or "",
        "inputSchema": _object(properties, required),
        "annotations": function.treadle_tool,
    }


def schema(hint: Any) -> Json:
    """The JSON Schema of a type, or TypeError."""
    origin, parts = typing.get_origin(hint) or hint, typing.get_args(hint)
    if hint is Any:
        return {}
    if origin in SCALARS:
        return {"type": SCALARS[origin]}
    if origin is typing.Annotated:
        notes = [part for part in parts[1:] if isinstance(part, str)]
        return schema(parts[0]) | ({"description": " ".join(notes)} if notes else {})
    if origin is typing.Literal:
        same = len({type(part) for part in parts}) == 1
        return (schema(type(parts[0])) if same else {}) | {"enum": list(parts)}
    if origin in (typing.Union, types.UnionType):
        return {"anyOf": [schema(part) for part in parts]}
    if origin is list:
        return {"type": "array", "items": schema(parts[0] if parts else Any)}
    if origin is dict:
        return {"type": "object", "additionalProperties": schema(parts[1] if parts else Any)}
    if typing.is_typeddict(hint):
        fields = typing.get_type_hints(hint)
        required = [name for name in fields if name in hint.__required_keys__]
        return _object({name: schema(field) for name, field in fields.items()}, required)
    usable = "str, int, float, bool, list, dict, Literal, a TypedDict or a union of them"
    raise TypeError(f"{hint!r} is not JSON. Use {usable}")


def _object(properties: Json, required: list[str]) -> Json:
    return {
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": False,
    }


def tool_result(value: Any, error: bool = False) -> Json:
    """Text as it is, and anything else as JSON."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    result = {"content": [{"type": "text", "text": "Done." if value is None else text}]}
    structured = {"structuredContent": value} if isinstance(value, dict) else {}
    return {**result, **structured, "isError": error}
