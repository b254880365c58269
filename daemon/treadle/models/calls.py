"""Assembles tool calls from streamed fragments, trusting neither their indexes nor their ids."""

import secrets
import string
from dataclasses import dataclass, field

from treadle.models.base import ToolCall
from treadle.protocol.base import Json, decode, encode

MAX_CALLS = 1000

_CUT = "The output limit cut this call short, so it was not run. Send it again in smaller parts."


def mint_id() -> str:
    """Nine letters and digits, the one form that every provider accepts."""
    alphabet, number = string.ascii_letters + string.digits, secrets.randbits(64)
    return "".join(alphabet[number // 62**place % 62] for place in range(9))


def arguments_text(arguments: object) -> str:
    """Most servers send arguments as JSON text, but some as an object."""
    if isinstance(arguments, str):
        return arguments
    return "" if arguments is None else encode(arguments).decode()


@dataclass
class PartialCall:
    name: str = ""
    parts: list[str] = field(default_factory=list)
    id: object = None
    extra: Json | None = None
    """What the provider wants back on this call."""
    error: str | None = None
    """Why the provider itself found the call invalid."""
    _scanned: int = 0
    _depth: int = 0
    _quoted: bool = False
    _escaped: bool = False
    _closed: bool = False

    def closed(self) -> bool:
        """Whether the outermost brace has closed. Each character is looked at only once."""
        for char in "".join(self.parts[self._scanned :]):
            if self._escaped:
                self._escaped = False
            elif char == '"':
                self._quoted = not self._quoted
            elif self._quoted:
                self._escaped = char == "\\"
            elif char in "{}":
                self._depth += 1 if char == "{" else -1
                self._closed = self._depth == 0
        self._scanned = len(self.parts)
        return self._closed

    def whole(self, cut: bool) -> ToolCall:
        """Arguments are never repaired: a guess could run something that the model did not mean."""
        if self.error:
            return ToolCall(id=mint_id(), name=self.name, arguments={}, error=self.error)
        text = "".join(self.parts).strip()
        try:
            arguments = decode(text.encode()) if text or cut else {}
        except ValueError as error:
            why = _CUT if cut else f"The arguments are not valid JSON ({error}). Nothing was run."
        else:
            if isinstance(arguments, dict):
                return ToolCall(id=mint_id(), name=self.name, arguments=arguments)
            why = "The arguments must be a JSON object. Nothing was run."
        return ToolCall(id=mint_id(), name=self.name, arguments={}, error=why)


class Calls:
    """One reply's calls, in the order in which they began."""

    def __init__(self) -> None:
        self.partial: list[PartialCall] = []
        self._by_index: dict[object, PartialCall] = {}
        self._by_id: dict[object, PartialCall] = {}

    def begin(self, name: str) -> PartialCall:
        if len(self.partial) == MAX_CALLS:
            raise ValueError(f"more tool calls than the limit of {MAX_CALLS:,}")
        self.partial.append(call := PartialCall(name))
        return call

    def add(self, index: object, id: object, name: str, text: str) -> PartialCall:
        """Take a Chat Completions fragment, in which any of the four may be missing."""
        id = None if id == "" else id
        call = self._continued(index, id, name, text) or self.begin(name)
        if name and name != call.name:
            call.name += name
        resent = name and text.startswith("{") and call.closed() and text == "".join(call.parts)
        if text and not resent:
            call.parts.append(text)
        if index is not None:
            self._by_index[index] = call
        if id is not None:
            call.id, self._by_id[id] = id, call
        return call

    def _continued(self, index: object, id: object, name: str, text: str) -> PartialCall | None:
        """The call that a fragment belongs to, or None if it begins one."""
        if not self.partial:
            return None
        latest = self._by_id.get(id) or self.partial[-1]
        call = latest if index is None else self._by_index.get(index)
        opens = text.lstrip().startswith("{")
        if call is None:  # a new index means a new call, unless this can't be the start of one
            midway = text and (not name or (name == latest.name and not opens))
            return latest if midway and not latest.closed() else None
        if not name or not call.name:
            return call
        renamed = id is not None and id != call.id
        if name != call.name:  # a name may come in pieces, but only before the arguments
            return None if renamed or call.parts else call
        if not call.parts:
            return None if renamed and not text else call
        if not call.closed():
            return call
        return None if renamed or (opens and text != "".join(call.parts)) else call

    def whole(self, cut: bool) -> list[ToolCall]:
        return [call.whole(cut and call is self.partial[-1]) for call in self.partial]
