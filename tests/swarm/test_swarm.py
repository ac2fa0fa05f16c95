import asyncio
import enum
import io
import json
import sqlite3
import threading
from contextlib import ExitStack
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
from hypothesis import given
from hypothesis import settings as tuned
from hypothesis import strategies as st
from openai import AuthenticationError, OpenAI
from openai.types.chat import ChatCompletion
from pydantic import BaseModel

from depute import ModelError, UsageError, load_run
from depute.core.events import ModelRequested
from depute.journal import list_runs
from depute.swarm import Agent, Result, Swarm
from depute.swarm.repl import run_demo_loop
from depute.swarm.types import ChatCompletionMessage
from depute.swarm.util import function_to_json
from tests.bridges.chat_server import calls, chat_server, completion

HI = [{"role": "user", "content": "Hi"}]


@pytest.fixture(params=["sdk", "no client"])
def served(request, monkeypatch):
    """Gives a Swarm, and the bodies that its server gets."""
    with ExitStack() as stack:

        def serve(*script, **quirks):
            server = stack.enter_context(chat_server(list(script), **quirks))
            monkeypatch.setenv("OPENAI_BASE_URL", server.url)
            if request.param == "no client":
                return Swarm(), server.bodies
            client = OpenAI(api_key="sk-very-secret", max_retries=0)
            return Swarm(stack.enter_context(client)), server.bodies

        yield serve


def double(*steps):
    client = MagicMock()
    answers = [ChatCompletion.model_validate(completion(step)) for step in steps]
    client.chat.completions.create.side_effect = answers
    return Swarm(client)


def sent(swarm):
    return [each.kwargs for each in swarm.client.chat.completions.create.call_args_list]


def said(response):
    return [message["content"] for message in response.messages]


def weather(city):
    """Today's weather."""
    return {"city": city}


def test_a_handoff_changes_prompt_model_and_tools_and_keeps_the_history(served):
    sales = Agent(name="Sales", model="big", instructions="Sell {name}.", functions=[weather])

    def to_sales():
        return sales

    swarm, bodies = served(calls(("to_sales", {})), "Bees?")
    response = swarm.run(Agent(name="Triage", functions=[to_sales]), HI)

    assert response.agent is sales
    assert said(response) == [None, '{"assistant": "Sales"}', "Bees?"]
    assert [m.get("sender") for m in response.messages] == ["Triage", None, "Sales"]
    assert response.messages[1]["tool_name"] == "to_sales"
    assert response.messages[2]["tool_calls"] is None
    assert [body["model"] for body in bodies] == ["gpt-4o", "big"]
    assert bodies[1]["tools"] == [function_to_json(weather)]
    assert bodies[1]["messages"][:2] == [{"role": "system", "content": "Sell {name}."}, *HI]
    assert not any({"sender", "tool_name"} & set(m) for m in bodies[1]["messages"])
    (run,) = list_runs()
    assert (run.status, run.usage.tokens, load_run(run.folder).root.name) == (
        "completed",
        28,
        "Sales",
    )


@pytest.mark.parametrize("one_index", [False, True])
def test_a_stream_gives_deltas_between_delimiters_and_names_each_sender(served, one_index):
    def to_b():
        return Agent(name="B")

    swarm, _ = served(
        calls(("weather", {"city": "Lyon"}), ("to_b", {})), "Sunny.", one_index=one_index
    )
    *chunks, last = swarm.run(Agent(name="A", functions=[weather, to_b]), HI, stream=True)

    marks = [c.get("delim") or c["sender"] for c in chunks if "delim" in c or "sender" in c]
    assert marks == ["start", "A", "end", "start", "B", "end"]
    assert "".join(c["content"] or "" for c in chunks if "delim" not in c) == "Sunny."
    assert said(last["response"]) == ["", "{'city': 'Lyon'}", '{"assistant": "B"}', "Sunny."]
    assert last["response"].messages[-1]["sender"] == "B"


def test_leaving_a_stream_ends_the_run(served):
    ran = []
    swarm, bodies = served(calls(("append", {})), "Done.")

    def append():
        ran.append(1)

    stream = swarm.run(Agent(functions=[append]), HI, stream=True)
    assert next(stream) == {"delim": "start"}
    stream.close()

    assert (ran, len(bodies), list_runs()[0].status) == ([], 1, "cancelled")


def test_a_refused_request_raises_and_no_key_is_journaled(served, home):
    swarm, _ = served(401)
    with pytest.raises(AuthenticationError if swarm.client else ModelError):
        swarm.run(Agent(), HI)
    assert "sk-very" not in next(home.rglob("journal.jsonl")).read_text()


