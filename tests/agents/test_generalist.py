import base64
import json
import shutil
import subprocess
import sys
from importlib.util import find_spec

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from depute import UsageError, run
from depute.agents import Critic, Planner, generalist
from depute.models import ScriptedModel
from depute.models.scripted import call
from tests.sandbox.acting import block, code, outputs, script
from tests.support import need

DOT = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhf"
DOT += "DwAChwGA60e6kgAAAABJRU5ErkJggg=="


def bare(**options):
    return generalist(code=code(), planner=False, critic=False, **options)


async def test_it_plans_computes_from_a_file_and_faces_the_critic(tmp_path):
    (table := tmp_path / "sales.csv").write_text("town,sold\nLyon,3\nGraz,4\n")
    total = (
        "import csv\nfinal_answer(sum(int(r['sold']) for r in csv.DictReader(open('sales.csv'))))"
    )
    with ScriptedModel(["Add.", block(total), json.dumps({"check": "", "sound": True})]) as model:
        result = await run(generalist(files=[table], code=code()), "How many?", model=model)
    assert (result.status, result.answer) == ("completed", 7)


async def test_file_tools_reach_attachments_and_its_own_files_only(tmp_path):
    (notes := tmp_path / "notes.txt").write_text("attached")
    (other := tmp_path / "other.txt").write_text("hush")
    model = script(
        "print(read_file('notes.txt'))\nn = open('mine.txt', 'w').write('made')",
        "print(read_file('mine.txt'))",
        f"read_file({str(other)!r})",
        "look_at('notes.txt', 'What?')",
        "final_answer(0)",
    )
    told = outputs(await run(bare(files=[notes]), "Work.", model=model))
    assert told[0].startswith("attached") and told[1] == "made"
    assert "Files: notes.txt, mine.txt" in told[2] and "holds no picture" in told[3]


async def test_a_picture_goes_to_the_viewer(tmp_path):
    (picture := tmp_path / "dot.png").write_bytes(base64.b64decode(DOT))
    viewer = ScriptedModel(["Blue."], name="viewer")
    model = script("final_answer(look_at('dot.png', 'What colour?'))")
    assert (await run(bare(files=[picture], viewer=viewer), "Work.", model=model)).answer == "Blue."
    assert viewer.requests[0].messages[0].images[0].data == DOT


@pytest.mark.parametrize("chromium", [True, False])
async def test_the_browsing_sub_agent_brings_back_a_cited_fact(chromium, monkeypatch):
    if chromium:
        need(find_spec("playwright") and shutil.which("chromium"), "there is no browser")
    else:
        monkeypatch.setenv("DEPUTE_CHROMIUM", "absent")
    need(find_spec("html_to_markdown"), "the docs extra is not installed")
    fact = "The lighthouse is 41 metres tall."

    async def page(request):
        return web.Response(text=f"<h1>Korrin</h1><p>{fact}</p>", content_type="text/html")

    app = web.Application()
    app.router.add_get("/", page)
    async with TestServer(app) as server:
        url = str(server.make_url("/"))
        agent = bare(search="searxng", search_url=url, allow_hosts=["127.0.0.1"])
        steps = {
            "How tall": [block(f"final_answer(ask_browser('Read {url}'))")],
            "Read http": [call("open_page", url=url), call("cite", quote=fact), "41 metres"],
        }
        model = ScriptedModel(steps)
        result = await run(agent, "How tall is it?", model=model)
    assert result.answer == "41 metres" and [c.quote for c in result.citations] == [fact]
    assert ("click" in [tool.name for tool in model.requests[1].tools]) == chromium
    assert "research(question: str" in model.requests[0].instructions


@pytest.mark.parametrize(
    ("given", "short"),
    [
        ("12.0", "12"),
        ("0.1 + 0.2", "0.3"),
        ("1e21", "1000000000000000000000"),
        ("['Graz', 3]", "Graz, 3"),
        ("'I added them up.\\n**FINAL ANSWER:** Lyon'", "Lyon"),
    ],
)
async def test_short_answers_are_in_gaias_format(given, short):
    model = script(f"final_answer({given})")
    assert (await run(bare(short_answer=True), "Work.", model=model)).answer == short


async def test_a_long_answer_is_sent_back_but_a_helpers_is_not():
    long = "word " * 30
    steps = {
        "Work": [block("final_answer(delegate('Part'))"), block("final_answer('word')")],
        "Part": [block(f"final_answer({long!r})")],
    }
    with ScriptedModel(steps) as model:
        assert (await run(bare(short_answer=True), "Work.", model=model)).answer == "word"
    assert ["few words" in request.instructions for request in model.requests] == [
        True,
        False,
        True,
    ]


async def test_it_can_vote():
    model = script("final_answer(1)", "final_answer(2)", "final_answer(2.0)")
    assert (await run(bare(attempts=3, short_answer=True), "Work.", model=model)).answer == "2"


def test_the_package_loads_nothing_until_asked_and_names_stay_functions():
    program = """
import sys, depute.agents as agents
assert not {"depute.research", "depute.sandbox", "pydantic"} & set(sys.modules)
import depute.agents.generalist, depute.agents.researcher
assert all(callable(getattr(agents, name)) for name in agents.__all__)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize(("critic", "requests"), [(None, 1), (True, 2)])
async def test_the_embedded_model_is_a_critic_only_on_request(critic, requests):
    model = ScriptedModel([block("final_answer(1)"), '{"check": "", "sound": true}'], name="local")
    agent = generalist(code=code(), planner=False, critic=critic)
    assert (await run(agent, "Work.", model=model)).model_calls == requests


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"critic": Critic}, "critic must be"),
        ({"planner": Planner}, "planner must be"),
        ({"files": "a.csv"}, "must be a list"),
    ],
)
def test_arguments_of_the_wrong_kind_are_refused(given, message):
    with pytest.raises(UsageError, match=message):
        generalist(code=code("monty"), **given)


def test_one_host_can_be_allowed_without_a_list():
    agent = generalist(search="searxng", search_url="http://127.0.0.1:9", allow_hosts="wiki.local")
    assert [each.name for each in agent.specialists] == ["browser"]
