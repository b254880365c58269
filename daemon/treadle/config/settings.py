"""Everything that is settled when a run starts, gathered from config files and the caller."""

import functools
import json
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from treadle.config.schema import Config
from treadle.config.trust import FOLDER, TrustStore
from treadle.protocol.base import Json
from treadle.protocol.errors import BadConfig, Problem, explain
from treadle.protocol.requests import Choices, Rules

VARIABLES = ("model", "mode", "context_tokens", "max_turns", "retry_delay", "hook_timeout")
MAX_FILE = 1024 * 1024


class Untrusted(Problem):
    reason = "untrusted"


@dataclass(frozen=True)
class Settings:
    config: Config
    workspace: Path
    """A real path."""
    env: Mapping[str, str]
    """The caller's environment, keys and all."""
    folders: tuple[Path, ...]
    """Where `plugins/` and the like are: the user's folder, then a trusted `.treadle`."""
    data: Path
    """The daemon's private folder. Logs go in its `logs/`."""
    extra_plugins: tuple[Path, ...] = ()
    notices: tuple[str, ...] = ()


def read_text(path: Path) -> str | None:
    """A small text file that a person wrote, or None if there is none."""
    try:
        if path.is_symlink() and not path.exists():
            raise BadConfig(f"{path} is a link to a file that is not there.")
        if not path.is_file():
            return None
        if path.stat().st_size > MAX_FILE:
            raise BadConfig(f"{path} is larger than the limit of {MAX_FILE:,} bytes.")
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise BadConfig(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise BadConfig(f"Can't read {path}: {error.strerror}.") from None
    if "\0" in text:
        raise BadConfig(f"{path} is not UTF-8 text. Save it as UTF-8.")
    return text


class SettingsSource:
    """Reads the files afresh for each run, so that an edit needs no restart."""

    def __init__(self, folder: Path, data: Path) -> None:
        self.folder = folder
        self.data = data
        self.trust = TrustStore(data / "trust.json")

    def load(self, workspace: Path, env: Mapping[str, str], choices: Choices) -> Settings:
        """Choices win, then the environment, the workspace's file, and the user's."""
        folders, notices = [self.folder], []
        state = "empty" if workspace / FOLDER == self.folder else self.trust.state(workspace)
        if state == "changed":
            raise Untrusted(
                f"Files in {workspace / FOLDER} have changed since you trusted them. "
                "Look them over, then run `treadle trust` (or `treadle trust --revoke`)."
            )
        if state == "untrusted":
            notices.append(f"{workspace / FOLDER} is ignored until you run `treadle trust`.")
        if state == "trusted":
            folders.append(workspace / FOLDER)
        paths = [folder / "config.toml" for folder in folders]
        config = _merged(
            tuple((path, read_text(path) or "") for path in paths),
            tuple(env.get(f"TREADLE_{name.upper()}", "").strip() for name in VARIABLES),
            choices.model_dump_json(include={"model", "mode", "effort", "rules"}),
        )
        plugins = tuple(map(Path, choices.plugins or ()))
        return Settings(config, workspace, env, tuple(folders), self.data, plugins, tuple(notices))


@functools.lru_cache(maxsize=64)
def _merged(files: tuple[tuple[Path, str], ...], variables: tuple[str, ...], chosen: str) -> Config:
    layers = [_parsed(text, path) for path, text in files]
    if any(layer.get("mode") == "yolo" for layer in layers[1:]):
        raise BadConfig(f"{files[-1][0]}: a workspace cannot choose yolo. Use `--mode yolo`.")
    for name, value in zip(VARIABLES, variables, strict=True):
        if value:
            layers.append(_checked({name: value}, f"TREADLE_{name.upper()}"))
    return Config.model_validate(functools.reduce(_overlay, [*layers, json.loads(chosen)]))


def _parsed(text: str, path: Path) -> Json:
    try:
        return _checked(tomllib.loads(text), str(path))
    except (ValueError, RecursionError) as error:
        raise BadConfig(f"{path} is not valid TOML: {error}") from None


def _checked(values: Json, source: str) -> Json:
    if isinstance(mode := values.get("mode"), str):
        values["mode"] = mode.lower()
    try:
        Config.model_validate(values)
    except ValidationError as error:
        raise BadConfig(f"{source}: {explain(error)}") from None
    return values


def _overlay(under: Json, over: Json) -> Json:
    """Rules add up. A provider, model, plugin or server is replaced whole, never mixed."""
    merged = under | over
    for name in under.keys() & over.keys():
        if name == "rules":
            merged[name] = (Rules(**under[name]) + Rules(**over[name])).model_dump()
        elif isinstance(over[name], dict):
            merged[name] = under[name] | over[name]
    return merged
