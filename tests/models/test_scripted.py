import subprocess
import sys

import pytest

from depute import Agent, Message, ModelError, Request, UsageError, run, run_sync
from depute.models import ScriptedModel, call, resolve
from tests.models.server import HELLO


async def test_each_agent_plays_the_steps_of_the_longest_key_in_its_task():
    script = {"Add": [call("delegate", task="Add two"), "done"], "Add two": ["2"]}
    with ScriptedModel(script) as model:
        result = await run(Agent(model=model), "Add things")
    assert result.answer == "done"
    assert [r.messages[-1].content for r in model.requests] == ["Add things", "Add two", "2"]


async def test_steps_may_be_functions_and_errors_and_text_streams():
    async def echo(request):
        return f"{request.messages[0].content} to you"

    model, deltas = ScriptedModel([ModelError("down"), echo]), []
    with pytest.raises(ModelError, match="down"):
        await model.complete(HELLO)
    reply = await model.complete(HELLO, deltas.append)
    assert deltas == ["Hello", " to", " you"]
    assert (reply.usage.input, reply.usage.output) == (4, 4)


async def test_unused_steps_and_surplus_requests_are_complained_of():
    with pytest.raises(AssertionError, match="1 unused"), ScriptedModel(["a"]):
        pass
    model = ScriptedModel([])
    with pytest.raises(ModelError):
        await model.complete(Request("", [Message("user", "more")]))
    with pytest.raises(AssertionError, match="no step for request 1"):
        model.assert_done()


def test_a_script_that_the_agents_own_model_displaced_says_so():
    agent = Agent(model=ScriptedModel(["mine"]))
    with pytest.raises(AssertionError, match="a model of its own"), ScriptedModel(["a"]) as model:
        run_sync(agent, "Hello", model=model)


@pytest.mark.parametrize("spec", ["gpt-4o", "openai:", "nobody:pro", ""])
def test_an_unknown_spec_lists_the_forms(spec):
    with pytest.raises(UsageError, match="anthropic:NAME"):
        resolve(spec)


def test_importing_the_package_loads_no_http_client():
    code = "import sys, depute.models; assert not {'aiohttp', 'genai_prices'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
