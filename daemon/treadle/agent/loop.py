"""The agent loop: ask the model, run the tools that it calls, and ask again until it calls none."""

import itertools
from collections.abc import Sequence

import anyio

from treadle.agent.compaction import compact, make_room
from treadle.agent.ports import CallFacts
from treadle.agent.prompts import content_of
from treadle.agent.records import Prompted, Replied
from treadle.agent.run import Run
from treadle.agent.speech import Speech
from treadle.agent.stop import Stop
from treadle.models.base import AssistantMessage, ModelError, Reply, Request, ToolCall
from treadle.protocol.base import MAX_NESTING, encode, too_deep
from treadle.protocol.events import Context, RunSteered, TurnEnded, TurnStarted

MAX_REPEATS = 5
MAX_SIDE_BY_SIDE = 16


async def converse(run: Run) -> None:
    overflowed = False
    while True:
        if run.progress.turns >= run.config.max_turns:
            message = f"The run reached its cap on turns, {run.config.max_turns}."
            raise Stop.blocked("synthesize", "too-many-turns", message)
        run.meter.check_turns()  # before a compaction is paid for
        await make_room(run)
        await _take_steering(run)
        try:
            reply = await _turn(run)
        except ModelError as error:
            if error.reason != "context-overflow" or overflowed or not await compact(run, True):
                raise
            overflowed = True
            continue
        overflowed = False
        if reply.calls:
            _check_progress(run)
        elif not run.host.steering:
            return


async def _take_steering(run: Run) -> None:
    while steering := run.host.steering:
        content = content_of(await run.hooks.prompt(steering[0]))
        run.host.emit(RunSteered(prompt=steering.pop(0)))
        run.host.emit(Prompted(content=content))


async def _turn(run: Run) -> Reply:
    """One model call and its tool calls. However it is cut short, it leaves a valid history."""
    host, index = run.host, run.progress.turns
    async with run.meter.allow(run.model, run.used) as allowance:
        run.meter.check_turns()
        run.meter.turns += 1
        run.progress.turns += 1
        host.emit(TurnStarted(index=index))
        run.hooks.turn_started(index)
        speech = Speech(run, allowance, index)
        messages, cap = tuple(host.history.messages), allowance.max_output
        request = Request(run.system, run.tools, messages, host.session_id, cap, run.config.effort)
        calls: list[ToolCall] = []
        try:
            reply = await speech.ask(request)
            allowance.release()
            await speech.finish()
            calls = [_storable(call) for call in reply.calls]
            native = None if speech.reasoning_filtered else reply.native
            if calls or native:
                host.emit(Replied(calls=calls, native=native, usage=allowance.spent))
            await run.hooks.message_end(index, host.text)
            await _call_tools(run, calls)
        except ModelError:
            speech.drop()
            raise
        finally:
            for call in calls:
                host.abandon(call.id)
            used = (speech.last.tokens or allowance.input_tokens) + host.history.results_size()
            ended = TurnEnded(
                index=index,
                message=host.text,
                model=run.model.name,
                usage=allowance.spent,
                context=Context(used=used, window=run.model.window),
            )
            host.emit(ended)
            run.hooks.turn_ended(ended)
    cap = allowance.max_output  # a retry has less
    if reply.stop == "length" and cap is not None and speech.last.output_tokens >= cap * 0.9:
        raise Stop.blocked("synthesize", "over-budget", "The budget ran out during the reply.")
    run.progress.reason = {"length": "output-limit", "refusal": "refused"}.get(reply.stop)
    return reply


def _storable(call: ToolCall) -> ToolCall:
    if not too_deep(call.arguments):
        return call
    error = f"The arguments are nested more than {MAX_NESTING} levels deep. Nothing was run."
    return ToolCall(id=call.id, name=call.name, arguments={}, error=error)


async def _call_tools(run: Run, calls: Sequence[ToolCall]) -> None:
    """In the model's order, except that neighbours which only read run side by side."""
    slots = anyio.Semaphore(MAX_SIDE_BY_SIDE, fast_acquire=True)

    async def call_one(call: ToolCall) -> None:
        async with slots:
            facts = CallFacts(call.id, call.name, "model")
            await run.toolbox.call(facts, call.arguments, call.error)

    def company(call: ToolCall) -> str:
        tool = run.toolbox.find(call.name)
        return (
            "task" if call.name == "task" else "read" if tool and tool.spec.read_only else call.id
        )

    for _, neighbours in itertools.groupby(calls, company):
        first, *others = neighbours
        if not others:
            await call_one(first)
            continue
        async with anyio.create_task_group() as group:
            for call in (first, *others):
                group.start_soon(call_one, call)


def _check_progress(run: Run) -> None:
    """Stop a model that goes round in circles: the same calls and results, with nothing new."""
    turn = run.host.history.messages[-1]
    assert isinstance(turn, AssistantMessage)
    marks = {
        hash(encode([call.name, sorted(call.arguments.items()), result.content])): call.name
        for call, result in turn.calls
    }
    if not run.seen.issuperset(marks):
        run.seen.update(marks)
        run.repeats.clear()
    run.repeats.update(marks.keys())
    for mark, name in marks.items():
        if run.repeats[mark] >= MAX_REPEATS:
            message = f"The model made the same {name} call {MAX_REPEATS} times, to no effect."
            raise Stop.blocked("synthesize", "repeating", message)
