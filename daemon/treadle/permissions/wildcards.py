"""Turns wildcard patterns into regular expressions that never backtrack far."""

import re
from functools import lru_cache

MAX_CHOICES = 256

_BRACES = re.compile(r"\\.|\{([^{}]*,[^{}]*)\}", re.DOTALL)
_PATH_TOKEN = re.compile(r"\\.|\[!?[^\]/]+\]|.", re.DOTALL)
_TEXT_TOKEN = re.compile(r"\\[\\*]|.", re.DOTALL)
_WILD = re.compile(r"[\\*?\[{]")


def escape_text(text: str) -> str:
    return re.sub(r"[\\*]", r"\\\g<0>", text)


def escape_path(path: str) -> str:
    return _WILD.sub(r"\\\g<0>", path)


@lru_cache(maxsize=1024)
def text_pattern(pattern: str) -> re.Pattern[str]:
    """`*` is any text, and nothing else is special."""
    tokens = _TEXT_TOKEN.findall(pattern)
    return re.compile(_join([None if t == "*" else re.escape(t[-1]) for t in tokens], "."), re.S)


@lru_cache(maxsize=1024)
def path_pattern(pattern: str, *, below: bool = False) -> re.Pattern[str]:
    """A glob with `*`, `**`, `?`, `[a-z]` and `{a,b}`, or ValueError.

    With `below`, it also matches all that is in a matching folder.
    """
    choices = "|".join(_path(choice) for choice in _expand(pattern))
    try:
        return re.compile(f"(?:{choices}){'(?:/.*)?' * below}", re.S)
    except re.error as error:
        raise ValueError(error.msg) from None


def split_base(pattern: str) -> tuple[str, str]:
    """The leading folders that have no wildcard, and the rest."""
    wild = _WILD.search(pattern)
    cut = pattern.rfind("/", 0, wild.start()) + 1 if wild else len(pattern)
    return pattern[:cut], pattern[cut:]


def _expand(pattern: str) -> list[str]:
    done, pending = list[str](), [pattern]
    while pending:
        if len(done) + len(pending) > MAX_CHOICES:
            raise ValueError(f"it has more than {MAX_CHOICES} alternatives")
        text = pending.pop()
        if group := next((match for match in _BRACES.finditer(text) if match[1]), None):
            head, tail = text[: group.start()], text[group.end() :]
            pending += [head + choice + tail for choice in group[1].split(",")]
        else:
            done.append(text)
    return done


def _path(pattern: str) -> str:
    *runs, last = re.split(r"(?:(?<![^/])\*\*/)+", pattern)
    if last == "**" or last.endswith("/**"):
        last = _names(last[:-3]) + "(?:/.*)?" if last != "**" else ".*"
    else:
        last = _names(last)
    if not runs:
        return last
    middle = "".join(f"(?>(?:[^/]*/)*?{_names(run)})" for run in runs[1:])
    return f"{_names(runs[0])}{middle}(?:.*/)?{last}"


def _names(pattern: str) -> str:
    return "/".join(
        _join([_token(token) for token in _PATH_TOKEN.findall(name)], "[^/]")
        for name in pattern.split("/")
    )


def _token(token: str) -> str | None:
    if token == "*":
        return None
    if token == "?":
        return "[^/]"
    if token[0] == "[" and len(token) > 1:
        negated = token[1] in "!^" and len(token) > 3
        members = re.sub(r"[\\\[&~|^]|(?<=-)-", r"\\\g<0>", token[1 + negated : -1])
        # It also matches itself, since folders such as `[id]` are common.
        return f"(?:{re.escape(token)}|(?!/)[{'^' * negated}{members}])"
    return re.escape(token[-1])


def _join(tokens: list[str | None], anything: str) -> str:
    """None is a star. Each star but the last takes its first fit, and keeps it."""
    runs: list[list[str]] = [[]]
    for token in tokens:
        if token is None:
            runs.append([])
        else:
            runs[-1].append(token)
    first, *rest = map("".join, runs)
    middle = "".join(f"(?>{anything}*?{run})" for run in rest[:-1])
    return f"{first}{middle}{anything}*{rest[-1]}" if rest else first
