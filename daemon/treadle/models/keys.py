"""Finds a provider's key, in the caller's environment or by running `api_key_command`."""

import os
import time

import anyio

from treadle.children import Children
from treadle.config.settings import Settings
from treadle.models.base import ModelError
from treadle.models.providers import Provider

COMMAND_SECONDS = 60.0  # a password store may ask for a fingerprint
KEPT_SECONDS = 300.0
MAX_KEY = 16 * 1024


class Keys:
    """What a command printed is kept for a few minutes, in memory, so that runs start at once."""

    def __init__(self, children: Children) -> None:
        self._children = children
        self._kept: dict[tuple[object, ...], tuple[str, float]] = {}
        self._lock = anyio.Lock()

    async def get(self, provider: Provider, settings: Settings, fresh: bool = False) -> str | None:
        variable = provider.key_variable or ""
        if key := settings.env.get(variable, "").strip():
            return _checked(key, variable)
        if provider.key_command:
            return await self._printed(provider, provider.key_command, settings, fresh)
        if provider.needs_key:
            raise ModelError(
                "auth",
                f"{provider.name} needs a key. Run `export {variable}=YOUR_KEY`, or, for an editor "
                f"with no shell environment, add to {settings.folders[0] / 'config.toml'}:\n\n"
                f'[providers.{provider.name}]\napi_key_command = "COMMAND THAT PRINTS THE KEY"',
            )
        return None

    async def _printed(
        self, provider: Provider, command: str, settings: Settings, fresh: bool
    ) -> str:
        # The environment counts, since it may choose the account whose key is printed.
        asked = (command, frozenset(settings.env.items()))
        key, expiry = self._kept.get(asked, ("", 0.0))
        if not fresh and expiry > time.monotonic():
            return key
        async with self._lock:  # sessions that start together must not each ask for a fingerprint
            if (kept := self._kept.get(asked)) and kept[1] > max(expiry, time.monotonic()):
                return kept[0]
            source = f"providers.{provider.name}.api_key_command"
            key = _checked(await self._run(command, source, settings), source)
            now = time.monotonic()
            self._kept = {other: kept for other, kept in self._kept.items() if kept[1] > now}
            self._kept[asked] = key, now + KEPT_SECONDS
            return key

    async def _run(self, command: str, source: str, settings: Settings) -> str:
        """It runs outside the workspace, whose files must not stand in for the user's programs."""
        (out, out_end), (err, err_end) = os.pipe(), os.pipe()
        try:
            argv = ["/bin/sh", "-c", command]
            child = self._children.spawn(
                argv, cwd=settings.data, env=settings.env, stdout=out_end, stderr=err_end
            )
            try:
                with anyio.move_on_after(COMMAND_SECONDS) as scope:
                    status = await child.wait()
            finally:
                await child.stop()
            printed, complaint = _waiting(out), _waiting(err)
        except (OSError, ValueError) as error:
            raise ModelError("auth", f"{source} could not start: {error}") from None
        finally:
            for descriptor in (out, out_end, err, err_end):
                os.close(descriptor)
        if scope.cancelled_caught:
            raise ModelError("auth", f"{source} did not finish in {COMMAND_SECONDS:g} seconds.")
        if status or not printed:
            how = f"exited with status {status}" if status else "printed no key"
            raise ModelError("auth", f"{source} {how}. {complaint[-300:]}".strip())
        return printed.splitlines()[0].strip()


def _waiting(descriptor: int) -> str:
    os.set_blocking(descriptor, False)
    try:
        return os.read(descriptor, MAX_KEY).decode("utf-8-sig", errors="replace").strip()
    except BlockingIOError:
        return ""


def _checked(key: str, source: str) -> str:
    if not (key.isascii() and key.isprintable()):
        raise ModelError("auth", f"The key from {source} holds characters that no key has.")
    return key
