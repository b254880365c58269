"""Markdown that people write for the agent: `AGENTS.md`, skills and slash commands."""

import itertools
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from treadle.config.settings import Settings, read_text
from treadle.config.trust import listed
from treadle.protocol.errors import BadConfig
from treadle.protocol.requests import CommandInfo

_FRONT_MATTER = re.compile(r"(?s)\A\s*---[ \t]*\n(.*?)\n---[ \t]*(?:\n|\Z)")
_FIELD = re.compile(r"(?m)^([\w-]+)[ \t]*:[ \t]*(?:[|>][+-]?[ \t]*$)?(.*(?:\n(?:[ \t].*)?$)*)")
_PLACEHOLDER = re.compile(r"\$(ARGUMENTS\b|[1-9](?!\d|\.\d))")
# Not shlex, which would eat the backslashes of a pattern and pair the apostrophes of two words.
_WORD = re.compile(r"""(["'“])((?:(?!\1)[^”])*+)(?:\1|”)(?!\S)|((?:\\ |\S)++)""")


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    path: Path


@dataclass
class Instructions:
    files: list[tuple[Path, str]] = field(default_factory=list)
    skills: list[Skill] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)


def load_instructions(settings: Settings) -> Instructions:
    """The user's first, then from the repository's root down to the workspace."""
    found = Instructions()
    chain = _from_root(settings.workspace)
    for folder in dict.fromkeys((settings.folders[0], *chain)):
        path = _spelt(folder, "AGENTS")
        if path and folder != settings.folders[0] and not _inside(path, chain[0]):
            found.notices.append(f"{path} is ignored: it links outside the repository.")
        elif path and (text := (read_text(path) or "").strip()):
            found.files.append((path, text))

    shelves = [(folder / "skills", False) for folder in settings.folders]
    if home := settings.env.get("HOME"):
        shelves.insert(0, (Path(home, ".agents/skills"), False))
    shelves += [(folder / ".agents/skills", True) for folder in chain]
    skills: dict[str, Skill] = {}
    for shelf, confined in shelves:
        for path in filter(None, (_spelt(folder, "SKILL") for folder in _listed(shelf))):
            try:
                if confined and not _inside(path, chain[0]):
                    raise BadConfig(f"{path} links outside the repository.")
                fields, _ = _split(read_text(path) or "")
                if not fields.get("description"):
                    raise BadConfig(f"{path} has no `description:` in its front matter.")
            except BadConfig as problem:
                found.notices.append(f"A skill is skipped. {problem}")
                continue
            name = fields.get("name") or path.parent.name
            skills[name] = Skill(name, fields["description"][:1024], path.resolve())
    found.skills = list(skills.values())
    return found


class MissingArgument(Exception):
    pass


@dataclass(frozen=True)
class Command:
    name: str
    path: Path

    def describe(self) -> CommandInfo:
        try:
            fields, body = _split(read_text(self.path) or "")
        except BadConfig as problem:
            return CommandInfo(name=self.name, description=str(problem))
        description = fields.get("description") or body.partition("\n")[0].lstrip("# ")[:120]
        hint = fields.get("argument-hint")
        return CommandInfo(name=self.name, description=description, argument_hint=hint)

    def expand(self, arguments: str) -> str:
        """In one pass, so that a `$1` among the arguments stays as it was typed."""
        _, body = _split(read_text(self.path) or "")
        if not body:
            raise BadConfig(f"{self.path} holds no prompt.")
        if not _PLACEHOLDER.search(body):
            return f"{body}\n\n{arguments}".strip()
        found = itertools.islice(_WORD.finditer(arguments), 9)
        words = [word[2] if word[1] else word[3].replace("\\ ", " ") for word in found]

        def value(match: re.Match[str]) -> str:
            if match[1] == "ARGUMENTS":
                return arguments
            if int(match[1]) > len(words):
                raise MissingArgument(f"/{self.name} needs {match[0]}, and got {len(words)}.")
            return words[int(match[1]) - 1]

        return _PLACEHOLDER.sub(value, body)


def load_commands(settings: Settings) -> dict[str, Command]:
    """By lower-case name. A workspace's command hides the user's."""
    paths = (path for folder in settings.folders for path in _listed(folder / "commands"))
    return {p.stem.lower(): Command(p.stem.lower(), p) for p in paths if p.suffix.lower() == ".md"}


def _from_root(workspace: Path) -> list[Path]:
    chain = [workspace, *workspace.parents]
    for depth, folder in enumerate(chain):
        if os.path.exists(f"{folder}/.git"):
            return chain[depth::-1]
    return [workspace]


def _spelt(folder: Path, stem: str) -> Path | None:
    for name in (f"{stem}.md", f"{stem.lower()}.md", f"{stem.title()}.md", f"{stem}.MD"):
        if os.path.isfile(f"{folder}/{name}"):
            return folder / name
    return None


def _inside(path: Path, root: Path) -> bool:
    return path.resolve().is_relative_to(root)


def _listed(folder: Path) -> list[Path]:
    found = listed(folder) if os.path.isdir(folder) else []
    return [path for path in found if not path.name.startswith(".")]


def _split(text: str) -> tuple[dict[str, str], str]:
    """Front matter and body. It is read as plain fields, as much of it in use is not valid YAML."""
    front = _FRONT_MATTER.match(text)
    if front is None:
        return {}, text.strip()
    fields = {}
    for name, lines in _FIELD.findall(front[1]):
        value = " ".join(lines.split())
        quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "\"'"
        fields[name.lower()] = value[1:-1] if quoted else value
    return fields, text[front.end() :].strip()
