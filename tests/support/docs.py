"""The examples in the docs, so that tests run exactly what readers see."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    """The fenced blocks of one language in a page, such as `docs/plugins.md`."""
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (ROOT / page).read_text())


def block(page, language, containing):
    """The one block that holds this text."""
    (found,) = (text for text in blocks(page, language) if containing in text)
    return found
