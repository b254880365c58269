"""Puts a session's history and files back as they were before a run, losing nobody's work."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import anyio
import anyio.to_thread

from treadle.protocol.errors import InvalidParams, Problem
from treadle.protocol.events import RunEnded, SessionRewound
from treadle.protocol.requests import Rewind, Rewound
from treadle.sessions.entry import FileKept
from treadle.sessions.session import Session
from treadle.sessions.snapshots import digest
from treadle.tools.base import Editors, ToolError
from treadle.tools.files import read_bytes, replace_bytes


@dataclass
class _File:
    """A file that `write` or `edit` changed in the runs being undone."""

    name: str
    path: Path
    original: str | None
    last: FileKept
    unsaved: str | None = None


async def rewind(session: Session, order: Rewind, editors: Editors) -> Rewound:
    runs = session.services.journal.last_runs(session.row)
    target = next((run for run in reversed(runs) if order.run_id in (None, run.id)), None)
    if target is None:
        if order.run_id is None:
            raise Problem("The session has no run to undo.")
        raise InvalidParams("The session has no such run to undo.")
    files, conflicts = await _survey(session, target.first_seq, {run.id for run in runs})
    stale = []
    for file in files:
        file.unsaved = await editors.unsaved(file.path)
        now = await anyio.to_thread.run_sync(_current, file)
        if now != file.original:
            stale.append(file)
            if now not in (file.last.after, file.last.before):
                conflicts.add(file.name)
    restored = sorted(file.name for file in stale if order.force or file.name not in conflicts)
    if order.dry_run or (conflicts and not order.force):
        would = restored if order.dry_run else []
        return Rewound(restored=would, conflicts=sorted(conflicts), done=False)

    attic = session.services.snapshots.attic(session.id)
    with anyio.CancelScope(shield=True):
        try:
            await _restore(session, stale, attic, editors)
        except (OSError, ToolError, UnicodeDecodeError) as error:
            copies = f" What it had overwritten by then is in {attic}." if attic.exists() else ""
            raise Problem(f"The rewind stopped, and can be tried again: {error}.{copies}") from None
        session.history = None
        session.emit(SessionRewound(run_id=target.id, restored=restored))
    kept = str(attic) if attic.exists() else None
    return Rewound(restored=restored, conflicts=sorted(conflicts), done=True, kept=kept)


async def _survey(session: Session, seq: int, runs: set[str]) -> tuple[list[_File], set[str]]:
    """What can be put back, and what else changed in those runs or between them."""
    files: dict[str, _File] = {}
    conflicts: set[str] = set()
    in_this_run: set[str] = set()
    async for event in session.feed.stored(seq, (FileKept, RunEnded)):
        if event.run_id not in runs:
            continue
        if isinstance(event, RunEnded):
            conflicts |= set(event.outcome.changed_files) - in_this_run
            in_this_run.clear()
        elif isinstance(event, FileKept):
            in_this_run.add(event.path)
            path = session.workspace / event.path
            file = files.setdefault(event.path, _File(event.path, path, event.before, event))
            # Its own `before` counts too, since a change is recorded first and may then fail.
            if event.mixed or event.before not in (file.last.after, file.last.before):
                conflicts.add(event.path)
            file.last = event
    return list(files.values()), conflicts


def _current(file: _File) -> str | None:
    if file.path.resolve() != file.path:
        return "a link"
    if file.unsaved is not None:
        return digest(file.unsaved.encode())
    try:
        data = read_bytes(file.path)
    except OSError:
        return "unreadable"
    return None if data is None else digest(data)


async def _restore(session: Session, files: list[_File], attic: Path, editors: Editors) -> None:
    """Everything is read and copied before the first file is touched."""
    snapshots = session.services.snapshots

    def prepare(file: _File) -> None:
        if file.path.parent.resolve() != file.path.parent:
            raise OSError(f"{file.name} now lies behind a link")
        if file.original:
            snapshots.get(session.id, file.original)
        copy = attic / file.name.lstrip("/")
        if file.unsaved is not None or file.path.exists() or file.path.is_symlink():
            copy.parent.mkdir(parents=True, exist_ok=True)
            if file.unsaved is None:
                shutil.copy2(file.path, copy, follow_symlinks=False)
            else:
                copy.write_bytes(file.unsaved.encode())

    def put_back(file: _File) -> None:
        if file.original is None or file.path.is_symlink():
            file.path.unlink(missing_ok=True)
        if file.original is not None:
            file.path.parent.mkdir(parents=True, exist_ok=True)
            replace_bytes(file.path, snapshots.get(session.id, file.original))

    for file in files:
        await anyio.to_thread.run_sync(prepare, file)
    for file in files:
        if file.unsaved is None or file.original is None:
            await anyio.to_thread.run_sync(put_back, file)
        else:
            text = snapshots.get(session.id, file.original).decode("utf-8-sig")
            await editors.apply(file.path, file.unsaved, text)
