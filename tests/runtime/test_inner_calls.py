"""Calls and children that a tool or a hook makes, also when its step is taken up again."""

from depute import Agent, Context, Hook, fork, resume, run, tool
from depute.models import ScriptedModel, call


@tool(in_order=True, approval=lambda ctx, item: item == "gin")
def add(ctx: Context, item: str) -> None:
    ctx.state["cart"].append(item)
    ctx.state["count"] += 1


async def test_a_hooks_call_changes_the_state():
    class First(Hook):
        async def on_task(self, ctx):
            await ctx.call("add", {"item": "tea"}, 0)

    agent = Agent(tools=[add], hooks=[First()], delegation=False)
    result = await run(agent, "Go.", model=ScriptedModel(["Done."]), state={"cart": [], "count": 0})
    assert result.state == {"cart": ["tea"], "count": 1}


async def test_calls_in_order_keep_the_journals_order_though_they_come_in_another():
    items = list(enumerate(["tea", "jam", "gin"]))

    @tool(safe_to_repeat=True)
    async def shop(ctx: Context) -> None:
        for index, item in items:
            await ctx.call("add", {"item": item}, index)

    agent = Agent(tools=[add, shop], delegation=False)
    model = ScriptedModel([call("shop"), "Done."])
    paused = await run(agent, "Go.", model=model, state={"cart": [], "count": 0})
    items.reverse()
    result = await resume(agent, paused.run, decisions={"root:1:0.2": True}, model=model)
    assert result.state == {"cart": ["tea", "jam", "gin"], "count": 3}


async def test_a_child_whose_task_follows_from_a_fork_is_asked_anew_and_repeats_nothing_unasked():
    booked = []

    def book(city: str) -> str:
        booked.append(city)
        return f"booked {city}"

    @tool(safe_to_repeat=True)
    async def trip(ctx: Context) -> str:
        (picker := ctx.spawn()).start("Pick")
        (booker := ctx.spawn()).start((await picker.wait()).answer)
        return (await booker.wait()).answer

    def reply(request):
        if (last := request.messages[-1]).role == "tool":
            return last.content
        fixed = {"Go.": call("trip"), "Pick": "Lyon"}
        return fixed.get(last.content) or call("book", city=last.content)

    agent = Agent(model=ScriptedModel(reply), tools=[trip, book], root_tools=True)
    first = await run(agent, "Go.")
    paused = await fork(agent, first.run, "root/1.0:1", replace="Graz")
    assert (paused.status, booked) == ("paused", ["Lyon"])
    result = await resume(agent, paused.run, decisions={paused.approvals[0].id: True})
    assert result.answer == "booked Graz"
