import asyncio
from dataclasses import dataclass, field

import pytest
from pydantic import BaseModel

from depute import (
    Agent,
    Context,
    Conversation,
    Handoff,
    Message,
    ToolResult,
    UsageError,
    fork,
    load_run,
    replay,
    resume,
    run,
    tool,
)
from depute import events as ev
from depute.models import ScriptedModel, call
from tests.runtime.test_agents import add, results, solo
from tests.runtime.trees import check_history, crash_copy, events_of, until


def desk(keep=None):
    refunds = Agent("refunds", instructions="Refund.", tools=[add], handoffs=[lambda: triage])
    triage = Agent("triage", instructions="Route.", tools=[add], handoffs=[Handoff(refunds, keep)])
    return triage


async def test_a_handoff_switches_prompt_and_tools_after_every_call_is_answered():
    model = ScriptedModel([[call("transfer_to_refunds"), call("add", a=1, b=2)], "refunded"])

    result = await run(desk(), "money back", model=model)

    after = model.requests[1]
    check_history(after.messages)
    assert (after.instructions, result.speaker) == ("Refund.", "refunds")
    assert [spec.name for spec in after.tools] == ["delegate", "add", "transfer_to_triage"]
    assert [m.sender for m in result.history if m.role == "assistant"] == ["triage", "refunds"]


@pytest.mark.parametrize(
    "keep", [lambda m: m[-1:], lambda m: m[:-1], lambda m: [], lambda m: m[::2]]
)
async def test_history_is_valid_after_any_filter(keep):
    model = ScriptedModel([[call("add", a=1, b=2), call("transfer_to_refunds")], "refunded"])

    await run(desk(keep), "money back", model=model)

    check_history(model.requests[1].messages)
    assert model.requests[1].messages[0].content == "money back"
    assert len(model.requests[1].messages) < 4


async def test_ping_pong_is_stopped_with_its_reason():
    model = ScriptedModel(lambda request: call(request.tools[-1].name))

    result = await run(desk(), "help", model=model)

    assert result.status == "failed"
    assert "going in circles" in result.error
    assert result.model_calls <= 12


@pytest.mark.parametrize(("items", "status"), [(range(8), "completed"), ([1] * 8, "failed")])
async def test_handing_back_and_forth_goes_on_while_new_work_is_done(items, status):
    def to_boss():
        return boss

    worker = Agent("worker", tools=[add, to_boss], delegation=False)
    boss = Agent("boss", handoffs=[worker], delegation=False)
    rounds = [[call("transfer_to_worker"), call("add", a=n, b=1), call("to_boss")] for n in items]
    model = ScriptedModel([*(step for steps in rounds for step in steps), "done"])

    assert (await run(boss, "add them", model=model)).status == status


async def test_a_sub_agent_may_hand_off_and_the_specialist_may_delegate():
    script = {
        "help": [call("delegate", task="part"), "done"],
        "part": [call("transfer_to_refunds"), call("delegate", task="bit"), "piece"],
        "bit": ["crumb"],
    }

    result = await run(desk(), "help", model=ScriptedModel(script))

    names = {path: agent.name for path, agent in load_run(result.run_dir).agents.items()}
    assert names == {"root": "triage", "root/1.0": "refunds", "root/1.0/2.0": "refunds"}


class Account(BaseModel):
    user: str = ""
    notes: list[str] = []
    seen: dict[str, int] = {}


async def test_a_result_carries_a_value_an_agent_and_updates_through_any_crash(tmp_path):
    sales = Agent("sales", instructions=lambda ctx: f"Sell to {ctx.state.user}.")

    def sign_in(name: str):
        return ToolResult("signed in", agent=sales, updates={"user": name})

    front = Agent(
        "front", tools=[tool(sign_in, safe_to_repeat=True)], state=Account, delegation=False
    )

    def script(request):
        return (
            request.instructions if "Sell" in request.instructions else call("sign_in", name="u7")
        )

    first = await run(front, "hello", model=ScriptedModel(script))

    for lines in range(3, load_run(first.run_dir).seq):
        folder = crash_copy(first.run_dir, lines, tmp_path / str(lines))
        result = await resume(front, folder, model=ScriptedModel(script))
        assert (result.answer, result.state) == ("Sell to u7.", Account(user="u7"))
        assert result.history == first.history


async def test_resume_names_the_agent_that_it_cannot_find(tmp_path):
    front, _ = solo([call("go"), "hi"], tools=[tool(lambda: Agent("made_up"), name="go")])
    first = await run(front, "hello")
    folder = crash_copy(first.run_dir, events_of(first, ev.HandedOff)[0].seq, tmp_path / "a")

    with pytest.raises(UsageError, match="made_up"):
        await resume(front, folder)
    found = Agent("made_up", model=ScriptedModel(["found"]))
    assert (await resume(front, folder, agents=[found])).answer == "found"


