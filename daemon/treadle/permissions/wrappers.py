"""Looks through programs that run others, so that a rule against `rm` holds for `env rm`."""

import re
from collections.abc import Iterator
from functools import lru_cache

from treadle.permissions.grammar import MAX_PARSED
from treadle.permissions.shell import Command, Script, Word, parse

MAX_WORDS = 10_000  # over all the readings of one command

_WRAPPERS = re.compile(
    "builtin|busybox|caffeinate|chroot|command|coproc|doas|env|exec|find|flock|ionice|nice|nohup"
    "|setsid|stdbuf|sudo|time|timeout|watch|xargs"
)
_SHELLS = re.compile("(ba|da|k|z)?sh|su")


@lru_cache(maxsize=16)
def unwrap(command: str) -> Script:
    """All that `command` may run in turn. It is not `parsed` if a program is unknown."""
    whole = Script(plain=False)
    pending, characters, words = [command], len(command) + MAX_PARSED, MAX_WORDS
    while pending and (characters := characters - len(pending[-1])) >= 0:
        script = parse(text := pending.pop())
        whole.commands += () if script.parsed else _guesses(text)
        whole.commands += script.commands
        whole.reads += script.reads
        whole.writes += script.writes
        whole.parsed &= script.parsed and all(_is_known(each.words) for each in script.commands)
        for reading in (each for outer in script.commands for each in _readings(outer.words)):
            if (words := words - len(reading)) < 0:
                break
            named = [_program(reading[0]), *reading[1:]]
            whole.commands += [Command([], reading), Command([], named)]
            code = _code(named)
            whole.parsed &= code != ""
            pending += [code] if code else []
    whole.parsed &= not pending and words >= 0
    return whole


def _guesses(text: str) -> list[Command]:
    """What looks like a command, in text that could not be parsed."""
    lines = re.split(r"[;&|\n`()]+", text[:MAX_PARSED])
    return [Command([], [Word(word, False) for word in line.split()]) for line in lines]


def _readings(words: list[Word]) -> Iterator[list[Word]]:
    """Each wrapper has options of its own, so its program may start at any word."""
    wraps = words and _WRAPPERS.fullmatch(_program(words[0]).text)
    return (words[start:] for start in range(len(words) if wraps else len(words[:1])))


def _is_known(words: list[Word]) -> bool:
    """Whether the program is spelt out, and likewise the one that it wraps."""
    for word in words[:1] + [word for word in words[1:] if not re.match(r"[-\d]|\w+=", word.text)]:
        program = _program(word)
        if not program.literal or program.text == "find" or not _WRAPPERS.fullmatch(program.text):
            return program.literal
    return True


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
    if any(re.fullmatch(r"-[a-zA-Z]+", flag) and "c" in flag for flag in arguments):
        return "\n".join(operands)
    return None if operands or "--version" in arguments else ""
