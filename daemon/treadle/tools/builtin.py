"""The table of built-in tools, in the order that models see them."""

from treadle.tools.base import Tool
from treadle.tools.bash import BASH
from treadle.tools.diagnostics import DIAGNOSTICS
from treadle.tools.edit import EDIT
from treadle.tools.fetch import FETCH
from treadle.tools.glob import GLOB
from treadle.tools.grep import GREP
from treadle.tools.job import JOB
from treadle.tools.read import READ
from treadle.tools.write import WRITE

TOOLS: dict[str, Tool] = {
    tool.name: tool for tool in (READ, WRITE, EDIT, BASH, JOB, GREP, GLOB, FETCH, DIAGNOSTICS)
}
