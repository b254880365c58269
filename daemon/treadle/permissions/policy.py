"""Weighs a call against the mode and the rules: deny, then granted, ask, allow, and the mode."""

import contextlib
import os
import sysconfig
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

from treadle.permissions.access import Access, Verdict
from treadle.permissions.rules import WRITERS, PathPattern, Rule, fold, parse_rule
from treadle.permissions.shell import Script, Word, parse
from treadle.permissions.wildcards import escape_path, escape_text
from treadle.permissions.wrappers import unwrap
from treadle.protocol.events import Mode
from treadle.protocol.requests import Rules

GUARDED_NAMES = (".git", ".treadle")
ALLOW = Verdict("allow")

_MOVERS = ("cd", "pushd", "popd")


def check_rules(rules: Rules) -> None:
    """Raise InvalidParams, naming the first malformed rule."""
    for text in rules.allow + rules.ask + rules.deny:
        parse_rule(text)


class Policy:
    """One call's rules. `workspace` is a real path.

    Writes in `guarded` folders ask, and reads in `readable` ones go ahead. `granted` holds the
    rules that were answered with "always".
    """

    def __init__(
        self,
        mode: Mode,
        rules: Rules,
        workspace: Path,
        *,
        home: Path,
        guarded: Sequence[Path],
        granted: Sequence[str] = (),
        readable: Sequence[Path] = (),
    ) -> None:
        self.home = home
        self._mode = mode
        self._workspace = workspace
        self._guarded = guarded
        self._granted = granted
        self._readable = readable
        self._allow = [parse_rule(text) for text in rules.allow]
        self._ask = [parse_rule(text) for text in rules.ask if mode != "yolo"]
        self._deny = [parse_rule(text) for text in rules.deny]
        self._patterns: dict[tuple[str, bool], PathPattern] = {}

    def judge(self, access: Access) -> Verdict:
        if rule := self._first_against(self._deny, access):
            return Verdict("deny", rule.text)
        exact = self._exact_rule(access)
        if exact in self._granted:
            return ALLOW
        if self._first_against(self._ask, access):
            return Verdict("ask", exact)
        if any(rule.text == exact for rule in self._allow) or self._goes_ahead(access):
            return ALLOW
        return Verdict("ask", exact)

    def hidden_from(self, search: Access) -> Callable[[str], bool] | None:
        """Tells the paths that a permitted search must leave out. None if there can be none."""
        asking = [rule for rule in self._ask if not self._first_against([rule], search)]
        patterns = [
            self._pattern(rule.pattern, broadly=True)
            for rule in self._deny + asking
            if rule.pattern and rule.names("read", search.tool)
        ]
        return (lambda path: any(each.matches(path) for each in patterns)) if patterns else None

    def _exact_rule(self, access: Access) -> str:
        """The narrowest rule that allows `access`."""
        match access.kind:
            case "read" | "write":
                path = access.subject
                if self._inside(path):
                    path = os.path.relpath(path, self._workspace)
                    path = f"./{path}" if path.startswith(("~", " ")) else path
                shown = os.fsencode(escape_path(path)).decode(errors="replace")
                return f"{'read' if access.kind == 'read' else 'edit'}({shown})"
            case "command":
                return f"{access.tool}({escape_text(access.subject.strip())})"
            case "fetch":
                return f"{access.tool}({urlsplit(access.subject).netloc.rpartition('@')[2]})"
        return access.tool

    def _first_against(self, rules: list[Rule], access: Access) -> Rule | None:
        """The first of some deny or ask rules that bears on `access`, read broadly."""
        if not rules:
            return None
        if found := next((rule for rule in rules if self._hits(rule, access, broadly=True)), None):
            return found
        # What may not be read may not be edited either: a diff or a near match would show it.
        paths = [rule for rule in rules if rule.pattern and rule.tool in ("read", *WRITERS)]
        if access.kind == "write":
            return self._first_against(paths, Access("read", "read", access.subject, access.alias))
        if access.kind == "command" and paths:
            files = self._files(unwrap(access.subject))
            return next(filter(None, (self._first_against(paths, file) for file in files)), None)
        return None

    def _hits(self, rule: Rule, access: Access, *, broadly: bool) -> bool:
        family = {"read": ("read",), "write": WRITERS}.get(access.kind, ())
        if not rule.names(access.tool, *family):
            return False
        if rule.pattern is None:
            return True
        match access.kind:
            case "read" | "write":
                pattern = self._pattern(rule.pattern, broadly=broadly)
                alias = broadly and access.alias and pattern.matches(access.alias)
                return bool(alias) or pattern.matches(access.subject)
            case "fetch":
                return rule.matches_host(*_host_and_port(access.subject))
            case "command" if broadly:
                return rule.matches_line(access.subject) or any(
                    rule.matches_command(command, broadly=True)
                    for command in unwrap(access.subject).commands
                )
        return False

    def _goes_ahead(self, access: Access) -> bool:
        if access.kind == "command":
            return self._may_run(access)
        if self._mode == "yolo" or access.kind == "free":
            return True
        if access.kind == "write" and self._is_guarded(access):
            return False
        if any(self._hits(rule, access, broadly=False) for rule in self._allow):
            return True
        free = access.kind == "read" or (access.kind == "write" and self._mode == "standard")
        if free and self._inside(access.subject) and not self._is_vast():
            return True
        folders = map(os.path.realpath, self._readable if access.kind == "read" else ())
        return any(_within(access.subject, folder) for folder in folders)

    def _may_run(self, access: Access) -> bool:
        rules = [rule for rule in self._allow if rule.names(access.tool)]
        if self._mode == "yolo" or any(rule.pattern is None for rule in rules):
            # A command that can't be read might be one that a rule forbids.
            limited = any(rule.names(access.tool) for rule in self._deny + self._ask)
            return not limited or unwrap(access.subject).parsed
        if not rules or not (script := parse(access.subject)).plain:
            return False
        moves = any(c.words and c.words[0].text in _MOVERS for c in unwrap(access.subject).commands)
        return (
            all(any(r.matches_command(c, broadly=False) for r in rules) for c in script.commands)
            and all(self._may_redirect("read", word, moves) for word in script.reads)
            and all(self._may_redirect("write", word, moves) for word in script.writes)
        )

    def _may_redirect(self, tool: str, target: Word, moves: bool) -> bool:
        """A redirect's write is not kept for rewind, so it needs a rule even in the workspace."""
        if not target.literal or (moves and not target.text.startswith("/")):
            return False
        file = self._file(tool, target.text)
        ruled = tool == "read" or any(self._hits(r, file, broadly=False) for r in self._allow)
        return ruled and self._goes_ahead(file)

    def _files(self, script: Script) -> Iterable[Access]:
        """The files that a command visibly touches: redirects, and arguments that name one."""
        yield from (self._file("write", word.text, home=True) for word in script.writes)
        arguments = {word.text for command in script.commands for word in command.words[1:]}
        for name in arguments | {word.text for word in script.reads}:
            if os.path.lexists(self._place(name, home=True)):
                yield self._file("read", name, home=True)

    def _file(self, tool: str, name: str, *, home: bool = False) -> Access:
        path = self._place(name, home=home)
        real, alias = os.path.realpath(path), os.path.normpath(path)
        return Access(tool, "read" if tool == "read" else "write", real, alias)

    def _place(self, name: str, *, home: bool) -> str:
        name = name.replace("\0", "")
        if home and name.startswith(("~/", "$HOME/")):
            return os.path.join(self.home, name.partition("/")[2])
        return os.path.join(self._workspace, name)

    def _pattern(self, pattern: str, *, broadly: bool) -> PathPattern:
        if (key := (pattern, broadly)) not in self._patterns:
            self._patterns[key] = PathPattern(pattern, self._workspace, self.home, broadly=broadly)
        return self._patterns[key]

    def _inside(self, path: str) -> bool:
        return _within(path, str(self._workspace))

    def _is_vast(self) -> bool:
        """Whether the workspace is the home folder or holds it, as `/` does."""
        return _within(fold(os.path.realpath(self.home)), fold(str(self._workspace)))

    def _is_guarded(self, access: Access) -> bool:
        """Whether a write could give the agent more rights."""
        paths = [fold(path) for path in (access.subject, access.alias) if path]
        if any(name in GUARDED_NAMES for path in paths for name in path.split("/")):
            return True
        folders = [*self._guarded, *(self._workspace / name for name in GUARDED_NAMES)]
        places = [*_installation(), *(each for folder in folders for each in _reach(folder))]
        return any(_within(path, fold(place)) for path in paths for place in places)


@cache
def _installation() -> set[str]:
    """What the daemon runs with no question. A project's own virtual environment may hold it."""
    return {os.path.realpath(sysconfig.get_path(n)) for n in ("scripts", "purelib", "platlib")}


def _reach(folder: Path) -> Iterator[str]:
    """Where a folder really is, and its settings and programs, which are often links."""
    yield os.path.realpath(folder)
    for part in (folder, folder / "plugins", folder / "hooks"):
        with contextlib.suppress(OSError), os.scandir(part) as entries:
            yield from (os.path.realpath(entry) for entry in entries if entry.is_symlink())


def _within(path: str, folder: str) -> bool:
    return (path + "/").startswith(folder.rstrip("/") + "/")


def _host_and_port(url: str) -> tuple[str, int]:
    parts = urlsplit(url)
    host = (parts.hostname or "").rstrip(".")
    port = parts.port or (443 if parts.scheme == "https" else 80)
    return f"[{host}]" if ":" in host else host, port
