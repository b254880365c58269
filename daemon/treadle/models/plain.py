"""Plainer forms of a request, for a provider that refuses part of the history."""

from collections.abc import Sequence
from dataclasses import replace

from treadle.models.base import AssistantMessage, Message, Request, UserMessage
from treadle.protocol.content import Content, Image, Text

LEFT_OUT = Text(text="(An image was left out, since the model can't take it.)")


def without_native(request: Request) -> Request:
    messages = [
        replace(message, native=None)
        if isinstance(message, AssistantMessage) and message.native
        else message
        for message in request.messages
    ]
    return replace(request, messages=messages)


def without_images(request: Request) -> Request:
    """The latest prompt keeps its own: an answer that ignored them would be a wrong one."""
    prompts = [message for message in request.messages if isinstance(message, UserMessage)]
    messages = [m if m is prompts[-1] else _without_images(m) for m in request.messages]
    return replace(request, messages=messages)


def _without_images(message: Message) -> Message:
    """The same object if it has none, so that it keeps its encoding."""
    plain: Message
    if isinstance(message, UserMessage):
        plain = UserMessage(_texts(message.content))
        return message if plain.content == list(message.content) else plain
    calls = [
        (call, result.model_copy(update={"content": _texts(result.content)}))
        for call, result in message.calls
    ]
    return message if calls == list(message.calls) else replace(message, calls=calls)


def _texts(content: Sequence[Content]) -> list[Content]:
    return [LEFT_OUT if isinstance(block, Image) else block for block in content]
