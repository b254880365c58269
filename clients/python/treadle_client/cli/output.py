"""How commands print their results and their failures."""

import json
import sys
from collections.abc import Iterable
from typing import TextIO

from treadle_client.view.text import Line, has_colour, paint


class Failure(Exception):
    """Ends the command with this message and status 1."""


class UsageError(Failure):
    """Ends the command with this message and status 2."""


def write(stream: TextIO, text: str) -> None:
    """Always UTF-8, since a reply must not depend on the locale of a CI job."""
    stream.buffer.write(text.encode(errors="replace"))
    stream.buffer.flush()


def show(lines: Iterable[Line], stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    write(stream, paint(lines, has_colour(stream)))


def show_json(value: object) -> None:
    write(sys.stdout, json.dumps(value, indent=2) + "\n")


def complain(message: str) -> None:
    show([("plain", f"treadle: {message}")], sys.stderr)