async def test_concurrent_updates_merge_in_call_order_and_a_fork_restores_them():
    async def note(ctx: Context[Account], text: str, delay: float):
        await asyncio.sleep(delay)
        ctx.state.notes.append(text)
        ctx.state.seen[text] = len(ctx.state.notes)
        ctx.state.user = text

    def script(request):
        task = request.messages[0].content
        if len(request.messages) > 1:
            return "ok"
        if task == "go":
            return [call("delegate", task="a"), call("delegate", task="b")]
        return call("note", text=task, delay=0.02 if task == "a" else 0)

    model = ScriptedModel(script)
    agent = Agent(model=model, tools=[note], state=Account)

    result = await run(agent, "go", state=Account(notes=["old"]))

    assert result.state == Account(user="b", notes=["old", "a", "b"], seen={"a": 2, "b": 2})
    assert list(model.requests[1].tools[1].parameters["properties"]) == ["text", "delay"]
    branch = await fork(agent, result.run, "root/1.1:1", replace="nothing")
    assert branch.state == Account(user="a", notes=["old", "a"], seen={"a": 2})


async def test_a_precondition_holds_and_makes_its_turn_run_in_order():
    @dataclass
    class Case:
        found: list[str] = field(default_factory=list)

    async def look_up(ctx: Context[Case], item: str):
        await asyncio.sleep(0.01)
        ctx.state.found.append(item)
        return "found"

    @tool(precondition=lambda ctx, item: None if item in ctx.state.found else "look it up first")
    def refund(item: str):
        return "refunded"

    turn = [call("refund", item="a"), call("look_up", item="a"), call("refund", item="a")]
    agent, model = solo([turn, "ok"], tools=[look_up, refund], state=Case)

    result = await run(agent, "go", state=Case())

    assert results(model) == ["Not run: look it up first", "found", "refunded"]
    assert result.state == Case(["a"])


async def test_a_call_that_only_reads_the_state_undoes_nothing():
    def write(ctx: Context[Account]):
        ctx.state.user = "u7"

    def read(ctx: Context[Account]):
        return ctx.state.user

    agent, _ = solo([[call("write"), call("read")], "ok"], tools=[write, read], state=Account)

    assert (await run(agent, "go")).state.user == "u7"


def test_a_state_that_resume_could_not_restore_is_refused():
    with pytest.raises(UsageError, match="state=Account"):
        run(Agent(), "go", state=Account())
    with pytest.raises(UsageError, match='Change "notes"'):
        run(Agent(state=Account), "go", state={"notes": 3})


# Conversations


async def test_a_conversation_keeps_its_specialist_gets_a_title_and_goes_on_later():
    model = ScriptedModel(
        [call("transfer_to_refunds"), "Which order?", "Done.", "A refund", "Bye."]
    )
    async with Conversation(desk(), model=model) as chat:
        await chat.send("money back")
        second = await chat.send("order 7")
        assert (second.answer, chat.state.title) == ("Done.", "A refund")

    async with Conversation(desk(), continues=second.run, model=model) as chat:
        third = await chat.send("thanks")

    assert (third.speaker, model.requests[-1].instructions) == ("refunds", "Refund.")
    assert [m.content for m in third.history if m.role == "user"] == [
        "money back",
        "order 7",
        "thanks",
    ]
    assert (await replay(desk(), third.run)).answer == "Bye."


async def test_cancelling_a_turn_mid_tool_leaves_the_conversation_usable():
    entered = []

    async def slow():
        entered.append(1)
        await asyncio.sleep(60)

    agent, model = solo([[call("add", a=1, b=1), call("slow")], "still here"], tools=[add, slow])
    async with Conversation(agent, title="t") as chat:
        async with chat.send("work") as turn:
            await until(lambda: entered and chat.state.root.results)
        assert (await turn).status == "cancelled"

        result = await chat.send("never mind")

    check_history(model.requests[-1].messages)
    assert (result.status, result.answer) == ("completed", "still here")
    assert results(model)[0] == "2"
    assert results(model)[1].startswith("Cancelled")
    assert (await replay(agent, result.run)).answer == "still here"


async def test_a_conversation_goes_on_validly_after_a_crash_at_any_event(tmp_path):
    def note(ctx: Context, text: str):
        ctx.state[text] = True
        return text

    turn = [call("note", text="a"), call("note", text="b")]
    first = await run(solo([turn, "ok"], tools=[note])[0], "go")

    for lines in range(3, load_run(first.run_dir).seq):
        agent, model = solo(["next"], tools=[note])
        folder = crash_copy(first.run_dir, lines, tmp_path / str(lines))
        async with Conversation(agent, continues=folder, title="t") as chat:
            result = await chat.send("and now?")
        check_history(model.requests[0].messages)
        assert set(result.state) == set(results(model)) & {"a", "b"}


async def test_a_paused_turn_goes_on_in_the_same_conversation():
    agent, _ = solo([call("add", a=1, b=1), "2", "bye"], tools=[tool(add, approval=True)])
    async with Conversation(agent, title="t") as chat:
        paused = await chat.send("add")

        assert (await chat.resume({paused.approvals[0].id: True})).answer == "2"
        assert (await chat.send("thanks")).answer == "bye"


async def test_a_run_can_begin_from_a_given_history():
    agent, model = solo(["Graz"])
    stray = Message("tool", "lost", call_id="x")
    history = [Message("user", "I live in Graz."), Message("assistant", "Noted."), stray]

    await run(agent, "Where do I live?", history=history)

    assert list(model.requests[0].messages) == [*history[:2], Message("user", "Where do I live?")]
