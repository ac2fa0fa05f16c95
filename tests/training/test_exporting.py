import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from depute import (
    Agent,
    ContextOverflow,
    Handoff,
    Image,
    Invalid,
    Limits,
    Message,
    ModelError,
    ToolCall,
    ToolResult,
    UsageError,
    fork,
    run,
    run_sync,
)
from depute.agents import Critic, Planner, voting
from depute.evals import Dataset, Task, evaluate
from depute.models import ScriptedModel, call
from depute.training import export, train
from depute.training.chat_format import line_of, read_starter
from tests.training.rules import read_checked, said, sources


def look(key: str) -> str:
    """Look a key up."""
    return key.upper()


SOLO = Agent(tools=[look], delegation=False)


@pytest.fixture
def rows_of(tmp_path):
    async def rows_of(agent, script, task="Go", **options):
        result = await run(agent, task, model=ScriptedModel(script), retries=0, **options)
        return read_checked(export(result.run_dir, out=tmp_path / "out").file)

    return rows_of


async def test_each_agent_gives_one_example_that_names_its_run(tmp_path):
    script = {
        "Both": [[call("delegate", task="left"), call("delegate", task="right")], "L and R"],
        "left": [call("look", key="l"), "L"],
        "right": ["R"],
    }
    result = await run(Agent(tools=[look]), "Both", model=(model := ScriptedModel(script)))
    file = export(result.run, out=tmp_path).file
    rows = read_checked(file)
    assert [said(row) for row in rows] == [
        ["Both", ["delegate", "delegate"], "L", "R", "L and R"],
        ["left", ["look"], "L", "L"],
        ["right", "R"],
    ]
    assert rows[0]["messages"][0]["content"] == model.requests[0].instructions
    assert [tool["function"]["name"] for tool in rows[1]["tools"]] == ["delegate", "look"]
    assert [(each["agent"], each["run"]) for each in sources(file)] == [
        (path, str(result.run_dir)) for path in ("root", "root/1.0", "root/1.1")
    ]


async def test_a_failed_child_is_out_with_all_under_it(rows_of):
    script = {
        "Go": [call("delegate", task="middle"), "done anyway"],
        "middle": [call("delegate", task="leaf"), ModelError("down")],
        "leaf": ["fine"],
    }
    assert [said(row)[0] for row in await rows_of(Agent(), script)] == ["Go"]


async def test_failed_repairs_are_out_and_a_mended_call_is_valid(rows_of):
    script = [call("wrong"), ToolCall("look", "{'key': 'a'}"), "", "A"]
    [row] = await rows_of(SOLO, script)
    assert said(row) == ["Go", ["look"], "A", "A"]


async def test_an_answer_refused_inside_the_history_is_out(rows_of):
    def finish(answer: str) -> ToolResult:
        return ToolResult(answer, final=True)

    def polite(ctx, answer):
        if answer != "please":
            raise Invalid("Be polite.")

    agent = Agent(tools=[finish], delegation=False, validators=[polite])
    [row] = await rows_of(agent, [call("finish", answer="now"), call("finish", answer="please")])
    assert said(row) == ["Go", ["finish"]] and "please" in json.dumps(row)


async def test_the_models_words_are_kept_and_not_a_validators(rows_of):
    agent = Agent(delegation=False, validators=[lambda ctx, answer: f"{answer} [checked]"])
    assert [said(row) for row in await rows_of(agent, ["Yes"])] == [["Go", "Yes"]]


@pytest.mark.parametrize("keep", [None, lambda history: history[:1]])
async def test_a_handoff_starts_a_new_example_that_learns_only_its_own_turns(rows_of, keep):
    expert = Agent("expert", instructions="Be expert.", delegation=False)
    desk = Agent("desk", instructions="Route.", delegation=False, handoffs=[Handoff(expert, keep)])
    first, second = await rows_of(desk, [call("transfer_to_expert"), "Solved"])
    assert said(first) == ["Go", ["transfer_to_expert"]]
    assert second["messages"][0]["content"] == "Be expert."
    weights = [m.get("weight", 1) for m in second["messages"] if m["role"] == "assistant"]
    assert weights == ([1] if keep else [0, 1])


async def test_compaction_starts_a_new_example_with_what_the_model_then_saw(rows_of):
    script = [call("look", key="a"), call("look", key="b"), ContextOverflow("full"), "Done"]
    agent = Agent(tools=[_long_look], delegation=False)
    before, after = await rows_of(agent, script)
    assert said(before) == ["Go", ["look"], "a" * 9000, ["look"]]
    assert "Cut at" in said(after)[2] and said(after)[-1] == "Done"
    assert [m.get("weight") for m in after["messages"] if m["role"] == "assistant"] == [0, 0, None]


def _long_look(key: str) -> str:
    return key * 9000


_long_look.__name__ = "look"


async def test_plans_and_critiques_are_in_and_an_answer_sent_back_is_not_learned(rows_of):
    doubt, trust = (json.dumps({"check": "Checked.", "sound": sound}) for sound in (False, True))
    agent = Agent(delegation=False, hooks=[Planner(), Critic()])
    main, *asides = await rows_of(agent, ["Think.", "41", doubt, "42", trust])
    assert [said(row)[-1] for row in asides] == ["Think.", doubt, trust]
    turns = [m for m in main["messages"] if m["role"] == "assistant"]
    assert [(m["content"], m.get("weight")) for m in turns] == [("41", 0), ("42", None)]


