"""Groups tokens by count, never by time."""


class Batcher:
    def __init__(self, size: int) -> None:
        self._size = max(size, 1)
        self._held: list[str] = []

    def add(self, tokens: list[str]) -> list[str]:
        """The batches that these tokens complete."""
        held, size = self._held, self._size
        held += tokens
        if len(held) < size:
            return []
        whole = len(held) - len(held) % size
        self._held = held[whole:]
        return ["".join(held[start : start + size]) for start in range(0, whole, size)]

    def drain(self) -> str:
        """The remainder. Counting starts afresh."""
        held, self._held = self._held, []
        return "".join(held)
