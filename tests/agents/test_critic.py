import json

import pytest

from depute import (
    Agent,
    Image,
    Limits,
    Message,
    ModelError,
    Reply,
    Stop,
    UsageError,
    replay,
    resume,
    run,
)
from depute.agents import Critic, Planner
from depute.events import Notice
from depute.models import ScriptedModel
from tests.sandbox.acting import code, script

SOUND = json.dumps({"check": "None.", "sound": True})


def unsound(advice):
    return json.dumps({"check": "A step is missing.", "sound": False, "next": advice})


def criticised(verdicts, rounds=2, **options):
    judge = ScriptedModel(verdicts, name="judge")
    return Agent(hooks=[Critic(rounds, judge)], **options), judge


async def test_advice_comes_back_as_a_user_message():
    agent, judge = criticised([unsound("Add the tax."), SOUND])
    result = await run(agent, "The price?", model=ScriptedModel(["10", "12"]))
    advice = result.history[2]
    assert (result.answer, advice.role, advice.origin) == ("12", "user", "critic")
    assert "Add the tax." in advice.content and result.model_calls == 4
    case = judge.requests[1].messages[0].content
    assert case.startswith("Task: The price?") and "Add the tax." in case and case.endswith("12")
    assert (await replay(agent, result.run_dir)).answer == "12"


async def test_rounds_are_bounded_across_a_resume():
    agent, judge = criticised(lambda _: unsound("Again."))
    first = await run(agent, "Work.", model=ScriptedModel(["1", ModelError("down")]))
    assert (first.status, first.answer) == ("failed", "1")
    second = await resume(agent, first.run_dir, model=ScriptedModel(["2", "3"]))
    assert (second.answer, len(judge.requests)) == ("3", 2)


async def test_a_limit_does_not_lose_the_answer_that_was_sent_back():
    agent, _ = criticised([unsound("Again.")])
    result = await run(agent, "Work.", model=ScriptedModel(["1"]), limits=Limits(steps=1))
    assert (result.status, result.answer) == ("limited", "1")


@pytest.mark.parametrize("verdict", ["Looks fine to me", ModelError("down")])
async def test_without_a_verdict_the_answer_stands_and_the_user_is_told(verdict):
    agent, _ = criticised(lambda _: verdict)
    started = run(agent, "Work.", model=ScriptedModel(["1"]))
    (notice,) = [event.text async for event in started if isinstance(event, Notice)]
    assert "no verdict" in notice and (await started).answer == "1"


async def test_the_critic_reads_the_code_and_the_agent_keeps_its_variables():
    agent, judge = criticised([unsound("Double it."), SOUND], acting=code())
    result = await run(
        agent, "Work.", model=script("x = 4\nfinal_answer(x)", "final_answer(2 * x)")
    )
    case = judge.requests[0].messages[0].content
    assert result.answer == 8 and "x = 4" in case and case.endswith("Proposed answer: 4")


async def test_a_long_record_is_cut_to_fit_and_keeps_its_ends():
    judge = ScriptedModel([SOUND], context_window=2000)
    earlier = [Message("user", "Hello."), Message("assistant", "old " * 5000)]
    task, answer = f"First {'word ' * 5000}last.", f"Start {'so ' * 5000}end."
    agent = Agent(hooks=[Critic(model=judge)])
    await run(agent, task, history=earlier, model=ScriptedModel([answer]))
    case = judge.requests[0].messages[0].content
    assert len(case) < 6000
    assert all(part in case for part in ("Hello.", "Task: First", "last.", "Start", "end."))


def test_rounds_must_be_positive():
    with pytest.raises(UsageError, match="rounds"):
        Critic(0)


@pytest.mark.parametrize(("finish", "status"), [("refusal", "failed"), ("length", "limited")])
async def test_a_refusal_or_a_fragment_does_not_replace_the_answer_sent_back(finish, status):
    agent, _ = criticised([unsound("Again.")], max_repairs=0)
    model = ScriptedModel(["42", Reply(Message("assistant", "Let me re"), finish=finish)])
    result = await run(agent, "Work.", model=model)
    assert (result.status, result.answer) == (status, "42")


async def test_a_check_that_stops_the_agent_withholds_the_answer_sent_back():
    def guard(ctx, answer):
        if answer == "2":
            raise Stop("not allowed")

    agent, _ = criticised([unsound("Again.")], validators=[guard])
    assert (await run(agent, "Work.", model=ScriptedModel(["1", "2"]))).answer is None


async def test_what_the_answering_step_printed_reaches_the_critic_and_the_model():
    agent, judge = criticised([unsound("Again."), SOUND], acting=code())
    model = script("print(6 * 7)\nfinal_answer(42)", "final_answer(42)")
    result = await run(agent, "Work.", model=model)
    assert "Output: 42" in judge.requests[0].messages[0].content
    assert [m.origin for m in model.requests[1].messages[2:]] == ["code", "critic"]
    assert (await replay(agent, result.run_dir)).answer == 42


@pytest.mark.parametrize("rules", ["You are {name}. Use metres.", lambda ctx: "Use metres."])
async def test_the_critic_and_the_planner_know_the_instructions_and_the_pictures(rules):
    task = Message("user", "How tall?", images=(Image("image/png", "AAAA"),))
    model, other = ScriptedModel(["Look.", "3", SOUND]), ScriptedModel([SOUND], name="other")
    agent = Agent(instructions=rules, hooks=[Planner(), Critic(), Critic(model=other)])
    await run(agent, task, model=model)
    plan, _, own, others = (request.messages[0] for request in [*model.requests, *other.requests])
    assert all("Use metres." in m.content and "{" not in m.content for m in (plan, own, others))
    assert plan.images == own.images == task.images and "picture" not in own.content
    assert not others.images and "picture" in others.content
