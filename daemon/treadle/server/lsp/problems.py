"""The diagnostics that one editor has forwarded from its other language servers."""

import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import anyio
from lsprotocol import types

from treadle.server.lsp.buffer import Buffer
from treadle.server.lsp.editor import Editor, real_path
from treadle.tools.base import Diagnostic

MAX_FILES = 10_000
MAX_IN_FILE = 1000
CHECK_SECONDS = 1.5
"""How long an edit's result waits for the editor to check the file."""
QUIET_SECONDS = 0.4
"""And for more, after a report with nothing new: editors clear the old list first."""

_SEVERITIES: dict[int | None, Literal["error", "warning", "info", "hint"]] = {
    2: "warning",
    3: "info",
    4: "hint",
}


class Report(NamedTuple):
    found: list[Diagnostic]
    at: float


class Problems:
    def __init__(self, editor: Editor) -> None:
        self._editor = editor
        self._published: dict[Path, Report] = {}
        self._checked: set[str] = set()
        """The suffixes of the files that it has reported on."""
        self._mentioned: dict[str, Report] = {}
        """From code actions, by URI. Nothing withdraws these, so they lapse at the next change."""

    def publish(self, params: types.PublishDiagnosticsParams) -> None:
        path, buffer = real_path(params.uri), self._editor.buffers.get(params.uri)
        late = buffer and params.version is not None and params.version < buffer.version
        if path is None or late:
            return
        self._checked.add(path.suffix)
        self._published.pop(path, None)
        self._published[path] = _report(path, params.diagnostics)
        if len(self._published) > MAX_FILES:
            del self._published[next(iter(self._published))]
        self._editor.stir()

    def mention(self, buffer: Buffer, span: types.Range, found: Sequence[types.Diagnostic]) -> None:
        """A code action's context covers only its own range."""
        self._lapse()
        if buffer.path and (found or buffer.uri in self._mentioned):
            new = _report(buffer.path, found)
            old = self._mentioned.get(buffer.uri, new).found
            kept = [each for each in old if not span.start.line < each.line <= span.end.line + 1]
            merged = list(dict.fromkeys(new.found + kept))[:MAX_IN_FILE]
            self._mentioned[buffer.uri] = Report(merged, new.at)

    def _lapse(self) -> None:
        for uri, report in list(self._mentioned.items()):
            buffer = self._editor.buffers.get(uri)
            if buffer is None or buffer.changed_at > report.at or buffer.outdated():
                del self._mentioned[uri]

    def under(self, place: Path) -> list[Diagnostic] | None:
        """None if this editor has nothing to say of that place, as when it is another project's."""
        self._lapse()
        if report := self._published.get(place):
            return report.found
        prefix = str(place / "_")[:-1]
        reports = [each for path, each in self._published.items() if str(path).startswith(prefix)]
        reports += [
            report
            for uri, report in self._mentioned.items()
            if (path := self._editor.buffers[uri].path)
            and path.is_relative_to(place)
            and path not in self._published
        ]
        covered = self._editor.buffers_of(place) or any(
            place.is_relative_to(folder) for folder in self._editor.folders
        )
        if reports or (self._checked and covered):
            return [each for report in reports for each in report.found]
        return None

    def checks(self, path: Path) -> bool:
        """Whether an edit to this file is likely to bring a report."""
        return path.suffix in self._checked and bool(self._editor.buffers_of(path))

    async def new_errors(self, path: Path, before: list[Diagnostic]) -> list[Diagnostic]:
        buffers = self._editor.buffers_of(path)
        # An edit to a buffer has been echoed, and maybe checked. One on disk awaits a reload.
        edited = [buffer.changed_at for buffer in buffers if not buffer.outdated()]
        since = max(edited, default=time.monotonic())

        def reported() -> bool:
            gone = not self._editor.connected
            return gone or (path in self._published and self._published[path].at > since)

        with anyio.move_on_after(CHECK_SECONDS) as scope:
            deadline = scope.deadline
            while self._editor.connected:
                if reported():
                    found, since = self._published[path]
                    if errors := _added(found, before):
                        return errors
                    scope.deadline = min(deadline, anyio.current_time() + QUIET_SECONDS)
                with self._editor.watching(reported) as report:
                    await report.wait()
        return []


def _report(path: Path, found: Sequence[types.Diagnostic]) -> Report:
    gravest = sorted(found, key=lambda each: each.severity or 1)[:MAX_IN_FILE]
    return Report([diagnostic(path, each) for each in gravest], time.monotonic())


def diagnostic(path: Path, sent: types.Diagnostic) -> Diagnostic:
    severity = _SEVERITIES.get(sent.severity, "error")
    return Diagnostic(path, sent.range.start.line + 1, severity, sent.message)


def _added(now: list[Diagnostic], before: list[Diagnostic]) -> list[Diagnostic]:
    """An edit moves lines, so an error is known by its words, and by its line only in a tie."""
    old = [each for each in before if each.severity == "error"]
    unmoved = set(old).intersection(now)
    moved = Counter(each.message for each in old if each not in unmoved)
    added = []
    for each in now:
        if each.severity == "error" and each not in unmoved:
            moved[each.message] -= 1
            if moved[each.message] < 0:
                added.append(each)
    return added
