"""Commands to paste when there is no model to run."""

import importlib.metadata
import shlex
import shutil
import sys

from treadle.config.settings import Settings
from treadle.models.providers import PRESETS


def no_model(settings: Settings) -> str:
    keys = [preset.key_variable for preset in PRESETS.values() if preset.key_variable]
    return (
        "No model is set and no provider's key is present. Set a key:\n\n"
        f"    export {keys[0]}=YOUR_KEY\n\n(or {', '.join(keys[1:])}). "
        "Or install the `local` extra, which runs a small model here:\n\n"
        f"    {install_local(settings)}"
    )


def install_local(settings: Settings) -> str:
    """It names the extra's packages, since `treadle[local]` would fetch somebody else's treadle."""
    requirements = [line.partition(";") for line in importlib.metadata.requires("treadle") or ()]
    packages = [name.strip() for name, _, marker in requirements if "local" in marker]
    if shutil.which("uv", path=settings.env.get("PATH", "")):
        return shlex.join(["uv", "pip", "install", "--python", sys.executable, *packages])
    return shlex.join([sys.executable, "-m", "pip", "install", *packages])
