"""Clients of the treadle daemon: the command line, the relay, a typed client, the plugin kit.

The relay and every plugin import this package, so each name is loaded on first use.
"""

TYPE_CHECKING = False  # importing `typing` would cost the relay a fifth of its start
if TYPE_CHECKING:
    from treadle_client.client import Client, Session
    from treadle_client.launch import DaemonError
    from treadle_client.messages import RequestError

__all__ = ["Client", "DaemonError", "RequestError", "Session"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from treadle_client import client

    return getattr(client, name)
