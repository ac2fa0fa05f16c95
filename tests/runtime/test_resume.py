import threading
from dataclasses import replace

import pytest

from depute import (
    Agent,
    Context,
    Diverged,
    JournalError,
    Limits,
    Toolbox,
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
from tests.runtime.trees import World, crash_copy, events_of, total, until, value


def crash_after(result, kind, tmp_path, which=0):
    return crash_copy(result.run_dir, events_of(result, kind)[which].seq, tmp_path / "crashed")


async def test_an_unsafe_tool_caught_by_the_crash_is_not_run_again(tmp_path):
    paid = []
    pay = tool(lambda: paid.append(1), name="pay")
    first = await run(solo([call("pay"), "paid"], tools=[pay])[0], "go")
    agent, model = solo(["I will check"], tools=[pay])

    second = await resume(agent, crash_after(first, ev.ToolStarted, tmp_path))

    assert paid == [1]
    assert "outcome is unknown" in results(model)[0]
    assert "safe_to_repeat" in events_of(second, ev.Notice)[-1].text
    assert "safe_to_repeat" not in results(model)[0]


async def test_a_blocking_tool_that_finishes_just_after_a_cancel_keeps_its_result():
    began, release, paid = threading.Event(), threading.Event(), []

    def pay():
        began.set()
        release.wait(30)
        paid.append(1)
        return "paid"

    agent, model = solo([call("pay"), "ok"], tools=[pay])
    async with run(agent, "go") as running:
        await until(began.is_set)
        running.cancel()
        release.set()

    await resume(agent, (await running).run)

    assert (paid, results(model)) == ([1], ["paid"])


async def test_changed_instructions_repeat_nothing_and_are_noticed(tmp_path):
    first = await run(solo([call("add", a=1, b=1), "2"], tools=[add])[0], "go")
    agent, model = solo(["two"], tools=[add], instructions="Use words.")

    result = await resume(agent, crash_after(first, ev.ToolFinished, tmp_path))

    assert (result.answer, results(model)) == ("two", ["2"])
    assert "changed" in events_of(result, ev.Notice)[0].text


async def test_resuming_a_finished_run_changes_nothing():
    world = World((2,))
    first = await run(world.agent, "n")
    before = (first.run_dir / "journal.jsonl").read_bytes()

    assert await resume(world.agent, first.run) == first
    assert (first.run_dir / "journal.jsonl").read_bytes() == before


async def test_after_an_outage_every_failed_agent_gets_another_go():
    world = World((2, 2))

    def outage(event):
        if isinstance(event, ev.ToolFinished):
            world.broken = {"n", "n.0", "n.1", "n.0.0", "n.0.1", "n.1.0", "n.1.1"}

    failed = await run(world.agent, "n", listeners=[outage])
    world.broken = set()
    result = await resume(world.agent, failed.run)

    assert failed.status == "failed"
    assert (result.status, result.answer) == ("completed", f"VALUE={total((2, 2))}")
    assert len(world.looked_up) == 4


async def test_a_full_disk_stops_the_run_and_it_resumes(tmp_path):
    resource = pytest.importorskip("resource")
    world = World((3, 3), safe=False)
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (12_000, before[1]))
    try:
        stopped = await run(world.agent, "n", run_dir=tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)

    assert stopped.status == "interrupted"
    assert "cannot write" in stopped.error
    assert (await resume(world.agent, tmp_path)).answer == f"VALUE={total((3, 3))}"


async def test_a_toolbox_gets_its_saved_state_back(tmp_path):
    class Tally(Toolbox):
        count = 0

        def bump(self) -> int:
            self.count += 1
            return self.count

        def save(self):
            return self.count

        def restore(self, saved):
            self.count = saved

    first = await run(solo([call("bump"), call("bump"), "ok"], tools=[Tally])[0], "go")
    agent, model = solo([call("bump"), "ok"], tools=[Tally])

    await resume(agent, crash_after(first, ev.ToolFinished, tmp_path, 1))

    assert results(model) == ["1", "2", "3"]


async def test_what_a_safe_tool_asked_and_recorded_is_not_done_twice(tmp_path):
    rolls = iter([4, 6])

    async def roll():
        return next(rolls)

    @tool(safe_to_repeat=True)
    async def read(ctx: Context) -> str:
        return f"{await ctx.record('die', roll)} {await ctx.ask('Read this', purpose='read')}"

    first = await run(solo([call("read"), "gist", "ok"], tools=[read])[0], "go")
    agent, model = solo(["ok"], tools=[read])

    await resume(agent, crash_after(first, ev.ModelReplied, tmp_path, 1))

    assert results(model) == ["4 gist"]


async def test_a_used_folder_and_a_second_writer_are_refused(tmp_path):
    world = World((), delay=lambda _: 60)
    async with run(world.agent, "n", run_dir=tmp_path):
        with pytest.raises(JournalError, match="has a writer"):
            await resume(world.agent, tmp_path)
    with pytest.raises(JournalError, match="already holds a run"):
        await run(world.agent, "n", run_dir=tmp_path)


