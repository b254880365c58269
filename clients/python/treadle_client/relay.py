"""`treadle stdio`, `acp` and `mcp`: lend stdin and stdout to the daemon, and wait.

The daemon reads and writes the editor's pipes itself, so no byte is copied here.
"""

import contextlib
import os
import stat
import sys
import threading

from treadle_client.launch import DaemonError, connect


def relay(dialect: str) -> int:
    source, sink, copier = 0, 1, None
    # The daemon can only poll pipes and sockets, so a file or terminal gets a pipe in between.
    if not _is_pipe(0):
        source, inlet = os.pipe()
        threading.Thread(target=_copy, args=(0, inlet), daemon=True).start()
    if not _is_pipe(1):
        outlet, sink = os.pipe()
        copier = threading.Thread(target=_copy, args=(outlet, 1), daemon=True)
        copier.start()
    try:
        daemon = connect(os.environ, os.getcwd(), dialect=dialect, stdio=(source, sink))
    except DaemonError as error:
        print(f"treadle: {error}", file=sys.stderr)
        return 1
    except FileNotFoundError:
        print("treadle: The current folder is no longer there.", file=sys.stderr)
        return 1
    os.close(sink)
    status = b""
    with contextlib.suppress(ConnectionError):
        status = daemon.recv(1)
    if copier:
        copier.join()
    if not status:
        print("treadle: The daemon stopped.", file=sys.stderr)
        return 1
    return status[0]


def _is_pipe(descriptor: int) -> bool:
    mode = os.fstat(descriptor).st_mode
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)


def _copy(source: int, sink: int) -> None:
    with contextlib.suppress(OSError), open(sink, "wb") as output:
        while data := os.read(source, 65536):
            output.write(data)
            output.flush()
