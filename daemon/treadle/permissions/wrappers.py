"""Looks through programs that run others, so that a rule against `rm` holds for `env rm`."""

import re

from treadle.permissions.shell import Command, Script, Word, parse

MAX_DEPTH = 4
MAX_SKIPPED = 32  # words between a wrapper and the program that it runs

_WRAPPERS = re.compile(
    "builtin|busybox|caffeinate|chroot|command|coproc|doas|env|exec|find|flock|ionice|nice|nohup"
    "|setsid|stdbuf|sudo|time|timeout|watch|xargs"
)
_SHELLS = re.compile("(ba|da|k|z)?sh|su")


def unwrap(script: Script, depth: int = 0) -> Script:
    """`script` with all that it may run in turn. It is not `parsed` if a program is unknown."""
    whole = Script([], [*script.reads], [*script.writes], script.plain, script.parsed)
    for command in script.commands:
        whole.commands.append(command)
        words = command.words
        if not words:
            continue
        whole.parsed &= _program(words[0]).literal
        wraps = _WRAPPERS.fullmatch(_program(words[0]).text)
        if wraps and wraps[0] != "find":
            operands = (word for word in words[1:] if not re.match(r"[-\d]|\w+=", word.text))
            whole.parsed &= _program(next(operands, words[0])).literal
        for start in range(min(len(words), MAX_SKIPPED) if wraps else 1):
            inner = [_program(words[start]), *words[start + 1 :]]
            whole.commands += [Command([], inner), Command([], words[start:])]
            if (code := _code(inner)) is None:
                continue
            if not code or depth == MAX_DEPTH:
                whole.parsed = False
                continue
            nested = unwrap(parse(code), depth + 1)
            whole.commands += nested.commands
            whole.reads += nested.reads
            whole.writes += nested.writes
            whole.parsed &= nested.parsed
    return whole


def _program(word: Word) -> Word:
    """Its name, which is known even if its folder is not, as in `$HOME/bin/rm`."""
    _, slash, name = word.text.lower().rpartition("/")
    return Word(name, word.literal or bool(slash and re.fullmatch(r"[\w.-]+", name)))


def _code(words: list[Word]) -> str | None:
    """The shell code that a command runs: None if none, and empty if it comes from stdin."""
    name, *arguments = (word.text for word in words)
    operands = [argument for argument in arguments if not argument.startswith("-")]
    if name in ("eval", "trap"):
        return " ".join(operands if name == "trap" else arguments) or None
    if not _SHELLS.fullmatch(name):
        return None
    if any(re.fullmatch(r"-[a-zA-Z]*c[a-zA-Z]*", argument) for argument in arguments):
        return "\n".join(operands)
    return None if operands else ""
