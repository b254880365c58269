"""Where treadle keeps its files. The relay imports this, so it stays on `os.path`."""

import os
import sys
import zlib
from collections.abc import Mapping

__version__ = "0.1.0"

MAX_SOCKET_PATH = 100  # sockaddr_un holds 104 bytes on macOS, 108 on Linux


def build() -> str:
    """Differs between two installs, even of one version."""
    return f"{__version__}+{os.stat(__file__).st_mtime_ns}"


class Home:
    """One set of config and data, with a daemon of its own.

    XDG variables play no part. A desktop sets them and SSH does not, and both must find one daemon.
    """

    def __init__(self, env: Mapping[str, str]) -> None:
        user = env.get("HOME") or os.path.expanduser("~")
        if chosen := env.get("TREADLE_HOME"):
            config = data = os.path.expanduser(chosen)
        elif sys.platform == "darwin":
            config = data = os.path.join(user, "Library/Application Support/treadle")
        else:
            config = os.path.join(user, ".config/treadle")
            data = os.path.join(user, ".local/share/treadle")
        self.config = os.path.realpath(config)
        """Holds `config.toml`, `plugins/`, `commands/`, `skills/` and `AGENTS.md`."""
        self.data = os.path.join(os.path.realpath(data), "data")
        """Private to the user: the journal, snapshots, logs, the lock and the socket."""
        self.logs = os.path.join(self.data, "logs")
        self.log = os.path.join(self.logs, "daemon.log")
        self.lock = os.path.join(self.data, "daemon.lock")
        self.socket = os.path.join(self.data, "daemon.sock")
        if len(os.fsencode(self.socket)) > MAX_SOCKET_PATH:
            name = os.fsencode(self.data)
            self.socket = f"/tmp/treadle-{os.getuid()}/{zlib.crc32(name):x}{zlib.adler32(name):x}"

    def prepare(self) -> None:
        """Make the private folders, or raise OSError if one is somebody else's."""
        for folder in (self.data, self.logs, os.path.dirname(self.socket)):
            os.makedirs(folder, 0o700, exist_ok=True)
            found = os.lstat(folder) if folder.startswith("/tmp/treadle-") else os.stat(folder)
            if found.st_uid != os.getuid():
                raise PermissionError(f"{folder} belongs to another user")
            if found.st_mode & 0o077:
                os.chmod(folder, 0o700)
