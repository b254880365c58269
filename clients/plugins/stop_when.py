"""Cancels a run as soon as its reply matches `config.pattern`."""

import re

from treadle_client.kit import Harness, MessageUpdate

DEFAULT = r"(?i)\b(?:skip|disable|delete) the (?:failing )?tests?\b"
LOOK_BACK = 500  # a match may have begun in an earlier batch


def on_message_update(event: MessageUpdate, harness: Harness) -> None:
    recent = event.partial[-len(event.delta) - LOOK_BACK :]
    if found := re.search(harness.config.get("pattern", DEFAULT), recent):
        harness.cancel_run(f"the reply said {found[0]!r}")