def test_the_client_gets_swarms_keywords_and_the_messages_as_written():
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}
    messages = [
        {"role": "system", "content": "Be brief."},
        ChatCompletionMessage(role="assistant", content="Yes?"),
        {"role": "user", "name": "Ann", "content": [{"type": "text", "text": "See"}, picture]},
    ]
    swarm = double("Nice.")
    agent = Agent(functions=[weather], tool_choice="required", parallel_tool_calls=False)
    swarm.run(agent, messages, model_override="small")

    system = {"role": "system", "content": "You are a helpful agent."}
    assert sent(swarm) == [
        {
            "model": "small",
            "messages": [
                system,
                messages[0],
                {"role": "assistant", "content": "Yes?"},
                messages[2],
            ],
            "tools": [function_to_json(weather)],
            "tool_choice": "required",
            "stream": False,
            "parallel_tool_calls": False,
        }
    ]


def test_variables_are_live_and_a_results_updates_wait_for_the_batch(home):
    def first(context_variables):
        context_variables["seen"].append(1)
        return Result(context_variables={"user": "Ann"}, agent=Agent(name="Early"))

    def second(context_variables):
        return Result(value=context_variables.get("user", "nobody"), agent=late)

    late = Agent(instructions=lambda known: f"{known['user']}{known['absent']}!")
    given = {"seen": [], "key": "hunter2"}
    swarm = double(calls(("first", {}), ("second", {"context_variables": {"user": "Eve"}})), "Ok")
    response = swarm.run(Agent(functions=[first, second]), HI, given)

    assert said(response) == [None, "", "nobody", "Ok"]
    assert response.agent is late
    assert response.context_variables == {"seen": [1], "key": "hunter2", "user": "Ann"}
    assert given["seen"] == []
    assert sent(swarm)[0]["tools"][0]["function"]["parameters"]["properties"] == {}
    assert sent(swarm)[1]["messages"][0]["content"] == "Ann!"
    assert "hunter2" not in next(home.rglob("journal.jsonl")).read_text()


@tuned(max_examples=20)
@given(st.lists(st.integers(1, 3), max_size=3), st.integers(0, 9))
def test_max_turns_counts_messages_and_is_checked_before_each_request(batches, most):
    swarm = double(*(calls(*[("weather", {"city": "Graz"})] * n) for n in batches), "Done.")
    response = swarm.run(Agent(functions=[weather]), HI, max_turns=most)

    added = requests = 0
    for size in [*batches, 0]:
        if added < most:
            added, requests = added + 1 + size, requests + 1
    assert (len(response.messages), len(sent(swarm))) == (added, requests)


def test_unexecuted_calls_come_back_unanswered_and_the_program_can_answer_them():
    function = MagicMock(__name__="look", __doc__="")
    swarm, agent = double(calls(("look", {}), ("absent", {})), "Seen."), Agent(functions=[function])
    (asked,) = swarm.run(agent, HI, execute_tools=False).messages
    results = [
        {"role": "tool", "tool_call_id": c["id"], "content": "x"} for c in asked["tool_calls"]
    ]

    assert said(swarm.run(agent, [*HI, asked, *results])) == ["Seen."]
    assert sent(swarm)[1]["messages"][-2:] == results
    function.assert_not_called()


def test_a_bad_call_gets_an_error_as_its_result_and_broken_json_is_asked_for_again():
    def fail():
        raise KeyError("door")

    bad = calls(("absent", {}), ("fail", {}), ("weather", {}), ("weather", "{'city': 'Graz',}"))
    swarm = double(calls(("weather", '{"city": "Gr')), bad, "Sorry.")
    _, absent, failed, lacking, mended, _ = said(swarm.run(Agent(functions=[fail, weather]), HI))

    assert (absent, failed) == ("Error: Tool absent not found.", "Error: KeyError: 'door'")
    assert lacking.startswith("Error: TypeError") and "city" in lacking
    assert mended == "{'city': 'Graz'}"


def test_a_cut_off_or_empty_answer_is_returned():
    assert said(
        double({"role": "assistant", "content": "Onc", "finish": "length"}).run(Agent(), [])
    ) == ["Onc"]
    assert said(double("").run(Agent(), HI)) == [""]


def test_functions_run_in_the_calling_thread_outside_any_event_loop():
    database = sqlite3.connect(":memory:")

    def ask():
        context_variables = asyncio.run(asyncio.sleep(0, "local"))
        return context_variables, database.execute("select 7").fetchone(), threading.get_ident()

    response = double(calls(("ask", {})), "Ok").run(Agent(functions=[ask]), HI)
    database.close()
    assert said(response)[1] == str(("local", (7,), threading.get_ident()))


async def test_it_runs_inside_an_event_loop_and_awaits_async_functions():
    async def later():
        return "awaited"

    assert (
        said(double(calls(("later", {})), "Ok").run(Agent(functions=[later]), HI))[1] == "awaited"
    )


