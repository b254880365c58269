"""A shell command's syntax tree, from tree-sitter, within limits of size and time."""

import re
import time
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import tree_sitter

# Parsing holds the event loop, so a command past any of these is not parsed.
MAX_PARSED = 32_000  # characters
MAX_PIPES = 500  # the grammar takes quadratic time over a pipeline
MAX_NODES = 5000
MAX_DEPTH = 100
MAX_SECONDS = 0.05  # of CPU; recovering from some syntax errors is slow

# The grammar sees a `%`, which is just part of a word, in place of these. Its scanner can crash on
# characters outside ASCII, and it loses the dash of `python - <<END`.
_MASKED = re.compile(rb"[\x80-\xff]|(?<= )-(?= <<)")


@dataclass
class Node:
    kind: str
    named: bool
    """False for punctuation and keywords."""
    role: str | None
    """Its field in its parent, such as `argument`."""
    start: int
    end: int
    source: bytes
    children: list["Node"] = field(default_factory=list)

    @property
    def text(self) -> str:
        return self.source[self.start : self.end].decode(errors="replace")


def syntax_tree(command: str) -> Node | None:
    """None for a syntax error, or past a limit."""
    if len(command) > MAX_PARSED or command.count("|") > MAX_PIPES:
        return None
    source = command.encode(errors="replace")
    masked, parser = _MASKED.sub(b"%", source), _parser()
    deadline = time.thread_time() + MAX_SECONDS

    def read(offset: int, _: object) -> bytes:
        return masked[offset : offset + 256] if time.thread_time() < deadline else b""

    root = parser.parse(read).root_node
    if root.has_error or root.descendant_count > MAX_NODES or time.thread_time() >= deadline:
        return None
    try:
        return _copy(root, None, source, 0)
    except RecursionError:
        return None


def _copy(node: "tree_sitter.Node", role: str | None, source: bytes, depth: int) -> Node:
    if depth > MAX_DEPTH:
        raise RecursionError
    children = [
        _copy(child, node.field_name_for_child(index), source, depth + 1)
        for index, child in enumerate(node.children)
    ]
    return Node(node.type, node.is_named, role, node.start_byte, node.end_byte, source, children)


@cache
def _parser() -> "tree_sitter.Parser":
    import tree_sitter_bash
    from tree_sitter import Language, Parser

    return Parser(Language(tree_sitter_bash.language()))
