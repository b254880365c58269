"""Adds the workspace's TODO comments to a prompt that says `@todo`, by calling the `grep` tool."""

from treadle_client.kit import Harness, Json, Prompt


def on_prompt(event: Prompt, harness: Harness) -> Json | None:
    if "@todo" not in event.prompt:
        return None
    found = harness.call_tool("grep", {"pattern": r"\b(TODO|FIXME)\b"})
    if not found.ok:
        harness.notify(f"The TODO comments were not added: {found.output}", "warning")
        return None
    return {"context": f"The workspace's TODO comments:\n{found.output}"}
