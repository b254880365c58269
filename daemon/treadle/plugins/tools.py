"""A plugin's or MCP server's tool, held to the same terms as a built-in one."""

import re
import zlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from treadle.agent.ports import PluginFailed
from treadle.permissions.access import Access
from treadle.protocol.base import Json, encode
from treadle.protocol.content import Content, Image, Text, ToolResult, ToolSpec
from treadle.protocol.errors import Problem
from treadle.tools.base import Call, ToolContext, ToolError

BUILT_IN = frozenset(
    ["read", "write", "edit", "bash", "job", "grep", "glob", "fetch", "diagnostics", "task"]
)
MCP_PREFIX = "mcp__"
CALL_SECONDS = 600.0
MAX_TEXT = 50_000
MAX_STRUCTURED = 1024 * 1024
MAX_IMAGES = 5_000_000  # of base64, together
IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")

_PORTABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")  # what every provider accepts

Run = Callable[[Json, ToolContext], Awaitable[ToolResult]]


def check_name(spec: ToolSpec) -> ToolSpec:
    """A plugin's tools keep their names, so those must be fit to use."""
    if not _PORTABLE.fullmatch(spec.name):
        rule = "up to 64 letters, digits, _ and -, starting with a letter"
        raise Problem(f"the tool name {spec.name!r} must be {rule}.")
    if spec.name.lower() in BUILT_IN or spec.name.startswith(MCP_PREFIX):
        raise Problem(f"the tool name {spec.name!r} is reserved. Choose another.")
    return spec


def mcp_name(server: str, tool: str) -> str:
    """`mcp__SERVER__TOOL`. A name that had to change gets a checksum, to keep it apart."""
    name = f"{MCP_PREFIX}{server}__{tool}"
    if _PORTABLE.fullmatch(name) and "__" not in f"{server}_":
        return name
    checksum = zlib.crc32(encode([server, tool]))
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', name)[:55]}_{checksum:08x}"


class ForeignTool:
    """`plugin` is its owner's name in chains of calls. Raises a Problem for a bad schema."""

    def __init__(self, spec: ToolSpec, plugin: str | None, run: Run) -> None:
        import jsonschema_rs

        schema = {"type": "object", "properties": {}} | spec.input_schema
        if schema["type"] != "object":
            raise Problem(f'the inputSchema of {spec.name} must have "type": "object".')
        try:
            self._validator = jsonschema_rs.validator_for(schema, offline=True)
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            why = str(error).partition("\n")[0]
            raise Problem(f"the inputSchema of {spec.name} is not valid: {why}") from None
        self.spec = spec.model_copy(update={"input_schema": schema})
        self._plugin = plugin
        self._run = run

    def prepare(self, arguments: Json, context: ToolContext) -> Call:
        name = self.spec.name
        if self._plugin in context.chain:
            raise ToolError(
                f"{name} belongs to plugin {self._plugin}, which is already in this chain of "
                f"calls ({' > '.join(context.chain)})."
            )
        if error := next(self._validator.iter_errors(arguments), None):
            where = "".join(f"{part}: " for part in error.instance_path)
            raise ToolError(f"Invalid arguments for {name}: {where}{_cut(error.message, 500)}")
        title = f"{name} {encode(arguments).decode() if arguments else ''}".rstrip()
        title = title if len(title) <= 120 else f"{title[:119]}…"
        return ForeignCall(Access(name, "other"), title, self._run, arguments, context)


@dataclass
class ForeignCall(Call):
    access: Access
    title: str
    remote: Run
    arguments: Json
    context: ToolContext

    async def run(self) -> ToolResult:
        try:
            result = await self.remote(self.arguments, self.context)
        except PluginFailed as failure:
            raise ToolError(str(failure)) from None
        return bounded(self.context.secrets.clean(result))  # first, or the cut could split a key


def bounded(result: ToolResult) -> ToolResult:
    """What a model can take: one text with its middle cut, and images that providers accept."""
    structured = encode(result.structured_content) if result.structured_content else b""
    lines = [result.text or structured.decode()]
    images: list[Content] = []
    room = MAX_IMAGES
    for block in result.content:
        if not isinstance(block, Image):
            continue
        if block.mime_type in IMAGE_TYPES and len(block.data) <= room:
            images.append(block)
            room -= len(block.data)
        else:
            lines.append(f"[An image is left out: {block.mime_type}, {len(block.data):,} bytes.]")
    text = _cut("\n".join(filter(None, lines)), MAX_TEXT)
    return ToolResult(
        content=[Text(text=text), *images] if text or not images else images,
        structured_content=result.structured_content if len(structured) <= MAX_STRUCTURED else None,
        is_error=result.is_error,
    )


def _cut(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    note = f"[{len(text) - limit:,} characters are cut here. Ask for less to see them.]"
    return f"{text[: limit // 2]}\n{note}\n{text[-(limit // 2) :]}"
