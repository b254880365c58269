"""The typed Python client."""

import anyio
import pytest

from support.model import Pause, call
from treadle.protocol.events import MessageUpdate, PermissionRequested, RunEnded, RunStarted
from treadle.protocol.requests import Budget
from treadle_client import Client, DaemonError, RequestError

pytestmark = pytest.mark.anyio

TOUCH = call("bash", command="touch made")


@pytest.fixture
async def typed(daemon):
    async with Client(daemon.cwd, daemon.env) as client:
        yield client


def said(events):
    return "".join(event.delta for event in events if isinstance(event, MessageUpdate))


async def reached(event):
    assert await anyio.to_thread.run_sync(event.wait, 30)


async def test_run_collects_what_stream_yields(typed, model):
    model.script("One two three.")
    events = [event async for event in typed.stream("Go.")]
    assert (type(events[0]), type(events[-1])) == (RunStarted, RunEnded)
    assert said(events) == "One two three."
    assert await typed.run("Go.", budget=Budget(turns=2)) == events[-1].outcome


async def test_runs_share_a_connection_and_a_session(typed, model):
    model.script(lambda body: body["messages"][-1]["content"])
    shared, replies = await typed.new_session(), {}

    async def echo(where, prompt):
        replies[prompt] = said([event async for event in where.stream(prompt)])

    async with anyio.create_task_group() as tasks:
        for number in range(12):
            tasks.start_soon(echo, shared if number % 3 else typed, f"say {number} now")
    assert len(replies) == 12
    assert all(prompt == reply for prompt, reply in replies.items())


async def test_a_hint_can_stop_a_run_before_anything_is_spent(typed, model):
    outcome = await typed.run("Go.", on_early_hint=lambda hint: hint.estimate.input_tokens < 1)
    assert (outcome.status, model.requests) == ("cancelled", [])


async def test_a_callback_sees_every_stage(typed, model):
    model.script(call("write", path="c.txt", content="c"), "Done.")
    stages = []

    async def note(hint):
        stages.append(hint.stage)

    outcome = await typed.run("Go.", verify={"commands": ["test -f c.txt"]}, on_early_hint=note)
    assert (outcome.verified, stages) == (True, ["explore", "synthesize", "cascade"])


async def test_questions_are_denied_unless_somebody_answers(typed, model, workspace):
    model.script(TOUCH, "Done.", TOUCH, "Done.", TOUCH, "Done.")
    assert [denial.tool for denial in (await typed.run("Go.")).denied] == ["bash"]
    session = await typed.new_session(on_ask="wait")
    async for event in session.stream("Go."):
        if isinstance(event, PermissionRequested):
            await session.answer(event.permission_id, "deny", "Not so.")
    assert "Not so." in model.requests[-1]["messages"][-1]["content"]
    assert not (workspace / "made").exists()
    await typed.run("Go.", on_permission=lambda question: "allow-once")
    assert (workspace / "made").exists()


async def test_leaving_a_stream_cancels_its_run(typed, model):
    model.script(["Wait ", pause := Pause()])
    async for event in typed.stream("Go."):
        if isinstance(event, MessageUpdate):
            break
    await reached(pause.hung_up)


async def test_cancelling_the_task_cancels_its_run(typed, model):
    model.script(pause := Pause())
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(typed.run, "Go.")
        await reached(pause.reached)
        tasks.cancel_scope.cancel()
    await reached(pause.hung_up)


async def test_a_repeated_key_gives_the_first_run(typed, model):
    session = await typed.new_session()
    first = await session.run("Go.", key="k")
    again = [event async for event in session.stream("Go.", key="k")]
    assert (said(again), again[-1].outcome, len(model.requests)) == ("Done.", first, 1)


async def test_a_session_can_be_forked_rewound_and_asked_for_tools(typed, model, workspace):
    model.script(call("write", path="c.txt", content="c"), "Done.")
    session = await typed.new_session()
    await session.run("Go.")
    fork = await session.fork()
    assert {info.session_id for info in await typed.sessions(".")} == {session.id, fork.id}
    assert (await session.rewind()).restored == ["c.txt"]
    assert "read" in [tool.name for tool in await fork.tools()]
    assert "alpha" in (await fork.call_tool("read", {"path": "a.txt"})).text


async def test_a_refusal_is_raised_as_itself(daemon, model):
    with pytest.raises(RequestError, match="dollars: Unknown name"):
        async with Client(daemon.cwd, daemon.env) as client:
            await client.run("Go.", budget={"dollars": 1})
    with pytest.raises(DaemonError):
        await client.run("Go.")
    with pytest.raises(ValueError, match="only in its session"):
        await client.run("Go.", key="k")
    assert model.requests == []
    assert daemon.connect().request("session/list", cwd=str(daemon.cwd))["sessions"] == []


async def test_a_dead_daemon_is_a_clear_error(own_daemon, model):
    model.script(["Wait ", Pause()])
    with own_daemon.spawn("run", "-q", "Go.") as command:
        assert command.stdout.read(5) == b"Wait "
        async with Client(own_daemon.cwd, own_daemon.env) as client:
            with pytest.raises(DaemonError, match="The daemon stopped"):
                async for event in client.stream("Go."):
                    if isinstance(event, MessageUpdate):
                        own_daemon.kill()
        assert command.wait() == 1
        assert b"treadle: The daemon stopped" in command.stderr.read()
