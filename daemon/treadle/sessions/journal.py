"""What is stored of sessions, runs, events and plugins' state: all the SQL in one place."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import anyio.lowlevel

from treadle.protocol.base import decode, encode
from treadle.protocol.content import Prompt
from treadle.protocol.events import EVENTS, State
from treadle.protocol.outcome import Usage
from treadle.protocol.requests import Choices
from treadle.sessions.database import Database, Statement, StorageError

END = 2**63 - 1
BATCH = 250
"""The most rows that are read, copied or deleted before other sessions get a turn."""
PAGE_BYTES = 256 * 1024

_PUBLIC = json.dumps(list(EVENTS))
_EVENTS = (
    "SELECT seq, method, params, json_valid(CAST(params AS TEXT)) FROM events"
    " WHERE session = ? AND method IN (SELECT value FROM json_each(?))"
)


@dataclass
class SessionRow:
    id: str
    cwd: Path
    choices: Choices
    title: str = ""
    granted: list[str] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    parent: int | None = None
    busy_after: int | None = None
    key: int | None = None
    """None for a hidden session, which is never stored."""
    left: float | None = None
    """When it was last in use, if it has come back from storage."""


class RunRow(NamedTuple):
    id: str
    first_seq: int
    last_seq: int | None
    rewound_at: int | None


class EventRow(NamedTuple):
    seq: int
    method: str
    params: bytes


class Journal:
    """Methods that return a Statement only describe a write, to go with an event's own."""

    def __init__(self, database: Database) -> None:
        self.db = database

    # Sessions

    def create(self, row: SessionRow, *along: Statement) -> None:
        insert = (
            "INSERT INTO sessions (title, choices, granted, usage, updated_at, busy_after,"
            " id, parent, cwd) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
        )
        self.db.write((insert, (*_mutable(row), row.id, row.parent, str(row.cwd))), *along)
        row.key = self.db.read("SELECT key FROM sessions WHERE id = ?", row.id)[0][0]

    async def fork(self, source: SessionRow, copy: SessionRow, last_seq: int) -> None:
        """A page at a time, so that other sessions go on. Until it is whole, it counts as scrap."""
        self.create(copy, _scrapping(copy))
        events = (
            "INSERT INTO events SELECT ?1, seq, method,"
            " CAST(json_set(CAST(params AS TEXT), '$.sessionId', ?2) AS BLOB)"
            f" FROM events WHERE session = ?3 AND seq > ?4 AND seq <= ?5 ORDER BY seq LIMIT {BATCH}"
        )
        copied = -1
        while copied < (copied := self.last_seq(copy)):
            self.db.write((events, (copy.key, copy.id, source.key, copied, last_seq)))
            await anyio.lowlevel.checkpoint()
        runs = (
            "INSERT INTO runs SELECT ?1, id, NULL, NULL, first_seq, last_seq,"
            " iif(rewound_at <= ?3, rewound_at, NULL)"
            " FROM runs WHERE session = ?2 AND last_seq <= ?3"
        )
        whole = "UPDATE sessions SET parent = NULL WHERE key = ?"
        self.db.write((runs, (copy.key, source.key, last_seq)), (whole, (copy.key,)))

    def session(self, session_id: str) -> SessionRow | None:
        columns = "cwd, choices, title, granted, usage, parent, busy_after, key, updated_at"
        for cwd, choices, title, granted, usage, *rest, updated_at in self.db.read(
            f"SELECT {columns} FROM sessions WHERE id = ? AND parent IS NOT key", session_id
        ):
            chosen, used = Choices.model_validate_json(choices), Usage.model_validate_json(usage)
            row = SessionRow(session_id, Path(cwd), chosen, title, json.loads(granted), used, *rest)
            row.left = datetime.fromisoformat(updated_at).timestamp()
            return row
        return None

    def saving(self, row: SessionRow) -> Statement:
        return (
            "UPDATE sessions SET title = ?, choices = ?, granted = ?, usage = ?, updated_at = ?,"
            " busy_after = ? WHERE key = ?",
            (*_mutable(row), row.key),
        )

    def listing(self, cwd: Path | None, limit: int | None, states: Mapping[str, State]) -> bytes:
        """A `SessionList`, as JSON. SQLite builds it, so no row becomes a Python model."""
        rows = self.db.read(
            """SELECT json_object('sessionId', id, 'cwd', cwd, 'title', title,
                'state', iif(busy_after IS NULL, 'idle',
                    coalesce(json_extract(?3, '$."' || id || '"'), 'idle')),
                'updatedAt', updated_at, 'usage', json(usage))
            FROM sessions WHERE parent IS NULL AND (?1 IS NULL OR cwd = ?1)
            ORDER BY updated_at DESC LIMIT ?2""",
            cwd and str(cwd),
            limit or -1,
            json.dumps(states),
        )
        return f'{{"sessions":[{",".join(row for (row,) in rows)}]}}'.encode()

    def busy_sessions(self) -> list[str]:
        return [
            id
            for (id,) in self.db.read(
                "SELECT id FROM sessions WHERE busy_after IS NOT NULL AND parent IS NOT key"
            )
        ]

    def tasks_of(self, row: SessionRow) -> list[str]:
        return [id for (id,) in self.db.read("SELECT id FROM sessions WHERE parent = ?", row.key)]

    def scrap(self, row: SessionRow) -> None:
        """From here on the session is gone, and if `erase` is cut short the next daemon ends it."""
        self.db.write(_scrapping(row))

    def scrapped(self) -> list[str]:
        return [id for (id,) in self.db.read("SELECT id FROM sessions WHERE parent = key")]

    async def erase(self, session_id: str) -> None:
        batch = (
            "DELETE FROM events WHERE rowid IN (SELECT rowid FROM events"
            f" WHERE session = (SELECT key FROM sessions WHERE id = ?) LIMIT {BATCH})"
        )
        while self.db.write((batch, (session_id,))):
            await anyio.lowlevel.checkpoint()
        self.db.write(("DELETE FROM sessions WHERE id = ?", (session_id,)))
        await self.db.forget()

    # Runs

    def queueing(self, row: SessionRow, run_id: str, key: str | None, prompt: Prompt) -> Statement:
        sql = "INSERT INTO runs (session, id, caller_key, queued_prompt) VALUES (?, ?, ?, ?)"
        return sql, (row.key, run_id, key, encode(prompt).decode())

    def starting(self, row: SessionRow, run_id: str | None, seq: int) -> Statement:
        sql = "UPDATE runs SET first_seq = ?, queued_prompt = NULL WHERE session = ? AND id = ?"
        return sql, (seq, row.key, run_id)

    def ending(self, row: SessionRow, run_id: str | None, seq: int) -> Statement:
        return "UPDATE runs SET last_seq = ? WHERE session = ? AND id = ?", (seq, row.key, run_id)

    def rewinding(self, row: SessionRow, run_id: str | None, seq: int) -> Statement:
        return (
            "UPDATE runs SET rewound_at = ?1 WHERE session = ?2 AND rewound_at IS NULL"
            " AND first_seq >= (SELECT first_seq FROM runs WHERE session = ?2 AND id = ?3)",
            (seq, row.key, run_id),
        )

    def run(self, row: SessionRow, run_id: str) -> RunRow | None:
        return next(iter(self._runs("id = ?", row, run_id)), None)

    def run_with_key(self, row: SessionRow, key: str) -> RunRow | None:
        return next(iter(self._runs("caller_key = ?", row, key)), None)

    def last_runs(self, row: SessionRow, count: int = END, after: int = 0) -> list[RunRow]:
        """Oldest first: those that have started and are still part of the conversation."""
        where = "first_seq > ? AND rewound_at IS NULL ORDER BY first_seq DESC LIMIT ?"
        return self._runs(where, row, after, min(count, END))[::-1]

    def last_word_on(self, row: SessionRow, run: RunRow) -> int:
        """The last `seq` before the next run, or this one's undoing: a compaction may follow it."""
        sql = "SELECT min(first_seq) FROM runs WHERE session = ? AND first_seq > ?"
        following = self.db.read(sql, row.key, run.first_seq)[0][0]
        return min(following or END, run.rewound_at or END, self.last_seq(row) + 1) - 1

    def rewound_runs(self, row: SessionRow) -> list[RunRow]:
        return self._runs("rewound_at IS NOT NULL ORDER BY first_seq", row)

    def queued_runs(self, row: SessionRow) -> list[tuple[str, Prompt]]:
        sql = "SELECT id, queued_prompt FROM runs WHERE session = ? AND first_seq IS NULL"
        rows = self.db.read(f"{sql} ORDER BY rowid", row.key)
        return [(run_id, json.loads(prompt)) for run_id, prompt in rows]

    def _runs(self, where: str, row: SessionRow, *values: object) -> list[RunRow]:
        sql = f"SELECT id, first_seq, last_seq, rewound_at FROM runs WHERE session = ? AND {where}"
        return [RunRow(*run) for run in self.db.read(sql, row.key, *values)]

    # Events

    def appending(
        self, row: SessionRow, event: EventRow, replacing: int | None = None
    ) -> Statement:
        if replacing is None:
            return "INSERT INTO events VALUES (?, ?, ?, ?)", (row.key, *event)
        sql = "UPDATE events SET seq = ?, method = ?, params = ? WHERE session = ? AND seq = ?"
        return sql, (*event, row.key, replacing)

    def events(
        self, row: SessionRow, after: int, methods: Sequence[str] | None = None
    ) -> list[EventRow]:
        """The next page after `after`: of these methods, or by default of all public ones."""
        wanted = json.dumps(methods) if methods else _PUBLIC
        return self._page("seq > ? ORDER BY seq", PAGE_BYTES, row.key, wanted, after, BATCH)

    def events_before(self, row: SessionRow, before: int, limit: int) -> list[EventRow]:
        """Public events, latest first. Fewer than `limit` if they are very large."""
        return self._page(
            "seq < ? ORDER BY seq DESC", 16 * PAGE_BYTES, row.key, _PUBLIC, before, limit
        )

    def _page(self, which: str, room: int, *values: object) -> list[EventRow]:
        page = []
        with self.db.scan(f"{_EVENTS} AND {which} LIMIT ?", *values) as rows:
            for seq, method, params, whole in rows:
                if not whole:  # SQLite checks the file's structure, not what is in a row
                    raise damaged_event(seq)
                page.append(EventRow(seq, method, params))
                if (room := room - len(params)) < 0:
                    break
        return page

    def last_public_seq(self, row: SessionRow) -> int:
        rows = self.db.read(f"{_EVENTS} ORDER BY seq DESC LIMIT 1", row.key, _PUBLIC)
        return int(rows[0][0]) if rows else 0

    def last_seq(self, row: SessionRow) -> int:
        return self.db.read("SELECT max(seq) FROM events WHERE session = ?", row.key)[0][0] or 0

    # Plugins' state

    def plugin_state(self, workspace: Path, plugin: str, key: str) -> Any:
        sql = "SELECT value FROM plugin_state WHERE workspace = ? AND plugin = ? AND key = ?"
        rows = self.db.read(sql, str(workspace), plugin, key)
        return decode(rows[0][0]) if rows else None

    def set_plugin_state(self, workspace: Path, plugin: str, key: str, value: bytes | None) -> None:
        where = (str(workspace), plugin, key)
        if value is None:
            sql = "DELETE FROM plugin_state WHERE workspace = ? AND plugin = ? AND key = ?"
            self.db.write((sql, where))
        else:
            self.db.write(("REPLACE INTO plugin_state VALUES (?, ?, ?, ?)", (*where, value)))


def damaged_event(seq: int) -> StorageError:
    return StorageError(
        f"The journal is damaged at event {seq} of this session, and is left as it is. "
        "Start a new session, or restore a backup."
    )


def _scrapping(row: SessionRow) -> Statement:
    return "UPDATE sessions SET parent = key WHERE id = ?", (row.id,)


def _mutable(row: SessionRow) -> tuple[object, ...]:
    now = datetime.now(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")
    choices, usage = row.choices.model_dump_json(), row.usage.model_dump_json()
    return row.title, choices, json.dumps(row.granted), usage, now, row.busy_after
