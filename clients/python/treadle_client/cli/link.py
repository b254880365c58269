"""A blocking connection to the daemon, for commands that must start in milliseconds."""

import os

from treadle_client import launch
from treadle_client.messages import READ_SIZE, Disconnected, Json, Messages, is_event, result_of


class Link:
    def __init__(self, cwd: str, start: bool = True) -> None:
        self._socket = launch.connect(os.environ, cwd, start=start)
        self._messages = Messages()
        self._opening = self._messages.opening()
        self._events: list[Json] = []

    def fileno(self) -> int:
        return self._socket.fileno()

    def close(self) -> None:
        self._socket.close()

    def post(self, method: str, params: Json) -> int:
        """Send a request whose answer does not matter."""
        number, data = self._messages.request(method, params)
        try:
            self._socket.sendall(self._opening + data)
        except ConnectionError:
            raise Disconnected from None
        self._opening = b""
        return number

    def request(self, method: str, params: Json | None = None) -> Json:
        number = self.post(method, params or {})
        while True:
            for answer in self.receive():
                if answer.get("id") == number:
                    return result_of(answer)

    def receive(self) -> list[Json]:
        """Wait for more from the daemon. Keep the events, and return the other messages."""
        try:
            messages = self._messages.feed(self._socket.recv(READ_SIZE))
        except ConnectionError:
            raise Disconnected from None
        others: list[Json] = []
        for message in messages:
            (self._events if is_event(message) else others).append(message)
        return others

    def take_events(self) -> list[Json]:
        events, self._events = self._events, []
        return events
