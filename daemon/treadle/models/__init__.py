"""Model providers, behind one port."""

import sys

# Importing httpx also imports its command line, with rich, click and pygments, if it can.
sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
