"""Writes replies to a file as they stream: one file a session, for `tail -f`.

The files go in the folder that `config.folder` names, by default `~/treadle-transcripts`.
"""

from pathlib import Path

from treadle_client.kit import Event, Harness, MessageUpdate, Response, TurnEnd


def on_message_update(event: MessageUpdate, harness: Harness) -> None:
    retried = event.attempt > 0 and event.partial == event.delta
    append(event, harness, f"\n[retry]\n{event.delta}" if retried else event.delta)


def on_turn_end(event: TurnEnd, harness: Harness) -> None:
    append(event, harness, "\n\n" if event.message else "")


def on_response(event: Response, harness: Harness) -> None:
    append(event, harness, f"[{event.outcome.status}]\n\n")


def append(event: Event, harness: Harness, text: str) -> None:
    folder = Path(harness.config.get("folder", "~/treadle-transcripts")).expanduser()
    folder.mkdir(0o700, parents=True, exist_ok=True)
    with open(folder / f"{event.session_id}.md", "a", encoding="utf-8") as file:
        file.write(text)
