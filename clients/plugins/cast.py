"""Tools with state: a project's characters, and the scenes that they appear in."""

import threading
from typing import Annotated

from treadle_client.kit import Harness, Json, ToolError, command, tool

# Tools run side by side, and each of these reads the state before it writes it.
changing = threading.Lock()


@tool
def create_character(
    name: str,
    description: Annotated[str, "Looks and manner, to keep the character alike in every scene."],
    reference_image: Annotated[str | None, "A path or URL."] = None,
    *,
    harness: Harness,
) -> Json:
    """Add a reusable character to the project's cast."""
    if not key(name):
        raise ToolError("A character needs a name.")
    character = {
        "name": name.strip(),
        "description": description,
        "reference_image": reference_image,
    }
    with changing:
        cast = harness.get_state("cast", {})
        if key(name) in cast:
            raise ToolError(f"A character named {cast[key(name)]['name']!r} already exists.")
        harness.set_state("cast", cast | {key(name): character})
    return character


@tool
def create_scene(title: str = "", description: str = "", *, harness: Harness) -> Json:
    """Add a scene with no characters yet, and get its scene_id."""
    with changing:
        scenes = harness.get_state("scenes", {})
        scene_id = f"scene-{len(scenes) + 1}"
        scene = {"scene_id": scene_id, "title": title, "description": description, "characters": []}
        harness.set_state("scenes", scenes | {scene_id: scene})
    return scene


@tool
def attach_character_to_scene(scene_id: str, character_name: str, harness: Harness) -> Json:
    """Put one of the cast in a scene. Doing it again changes nothing."""
    with changing:
        cast, scenes = harness.get_state("cast", {}), harness.get_state("scenes", {})
        if key(character_name) not in cast:
            raise ToolError(f"Unknown character {character_name!r}. Use create_character first.")
        if scene_id not in scenes:
            raise ToolError(f"Unknown scene {scene_id!r}. Scenes: {', '.join(scenes) or 'none'}.")
        scene: Json = scenes[scene_id]
        if (name := cast[key(character_name)]["name"]) not in scene["characters"]:
            scene["characters"].append(name)
            harness.set_state("scenes", scenes)
    return scene


@command
def cast(arguments: str, harness: Harness) -> str:
    """List the project's characters."""
    characters = harness.get_state("cast", {}).values()
    return "\n".join(f"{c['name']}: {c['description']}" for c in characters) or "No cast yet."


def key(name: str) -> str:
    return name.strip().casefold()
