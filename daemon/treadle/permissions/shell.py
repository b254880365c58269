"""Reads a shell command for what it runs and which files it redirects.

The grammar is not bash's own, so only syntax on which the two are known to agree counts as
`plain`. Everything else is still searched for commands, for the sake of deny rules and guards.
"""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise

from treadle.permissions.grammar import Node, syntax_tree

_PLAIN = frozenset(
    """program list pipeline subshell compound_statement negated_command if_statement elif_clause
    else_clause while_statement do_group redirected_statement command command_name comment
    variable_assignment variable_assignments variable_name special_variable_name word number string
    string_content raw_string concatenation simple_expansion expansion command_substitution
    process_substitution file_redirect file_descriptor herestring_redirect heredoc_redirect
    heredoc_start heredoc_body heredoc_end""".split()  # noqa: SIM905
)
_COMMANDS = ("command", "declaration_command", "unset_command")
_REDIRECTS = ("file_redirect", "herestring_redirect", "heredoc_redirect")
_WORDS = ("concatenation", "simple_expansion", "variable_assignment")
_HARMLESS_FILES = ("/dev/null", "/dev/stdout", "/dev/stderr")

# The grammar skips some control characters and escapes as if they were blanks. Bash does not.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")
_BLANKS = re.compile(rb"(?:[ \t]\\\n|\\\n[ \t]|[ \t\n])*+")
_TEXTS = ("string", "heredoc_body")  # what lies between their parts is not syntax
_LITERAL = re.compile(
    r"""(?:[^\s\\'"$`*?\[{~()<>|&;]|\\.|'[^']*'|"(?:[^\\"$`]|\\.)*+"|\B\{\}|(?<=\w)~)*+""", re.S
)
_QUOTED = re.compile(r"""\\(.)|'([^']*)'|"((?:[^\\"]|\\.)*+)\"""", re.S)
_VARIABLE = re.compile(r"\$(?:\w+|[?$!#@*]|\{\w+\})", re.ASCII)
_LIVE = re.compile(r"\\.|(`|\$[({\['\"])", re.S)


@dataclass(frozen=True)
class Word:
    text: str
    """Without its quotes."""
    literal: bool
    """The shell passes on exactly `text`: nothing in it expands."""


@dataclass(frozen=True)
class Command:
    assignments: list[Word]
    words: list[Word]


@dataclass
class Script:
    commands: list[Command] = field(default_factory=list)
    reads: list[Word] = field(default_factory=list)
    writes: list[Word] = field(default_factory=list)
    plain: bool = True
    """The lists above are all that it does."""
    parsed: bool = True
    """No command can be missing from the list."""


def commands(command: str) -> list[list[str]] | None:
    """Each simple command's words, in substitutions too. None if it can't be parsed."""
    script = parse(command)
    if not script.parsed:
        return None
    return [[word.text for word in each.words] for each in script.commands if each.words]


@lru_cache(maxsize=64)
def parse(command: str) -> Script:
    """The result is shared between callers, who must not change it."""
    if _CONTROL.search(command) or (root := syntax_tree(command)) is None:
        return Script(plain=False, parsed=False)
    script = Script(parsed=not (root.source[: root.start] + root.source[root.end :]).strip())
    _visit(root, root, script)
    script.plain &= script.parsed
    return script


def _is_spaced(node: Node) -> bool:
    """Whether only blanks lie between a node's parts, and bash would part them there too."""
    if node.kind in _TEXTS:
        return True
    for left, right in pairwise(node.children):
        gap = node.source[left.end : right.start]
        if not _BLANKS.fullmatch(gap):
            return False
        if node.kind in _WORDS and gap:
            return False
        if node.kind in (*_COMMANDS, "file_redirect", "herestring_redirect"):
            operator = right.kind in _REDIRECTS and right.text.startswith(("<", ">", "&"))
            words = node.kind in _COMMANDS or (left.named and right.named)
            joined = words and not gap and not operator
            if joined or b"\n" in gap.replace(b"\\\n", b""):
                return False
        # Within a word, a `#` starts no comment.
        if not gap and right.kind == "comment" and node.source[left.end - 1] not in b";&|(":
            return False
    return True


