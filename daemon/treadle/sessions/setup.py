"""Gathers what a run needs before its first model call."""

import hashlib
import re

from treadle.agent.history import tokens_in
from treadle.agent.ports import Hooks
from treadle.agent.prompts import BASIC_TOOLS, system_prompt
from treadle.agent.records import Primed
from treadle.agent.run import Progress, Run
from treadle.agent.stop import Stop
from treadle.agent.toolbox import Toolbox
from treadle.config.instructions import MissingArgument, load_commands, load_instructions
from treadle.protocol.base import encode
from treadle.protocol.content import Prompt, Text
from treadle.sessions.run_host import RunHost

_COMMAND = re.compile(r"(?s)\s*/([^\s/]+)(?:\s+(.*))?")


async def expand_command(
    host: RunHost, hooks: Hooks, prompt: Prompt
) -> tuple[Prompt | None, str | None]:
    """The prompt for the model, or None and a plugin command's own reply."""
    first, *rest = [Text(text=prompt)] if isinstance(prompt, str) else prompt
    typed = _COMMAND.fullmatch(first.text) if isinstance(first, Text) else None
    if typed is None:
        return prompt, None
    name, arguments = typed[1], (typed[2] or "").strip()
    if command := load_commands(host.settings).get(name.lower()):
        try:
            return [Text(text=command.expand(arguments)), *rest], None
        except MissingArgument as error:
            raise Stop("needs-human-check", "unsupported-required-args", str(error)) from None
    if any(command.name == name for command in hooks.commands()):
        text, reply = await hooks.command(name, arguments)
        return (None, reply) if text is None else ([Text(text=text), *rest], None)
    return prompt, None


async def assemble(host: RunHost, toolbox: Toolbox, progress: Progress) -> Run:
    services, settings = host.session.services, host.settings
    model = await services.models.open(settings, lambda message: host.notice("info", message))
    history = await host.session.load_history()
    instructions = load_instructions(settings)
    for notice in instructions.notices:
        host.notice("warning", notice)
    host.readable = [skill.path.parent for skill in instructions.skills]
    system = services.secrets.redact(system_prompt(settings.workspace, instructions, model.small))
    tools = toolbox.specs()
    if model.small:
        offered = BASIC_TOOLS.union(tool.spec.name for tool in toolbox.hooks.tools())
        tools = [spec for spec in tools if spec.name in offered]
    preamble = encode(
        [model.name, system, [(t.name, t.description, t.input_schema) for t in tools]]
    )
    if (fingerprint := hashlib.sha256(preamble).hexdigest()[:16]) != history.fingerprint:
        host.emit(Primed(fingerprint=fingerprint, tokens=tokens_in(preamble)))
    return Run(
        host=host,
        model=model,
        system=system,
        tools=tools,
        preamble=tokens_in(preamble),
        toolbox=toolbox,
        hooks=toolbox.hooks,
        config=settings.config,
        meter=host.meter,
        progress=progress,
    )
