"""The SQLite file under the journal: opening it safely, and writes that fail without loss."""

import contextlib
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import anyio
import anyio.to_thread

from treadle.protocol.errors import Problem

APPLICATION_ID = int.from_bytes(b"trdl")
CHECKPOINT_EVERY = 500
"""Commits between two checkpoints."""

MIGRATIONS = (
    """
    CREATE TABLE sessions (
        key INTEGER PRIMARY KEY AUTOINCREMENT,
        id TEXT NOT NULL UNIQUE,
        parent INTEGER REFERENCES sessions ON DELETE CASCADE,  -- a task's; its own, if scrap
        cwd TEXT NOT NULL,
        title TEXT NOT NULL,
        choices TEXT NOT NULL,
        granted TEXT NOT NULL,
        usage TEXT NOT NULL,
        updated_at TEXT NOT NULL,
        busy_after INTEGER  -- the seq after which something may be unfinished
    );
    CREATE INDEX sessions_by_parent ON sessions (parent, updated_at);
    CREATE INDEX busy_sessions ON sessions (key) WHERE busy_after IS NOT NULL;
    CREATE TABLE runs (
        session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
        id TEXT NOT NULL,
        caller_key TEXT,
        queued_prompt TEXT,  -- until run/started holds it
        first_seq INTEGER,
        last_seq INTEGER,
        rewound_at INTEGER,
        UNIQUE (session, id)
    );
    CREATE INDEX runs_in_order ON runs (session, first_seq);
    CREATE INDEX runs_by_key ON runs (session, caller_key) WHERE caller_key IS NOT NULL;
    CREATE TABLE events (
        session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
        seq INTEGER NOT NULL,
        method TEXT NOT NULL,
        params BLOB NOT NULL,
        UNIQUE (session, seq)
    );
    CREATE TABLE plugin_state (
        workspace TEXT NOT NULL,
        plugin TEXT NOT NULL,
        key TEXT NOT NULL,
        value BLOB NOT NULL,
        PRIMARY KEY (workspace, plugin, key)
    );
    """,
)
"""Entry N turns format N into format N + 1. Released entries never change."""

Statement = tuple[str, Sequence[Any]]


class StorageError(Problem):
    reason = "storage"


class Database:
    """Used from the event loop, since an append takes less time than a hop to a thread."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._owed: list[Statement] = []
        self._commits = 0
        self._due = anyio.Event()
        with self._explained():
            self._db = sqlite3.connect(path, isolation_level=None)
            version = self._version()
            for pragma in (
                "journal_mode = WAL",
                "synchronous = NORMAL",
                "foreign_keys = ON",
                "secure_delete = ON",
                "temp_store = MEMORY",
                "wal_autocheckpoint = 20000",  # only when `checkpoints` can't keep up
                "journal_size_limit = 16777216",
            ):
                self._db.execute(f"PRAGMA {pragma}")
            for number, script in enumerate(MIGRATIONS[version:], version + 1):
                stamp = f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {number}"
                self._db.executescript(f"BEGIN; {script}; {stamp}; COMMIT")

    def _version(self) -> int:
        """Refuses, before anything is written, a file that this version must leave alone."""
        owner, version, tables = self._db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_schema)"
            " FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if tables and owner != APPLICATION_ID:
            raise sqlite3.DatabaseError("it is some other program's database")
        if version > len(MIGRATIONS):
            raise StorageError(
                f"{self.path} is in format {version}, from a newer treadle; this one reads up to "
                f"{len(MIGRATIONS)}. Upgrade treadle, or set TREADLE_HOME to another folder."
            )
        return int(version)

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            fix = "Check the disk's free space and the file's permissions."
            raise StorageError(f"Can't use the journal {self.path}: {error}. {fix}") from None
        except sqlite3.DatabaseError as error:
            if type(error) is not sqlite3.DatabaseError:
                raise  # our own mistake, not damage
            raise StorageError(
                f"The journal {self.path} is damaged ({error}), and is left as it is. "
                "Run `treadle stop`, then restore a backup, or move the file away to start afresh."
            ) from None

    def read(self, sql: str, *values: Any) -> list[Any]:
        with self.scan(sql, *values) as rows:
            return rows.fetchall()

    @contextlib.contextmanager
    def scan(self, sql: str, *values: Any) -> Iterator[sqlite3.Cursor]:
        if self._owed:
            self.write()
        with self._explained(), contextlib.closing(self._db.execute(sql, values)) as rows:
            yield rows

    def write(self, *statements: Statement) -> int:
        """All or nothing. Gives the number of rows that changed."""
        before = self._db.total_changes
        with self._explained(), self._db:
            self._db.execute("BEGIN")
            for sql, values in (*self._owed, *statements):
                self._db.execute(sql, values)
        self._owed.clear()
        self._commits += 1
        if self._commits % CHECKPOINT_EVERY == 0:
            self._due.set()
        return self._db.total_changes - before

    def insist(self, *statements: Statement) -> None:
        """For what has already happened: if this raises, the next write tries them again first."""
        self._owed += statements
        try:
            self.write()
        except sqlite3.Error:  # our own mistake, which must not fail every later write too
            del self._owed[len(self._owed) - len(statements) :]
            raise

    async def checkpoints(self) -> None:
        """Moves the write-ahead log into the file on a thread, as that waits for the disk."""
        while True:
            await self._due.wait()
            self._due = anyio.Event()
            with contextlib.suppress(sqlite3.Error):  # the next write reports any real trouble
                await anyio.to_thread.run_sync(self._aside, "PRAGMA wal_checkpoint(PASSIVE)")

    async def forget(self) -> None:
        """Empty the write-ahead log, which still holds what was deleted."""
        with self._explained():
            await anyio.to_thread.run_sync(self._aside, "PRAGMA wal_checkpoint(PASSIVE)")
            while self.read("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
                await anyio.sleep(0.01)  # a checkpoint is under way on a thread

    async def check(self) -> None:
        with self._explained():
            if (
                verdict := await anyio.to_thread.run_sync(self._aside, "PRAGMA quick_check")
            ) != "ok":
                raise sqlite3.DatabaseError(verdict)

    def _aside(self, pragma: str) -> Any:
        with contextlib.closing(sqlite3.connect(self.path)) as db:
            return db.execute(pragma).fetchone()[0]

    def close(self) -> None:
        with contextlib.suppress(StorageError):
            self.write()
        self._db.close()
