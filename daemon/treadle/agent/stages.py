"""A run from its prompt to its result: explore, synthesize, and cascade through the checks."""

from treadle.agent.hints import explore, offer
from treadle.agent.loop import converse
from treadle.agent.output import OutputSchema
from treadle.agent.prompts import content_of
from treadle.agent.records import Prompted
from treadle.agent.run import Run
from treadle.agent.stop import Stop
from treadle.agent.verification import unverified, verify
from treadle.protocol.content import Prompt, Text
from treadle.protocol.requests import StartRun


async def perform(run: Run, prompt: Prompt, order: StartRun, schema: OutputSchema | None) -> None:
    """Return on success. Any other end is a Stop or a Problem."""
    content = content_of(await run.hooks.prompt(prompt))
    if schema:
        content.append(Text(text=schema.instruction))
    await offer(run, explore(run, content), order.gate)
    run.host.emit(Prompted(content=content))  # only now, so a refused prompt burdens no later run

    repairs = order.verify.repairs if order.verify else 0
    while True:
        run.progress.verified = None
        await _synthesize(run, schema)
        failure = await verify(run, order.verify.commands, order.gate) if order.verify else None
        if failure is None and not run.host.steering:
            return
        if failure is not None:
            if not repairs:
                raise unverified(failure)
            repairs -= 1
            _tell(run, f"{failure}\n\nFix the cause. The checks run again when you finish.")


async def _synthesize(run: Run, schema: OutputSchema | None) -> None:
    for last_try in (False, True):
        run.progress.output = None
        await converse(run)
        try:
            run.progress.output = schema.parse(run.host.text) if schema else None
            return
        except ValueError as error:
            if last_try:
                raise Stop("needs-human-check", "output-invalid", str(error)) from None
            _tell(run, f"{error} Reply again, with the JSON value alone.")


def _tell(run: Run, text: str) -> None:
    run.host.emit(Prompted(content=[Text(text=text)]))