def _visit(node: Node, parent: Node, script: Script) -> None:
    kind = node.kind
    script.plain &= kind in _PLAIN
    script.parsed &= _is_spaced(node)
    if kind in _REDIRECTS:  # `{NAME}>file` sets a variable
        script.plain &= not node.source.endswith(b"}", 0, node.start)
    if kind in _COMMANDS:
        script.commands.append(_command(node))
    elif kind == "variable_assignment" and parent.kind not in _COMMANDS:
        script.commands.append(Command([_word(node)], []))
    elif kind == "file_redirect":
        _redirect(node, script)
    elif kind in ("simple_expansion", "expansion"):
        script.plain &= bool(_VARIABLE.fullmatch(node.text))
    elif kind == "compound_statement":
        script.plain &= node.text.startswith("{")  # not `((`, which evaluates
    elif kind == "command_substitution" and node.text.lstrip().startswith("`"):
        script.parsed &= not re.search(r"[\\`'\"#]", node.text.strip()[1:-1])
    elif kind == "string_content":
        script.parsed &= not _is_live(node.text)
    elif kind in ("word", "regex", "extglob_pattern"):
        script.parsed &= not _is_live(node.text) and not re.search(r"[<>]\(|\n", node.text)
    elif kind == "heredoc_redirect":
        script.parsed &= _is_inert(node)
    for child in node.children:
        if child.named:
            _visit(child, node, script)
        else:  # an operator can swallow what stands before it
            script.parsed &= child.text.strip() == child.kind.strip()


def _command(node: Node) -> Command:
    parts = [child for child in node.children if child.kind not in (*_REDIRECTS, "comment")]
    count = 0
    while count < len(parts) and parts[count].kind == "variable_assignment":
        count += 1
    words = [_word(part) for part in parts]
    return Command(words[:count], words[count:])


def _redirect(node: Node, script: Script) -> None:
    targets = [child for child in node.children if child.role == "destination"]
    operator = next((child.kind for child in node.children if not child.named), "")
    if operator.endswith("-"):  # closes a descriptor
        script.plain &= not targets
        return
    # The grammar takes arguments that follow a redirect for more targets.
    script.plain &= len(targets) == 1
    if targets[1:] and script.commands:
        script.commands[-1].words.extend(map(_word, targets[1:]))
    for target in map(_word, targets[:1]):
        if target.text in _HARMLESS_FILES or (operator[-1:] == "&" and target.text.isdigit()):
            continue
        if operator.endswith("&"):  # bash expands this target twice
            script.parsed &= bool(re.fullmatch(r"[\w./-]+", target.text))
        (script.reads if operator == "<" else script.writes).append(target)


def _is_inert(heredoc: Node) -> bool:
    """Whether a here-document runs nothing, and ends where the grammar says that it does."""
    start = next((part.text for part in heredoc.children if part.kind == "heredoc_start"), "")
    name = re.fullmatch(r"""(['"]?)(\w+)\1""", start, re.ASCII)
    if not name or any(part.role == "argument" for part in heredoc.children):
        return False
    text, indent = heredoc.text, "\t*" * ("<<-" in heredoc.text.partition(start)[0])
    end = re.search(rf"\n{indent}{name[2]}(?:\n|\Z)", text)
    if not end or end.end() < len(text) or text.partition(start)[2][0] not in " \n":
        return False
    return bool(name[1]) or not (
        "\\\n" in text or _is_live(_VARIABLE.sub("", text.partition("\n")[2]))
    )


def _is_live(text: str) -> bool:
    """Whether text that the grammar took for inert could run something."""
    return any(_LIVE.findall(text))


def _word(node: Node) -> Word:
    text = node.text
    return Word(_QUOTED.sub(_unquote, text), bool(_LITERAL.fullmatch(text)))


def _unquote(match: re.Match[str]) -> str:
    if match[3] is not None:
        return re.sub(r'\\(?:\n|([$`"\\]))', r"\1", match[3])
    return match[2] if match[1] is None else match[1].strip("\n")