async def test_a_fork_gives_only_what_stands(tmp_path):
    model = ScriptedModel([call("look", key="a"), "old", "new"])
    first = await run(SOLO, "Go", model=model)
    forked = await fork(SOLO, first.run_dir, "root:2", with_instructions="Again.", model=model)
    rows = read_checked(export(forked.run_dir, out=tmp_path).file)
    assert [said(row)[-1] for row in rows] == [["look"], "new"]


async def test_a_tools_image_follows_its_result(rows_of):
    def snap() -> ToolResult:
        return ToolResult("taken", images=(Image("image/png", "AAAA"),))

    [row] = await rows_of(Agent(tools=[snap], delegation=False), [call("snap"), "A cat"])
    assert said(row)[3][1]["image_url"] == {"url": "data:image/png;base64,AAAA"}


async def test_an_evaluation_gives_right_attempts_without_duplicates_up_to_the_cap(tmp_path):
    keys = iter("aabcd")

    def reply(request):
        if request.messages[0].content == "Hard":
            return "wrong"
        return "yes" if request.messages[1:] else Message("assistant", calls=(_looking(keys),))

    tasks = [Task("easy", "Easy", "yes"), Task("hard", "Hard", "yes")]
    options = {"model": ScriptedModel(reply), "samples": 5, "parallel": 1}
    await evaluate(SOLO, tasks, out=tmp_path / "all" / "one", **options)
    done = export(tmp_path / "all", out=tmp_path / "out", per_task=3)
    assert [said(row)[2] for row in read_checked(done.file)] == ["A", "B", "C"]
    assert done.dropped == {"duplicate": 1, "over the cap for its task": 1}


def _looking(keys, ids=iter(range(100))):  # noqa: B008
    return ToolCall("look", json.dumps({"key": next(keys)}), f"provider-{next(ids)}")


async def test_an_unfinished_run_gives_nothing(tmp_path):
    model = ScriptedModel([call("look", key="a"), "Cut short"])
    result = await run(SOLO, "Go", model=model, limits=Limits(steps=1))
    with pytest.raises(UsageError, match=r"no example.*unfinished run \(1\)"):
        export(result.run_dir, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


async def test_an_outvoted_attempt_is_out(rows_of):
    rows = await rows_of(voting(SOLO), ["36", "41", "36."])
    assert [said(row)[-1] for row in rows] == ["36", "36."]


async def test_tests_and_wrong_attempts_stay_out_whichever_folder_is_named(tmp_path):
    tasks = [Task("right", "Seen", "yes"), Task("wrong", "Missed", "no")]
    options = {"model": "openai:m", "trainer": lambda file: "openai:n", "out": tmp_path / "t"}
    options["options_for"] = lambda *_: {"model": ScriptedModel(lambda request: "yes")}
    await train(SOLO, tasks, test=[Task("x", "Unseen", "yes")], **options)
    for name in ("round-1", "round-1/hints-0/runs", "round-1/hints-0/runs/right-0"):
        file = export(tmp_path / "t" / name, out=tmp_path / "out").file
        assert [said(row)[0] for row in read_checked(file)] == ["Seen"]
    for name in ("baseline", "round-1/test/runs/x-0", "round-1/hints-0/runs/wrong-0"):
        with pytest.raises(UsageError, match="no example"):
            export(tmp_path / "t" / name, out=tmp_path / "out")


async def test_datasets_that_share_ids_do_not_share_the_cap_and_no_file_is_overwritten(tmp_path):
    for name in "ab":
        tasks = [Task("1", f"From {name}", "yes")]
        await evaluate(SOLO, tasks, out=tmp_path / "all" / name, model=ScriptedModel(["yes"]))
    assert export(tmp_path / "all", out=tmp_path / "out", per_task=1).examples == 2
    (mine := tmp_path / "train.jsonl").write_text("mine")
    with pytest.raises(UsageError, match="of its own"):
        export(tmp_path / "all", out=tmp_path)
    assert mine.read_text() == "mine"


async def test_gaias_runs_are_refused_unless_allowed(tmp_path):
    tasks = Dataset([Task("g", "Made up?", "yes")], kind="gaia")
    await evaluate(SOLO, tasks, out=tmp_path / "gaia", model=ScriptedModel(["yes"]))
    for source in (tmp_path / "gaia", tmp_path / "gaia" / "runs" / "g-0"):
        with pytest.raises(UsageError, match="keepers ask"):
            export(source, out=tmp_path / "out")
    assert export(tmp_path / "gaia", out=tmp_path / "out", allow_gaia=True).examples == 1


@settings(max_examples=15)
@given(st.text(min_size=1).map("{}\u2028\x85é".format))
def test_any_text_stays_on_one_line_and_is_read_back(tmp_path_factory, text):
    result = run_sync(SOLO, text, model=ScriptedModel([call("look", key=text), text]))
    file = export(result.run_dir, out=tmp_path_factory.mktemp("out")).file
    [row], [example] = read_checked(file), read_starter(file)
    assert said(row) == [text, ["look"], text.upper(), text]
    assert json.loads(line_of(example)) == row