# Forks


@pytest.fixture
async def origin():
    world = World((2, 2))
    result = await run(world.agent, "n")
    before = (result.run_dir / "journal.jsonl").read_bytes()
    world.asked.clear()
    yield world, result.run_dir
    assert (result.run_dir / "journal.jsonl").read_bytes() == before


async def test_a_fork_with_no_edit_asks_again_and_reuses_what_comes_out_the_same(origin):
    world, folder = origin

    result = await fork(world.agent, folder, "root/1.0:1")

    assert result.answer == f"VALUE={total((2, 2))}"
    assert (world.asked, result.model_calls) == ([("n.0", 0, "auto")], 1)


async def test_a_fork_can_edit_a_task_or_a_reply(origin):
    world, folder = origin
    rest = total((2, 2)) - value("n.1.0")

    task = await fork(world.agent, folder, "root/1.1/1.0:0", replace="n.7.7")
    reply = await fork(world.agent, folder, "root/1.1:1", replace="VALUE=1")

    assert task.answer == f"VALUE={rest + value('n.7.7')}"
    assert (await replay(world.agent, task.run)).answer == task.answer
    assert (reply.answer, reply.agents) == (f"VALUE={rest - value('n.1.1') + 1}", 5)


async def test_a_fork_can_change_one_agents_prompt_and_model(origin):
    world, folder = origin
    other = ScriptedModel(["VALUE=7"], name="other")

    result = await fork(
        world.agent, folder, "root/1.0:2", with_instructions="Say 7.", with_model=other
    )

    assert result.answer == f"VALUE={7 + value('n.1.0') + value('n.1.1')}"
    assert other.requests[0].instructions.startswith("Say 7.")
    assert world.asked == [("n", 1, "auto")]
    assert (await replay(world.agent, result.run)).answer == result.answer


async def test_a_fork_asks_before_it_runs_an_unsafe_tool_again():
    world = World((2,), safe=False)
    first = await run(world.agent, "n")

    paused = await fork(world.agent, first.run, "root/1.0:0", replace="n.9")

    assert (paused.status, len(world.looked_up)) == ("paused", 2)
    result = await resume(world.agent, paused.run, decisions={paused.approvals[0].id: True})
    assert result.answer == f"VALUE={value('n.9') + value('n.1')}"


@pytest.mark.parametrize(
    ("at", "said"),
    [("root", "AGENT_PATH:STEP"), ("root/9:1", "no agent"), ("root:9", "steps 0 to 2")],
)
async def test_a_fork_at_no_step_says_which_there_are(origin, at, said):
    with pytest.raises(UsageError, match=said):
        fork(origin[0].agent, origin[1], at)


# Replays


async def test_a_replay_calls_no_model_and_no_tool(origin):
    world, folder = origin
    world.looked_up.clear()

    result = await replay(replace(world.agent, model=None), folder)

    assert (result.answer, result.run_dir) == (f"VALUE={total((2, 2))}", folder)
    assert not world.asked and not world.looked_up


async def test_a_replay_names_the_first_place_that_differs(origin):
    world, folder = origin
    changed = tool(world.agent.tools[0], description="New words.")

    with pytest.raises(Diverged, match=r"root:1: the list of tools .*New words"):
        await replay(replace(world.agent, tools=[changed]), folder)
    with pytest.raises(Diverged, match=r"root:1: the system prompt .* is now 'Hello\.'"):
        await replay(replace(world.agent, instructions="Hello."), folder)
    with pytest.raises(Diverged, match="root:2: its answer"):
        await replay(replace(world.agent, validators=[lambda ctx, text: text.lower()]), folder)


async def test_a_replay_of_a_failed_run_still_checks_the_request():
    agent, _ = solo([])
    failed = await run(agent, "go")

    assert (await replay(agent, failed.run)).status == "failed"
    with pytest.raises(Diverged, match="the system prompt"):
        await replay(replace(agent, instructions="Other."), failed.run)


async def test_a_replay_can_run_the_tools_and_see_a_result_change():
    agent, _ = solo([call("add", a=2, b=2), "4"], tools=[add])
    first = await run(agent, "go")

    def broken(a: int, b: int) -> int:
        return a - b

    agent = replace(agent, tools=[tool(broken, name="add")])

    assert (await replay(agent, first.run)).answer == "4"
    with pytest.raises(Diverged, match="message 2 was 'tool: 4' and is now 'tool: 0'"):
        await replay(agent, first.run, run_tools=True)


async def test_a_replay_uses_the_time_that_the_run_saw():
    agent = Agent(model=ScriptedModel(["ok"]), instructions="It is {time}.")
    first = await run(agent, "go", limits=Limits(depth=0))
    state = load_run(first.run_dir)

    assert (
        state.root.tasks[0].now
        in state.request(events_of(first, ev.ModelRequested)[0]).instructions
    )
    assert (await replay(agent, first.run)).answer == "ok"