def test_a_function_that_an_agent_gains_during_the_run_is_offered():
    agent = Agent(functions=[lambda: agent.functions.append(weather)])
    swarm = double(calls(("<lambda>", {})), calls(("weather", {"city": "Graz"})), "Ok")
    assert said(swarm.run(agent, HI))[3] == "{'city': 'Graz'}"
    assert len(sent(swarm)[1]["tools"]) == 2


def test_a_double_needs_only_what_swarm_reads():
    def create(stream, **_):
        part = SimpleNamespace(role="assistant", content="Hello", tool_calls=None)
        answer = SimpleNamespace(choices=[SimpleNamespace(message=part, delta=part)])
        return [SimpleNamespace(choices=[]), answer] if stream else answer

    swarm = Swarm(SimpleNamespace(chat=SimpleNamespace(completions=SimpleNamespace(create=create))))
    assert said(swarm.run(Agent(), HI)) == ["Hello"]
    assert said(list(swarm.run_and_stream(Agent(), HI))[-1]["response"]) == ["Hello"]


def test_rich_types_are_described_and_validated():
    class Size(enum.Enum):
        BIG = "big"

    class Box(BaseModel):
        size: Size

    def pack(items: list[int], box: Box, label, count: int = 1):
        return sum(items), box.size.name

    schema = function_to_json(pack)["function"]["parameters"]
    assert schema["properties"]["items"] == {"type": "array", "items": {"type": "integer"}}
    assert schema["properties"]["label"] == {"type": "string"}
    assert (schema["required"], set(schema["$defs"])) == (
        ["items", "box", "label"],
        {"Box", "Size"},
    )
    good = {"items": [1, 2], "box": {"size": "big"}, "label": 5}
    swarm = double(calls(("pack", good), ("pack", good | {"items": ["x"]})), "Ok")
    _, packed, refused, _ = said(swarm.run(Agent(functions=[pack]), HI))
    assert packed == "(3, 'BIG')"
    assert '"items.0"' in refused


def test_a_model_that_a_function_chooses_is_asked_and_journaled(served):
    def think_harder():
        agent.model = "big"

    agent = Agent(functions=[think_harder])
    swarm, bodies = served(calls(("think_harder", {})), "Ok")
    swarm.run(agent, HI)

    assert [body["model"] for body in bodies] == ["gpt-4o", "big"]
    asked = load_run(list_runs()[0].folder).root.of_type(ModelRequested)
    assert [event.model for event in asked] == ["openai:gpt-4o", "openai:big"]


def stage(instructions, following):
    def onward():
        return following()

    return Agent(instructions=instructions, functions=[onward])


def test_agents_that_hand_off_in_circles_are_stopped_with_a_warning():
    ping, pong = stage("Ping.", lambda: pong), stage("Pong.", lambda: ping)
    with pytest.warns(UserWarning, match="circles"):
        response = double(*(calls(("onward", {})) for _ in range(20))).run(ping, HI)
    assert response.messages[-1]["role"] == "tool"


@pytest.mark.parametrize("stride", [0, 1], ids=["itself", "namesakes"])
def test_an_agent_that_returns_itself_or_a_namesake_is_no_circle(stride):
    stages = [stage(f"Stage {n}.", lambda n=n: stages[n + stride]) for n in range(9)]
    response = double(*(calls(("onward", {})) for _ in range(8)), "Done.").run(stages[0], HI)

    assert (said(response)[-1], response.agent) == ("Done.", stages[8 * stride])
    assert {message["sender"] for message in response.messages[::2]} == {"Agent"}


def test_a_mistake_in_the_program_is_named():
    with pytest.raises(UsageError, match="is no message"):
        double().run(Agent(), ["Hi"])
    with pytest.raises(ZeroDivisionError):
        double().run(Agent(instructions=lambda: 1 / 0), HI)
    with pytest.raises(UsageError, match="would never be called"):
        type("Mine", (Swarm,), {"get_chat_completion": None})


@pytest.mark.parametrize("stream", [False, True])
def test_the_demo_loop_carries_agent_and_variables_on(monkeypatch, capsys, stream):
    def sign_in():
        clerk = Agent(name="Clerk", instructions=lambda known: json.dumps(known))
        return Result(value="ok", agent=clerk, context_variables={"user": "Ann"})

    with chat_server([calls(("sign_in", {})), "Hello\x1b[2J", "Bye"]) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setattr("sys.stdin", io.StringIO("Hi\nMore\n"))
        run_demo_loop(Agent(functions=[sign_in]), stream=stream)

    shown = capsys.readouterr().out
    assert "Agent: sign_in(" in shown and "Clerk: Bye\n" in shown and "\x1b" not in shown
    assert server.bodies[2]["messages"][0]["content"] == '{"user": "Ann"}'
    assert len(server.bodies[2]["messages"]) == 6
