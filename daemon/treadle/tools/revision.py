"""What `write` and `edit` share: a change to one file that loses nobody's work."""

import errno
import os
from abc import abstractmethod

from anyio import CancelScope, to_thread

from treadle.config.secrets import MARK
from treadle.protocol.content import FileChange, ToolResult
from treadle.tools.base import Call, ToolContext, ToolError
from treadle.tools.diagnostics import describe
from treadle.tools.files import MAX_FILE_BYTES, printable, read_bytes, replace_bytes
from treadle.tools.target import Contents, Target
from treadle.tools.text import around_difference, fingerprint

MAX_NEW_ERRORS = 10
MAX_WHOLE_PREVIEW = 2**20

TOO_LARGE = f"The result would be over the limit of {MAX_FILE_BYTES >> 20} MiB."


class Revision(Call):
    def __init__(self, tool: str, path: str, context: ToolContext) -> None:
        self.context = context
        self.target = Target(path, context)
        self.access = self.target.access(tool, "write")
        self.title = f"{tool.capitalize()} {self.target.shown}"
        self._seen = context.bench.seen[context.chain]
        self._previewed: Contents | None = None
        self._failure: ToolError | None = None

    @abstractmethod
    def revise(self, old: bytes | None, stale: bool) -> tuple[bytes, str]:
        """The new bytes and a line for the model, or ToolError. It runs in a thread.

        `stale` says that the file has changed since the session last read it.
        """

    def changed(self, since: str) -> ToolError:
        name = self.target.shown
        return ToolError(f"{name} has changed since {since}. Read it again, then redo the change.")

    async def preview(self) -> list[FileChange] | None:
        try:
            return await self._changes()
        except ToolError as failure:
            if self.context.policy.judge(self.target.access("read", "read")).action == "allow":
                raise
            # It may quote the file, so the caller learns of it only once a person has agreed.
            self._failure = failure
            return None

    async def _changes(self) -> list[FileChange]:
        self._previewed = old = await self.target.contents()
        new, _, _ = await to_thread.run_sync(self._plan, old.data)
        sides = old.data or b"", new
        if len(sides[0]) > MAX_WHOLE_PREVIEW:
            sides = await to_thread.run_sync(around_difference, *sides)
        before, after = (side.decode("utf-8-sig", "replace") for side in sides)
        old_text = None if old.data is None else before
        return [FileChange(path=printable(self.target.path), old_text=old_text, new_text=after)]

    async def run(self) -> ToolResult:
        if self._failure:
            raise self._failure
        context, path = self.context, self.target.path
        async with context.bench.workshop.lock(path):
            old = await self.target.contents()
            new, report, known = await to_thread.run_sync(self._plan, old.data)
            if new == old.data:
                return ToolResult.of(f"{self.target.shown} already has that text.")
            errors_before = context.editors.diagnostics(path)
            await self._commit(old, new)
            self._seen[path] = known
        if old.unsaved:
            report += " The change is in the user's editor, unsaved: commands won't see it yet."
        if errors_before is not None and (
            errors := await context.editors.new_errors(path, errors_before)
        ):
            report += f"\nNew errors:\n{describe(errors, context.workspace, MAX_NEW_ERRORS)}"
        return ToolResult.of(report)

    def _plan(self, old: bytes | None) -> tuple[bytes, str, int | None]:
        """Also gives what the session will then know. What it had not read, it still has not."""
        now = fingerprint(old)
        if self._previewed and fingerprint(self._previewed.data) != now:
            raise self.changed("approval was asked")
        path, bench = self.target.path, self.context.bench
        known = self._seen.get(path, None if bench.changed_while_away(path) else now)
        stale = old is not None and known != now
        new, report = self.revise(old, stale)
        if len(new) > MAX_FILE_BYTES:
            raise ToolError(TOO_LARGE)
        if old and MARK.encode() in new:
            self._protect_keys(old, new)
        return new, report, known if stale else fingerprint(new)

    def _protect_keys(self, old: bytes, new: bytes) -> None:
        def keys(data: bytes) -> int:
            text = data.decode(errors="replace")
            return self.context.secrets.redact(text).count(MARK) - text.count(MARK)

        if keys(new) < keys(old):
            raise ToolError(
                f"{MARK} stands for a secret in {self.target.shown}, which this would destroy. "
                "Use edit, and leave the secret out of `old` and `new`."
            )

    async def _commit(self, old: Contents, new: bytes) -> None:
        path = self.target.path
        if old.unsaved:
            assert old.data is not None
            await self.context.keep(path, old.data, new)
            await self.context.editors.apply(path, old.data.decode(), new.decode(errors="replace"))
            return
        with self.target.explaining("write"):
            # A rename would get past a read-only file's mode.
            if old.data is not None and not os.access(path, os.W_OK):
                raise PermissionError(errno.EACCES, "It is read-only")
            await self.context.keep(path, old.data, new)
            if (saved := await self.context.editors.save(path, old.data, new)) is not None:
                if saved != new:  # formatted on save, which is no conflict for rewind
                    await self.context.keep(path, new, saved)
                return
            with CancelScope(shield=True):  # what was kept for rewind must also be written
                await to_thread.run_sync(self._replace, old.data, new)

    def _replace(self, old: bytes | None, new: bytes) -> None:
        if read_bytes(self.target.path) != old:
            raise self.changed("this call began")
        replace_bytes(self.target.path, new)
