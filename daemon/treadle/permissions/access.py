"""What a tool call wants to do, and what the rules say to it."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Access:
    tool: str
    kind: Literal["read", "write", "command", "fetch", "free", "other"]
    """`free` needs no permission, though rules still apply. `other` is a foreign tool's effect."""
    subject: str = ""
    """The real absolute path, the shell command or the URL."""
    alias: str = ""
    """The absolute path as it was named, before links were followed. It can only forbid."""


@dataclass(frozen=True)
class Verdict:
    action: Literal["allow", "ask", "deny"]
    rule: str = ""
    """For `ask`, exactly what "always" would grant, if anything. For `deny`, the rule that hit."""
