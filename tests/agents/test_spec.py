import argparse
import json
import pickle
import shutil
from dataclasses import asdict, fields
from pathlib import Path

import pytest

from depute import Agent, UsageError, resume, run, run_sync
from depute.agents import AgentSpec
from depute.agents.trust import without_keys
from depute.cli.flags import add_shared_flags, given_flags
from depute.models import ScriptedModel
from tests.cli.conftest import cli, project, server  # noqa: F401

pytestmark = pytest.mark.usefixtures("project")


def parsed(*words):
    parser = argparse.ArgumentParser()
    add_shared_flags(parser)
    return parser.parse_args(words)


def stored(spec, folder, **changes):
    """A run that stored that spec, with changes to its entry."""
    entry = spec.options()["entry"] | changes
    return run_sync(Agent(), "Hi", model=ScriptedModel(["Hi"]), run_dir=folder, entry=entry).run_dir


def test_every_shared_flag_is_a_keyword():
    assert set(vars(parsed())) == {field.name for field in fields(AgentSpec)}
    typed = parsed("--tools", "tools.py", "--max-depth", "0", "--file", "a", "--plan")
    spec = AgentSpec(tools="tools.py", max_depth=0, files=[Path("a"), "a"], plan=True)
    assert AgentSpec(**given_flags(typed)) == spec


def test_a_spec_survives_json_pickle_and_a_journal(tmp_path, monkeypatch):
    spec = AgentSpec(
        agent="désk:first", tools="tools.py", max_depth=0, temperature=0, allow_hosts="a"
    )
    folder = stored(spec, tmp_path / "run")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DEPUTE_MODEL", "openai:later")
    assert AgentSpec(**json.loads(json.dumps(asdict(spec)))) == spec
    assert pickle.loads(pickle.dumps(spec)) == spec
    assert AgentSpec.from_run(folder) == spec


def test_the_stored_form_is_that_of_the_first_release():
    spec = AgentSpec(agent="researcher", base_url="http://u:p@127.0.0.1:9", model="openai:x")
    entry = spec.options()["entry"]
    flags = {"agent_spec": "researcher", "model": "openai:x", "base_url": "http://127.0.0.1:9"}
    assert (entry["format"], entry["flags"], entry["withheld"]) == (1, flags, ["--base-url"])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"max_calls": 0}, "max_calls must be a whole number above 0"),
        ({"vote": 2.5}, "vote must be a whole number"),
        ({"timeout": float("nan")}, "timeout must be a number"),
        ({"delegation": "all"}, "one or wait"),
        ({"model": ScriptedModel([])}, "model must be text"),
        ({"tools": [len]}, "tools must be text"),
        ({"docs": [""]}, "a path is empty"),
    ],
)
def test_a_wrong_value_is_named(given, message):
    with pytest.raises(UsageError, match=message):
        AgentSpec(**given)


def test_python_and_the_command_line_send_the_same_requests(cli, server):  # noqa: F811
    Path("notes.md").write_text("The ferry leaves at noon. " * 1000)
    flags = ["--docs", "notes.md", "--file", "notes.md", "--small", "--root-tools"]
    assert cli("run", "search ferry", *flags, *server.flags).out
    typed, server.requests = server.requests, []
    spec = AgentSpec(
        model="openai:big",
        base_url=server.url,
        small=True,
        docs="notes.md",
        files="notes.md",
        root_tools=True,
    )
    run_sync(spec.build(), spec.task("search ferry"), **spec.options())
    assert sorted(map(str, server.requests)) == sorted(map(str, typed))  # parts are read at once
    assert len(spec.task("").content) < 13_000
    assert spec.build().limits.depth == 1


async def test_a_run_is_rebuilt_from_its_journal_without_leaving_the_directory(
    server,  # noqa: F811
    tmp_path,
    monkeypatch,
):
    spec = AgentSpec(model="openai:big", base_url=server.url, tools="tools.py", max_calls=1)
    first = await run(spec.build(), "delegate lookup+a", **spec.options())
    assert first.status == "limited"
    monkeypatch.chdir(tmp_path)
    again = AgentSpec.from_run(first.run, max_calls=20)
    result = await resume(again.build(), first.run, **again.options())
    assert (result.status, result.answer, Path.cwd()) == ("completed", "A", tmp_path)


def test_a_run_from_elsewhere_needs_trust_for_what_the_caller_did_not_name(tmp_path):
    spec = AgentSpec(tools="tools.py", allow_hosts="a", plan=True)
    folder = shutil.copytree(stored(spec, tmp_path / "run", seals=[]), tmp_path / "copy")
    with pytest.raises(UsageError, match=r"--tools .*tools.py, --allow-host a; .* trust=True"):
        AgentSpec.from_run(folder)
    asked = []
    with pytest.raises(UsageError, match="came from elsewhere"):
        AgentSpec.from_run(folder, trust=asked.append, tools="tools.py")
    assert asked == [["--allow-host a"]]
    assert AgentSpec.from_run(folder, trust=True) == spec
    assert AgentSpec.from_run(folder, tools=(), allow_hosts=()).plan


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format": 2}, "newer"), ({"flags": {"tools": 3}}, "damaged"), ({"flags": 3}, "damaged")],
)
def test_an_entry_that_cannot_be_used_says_why(tmp_path, change, message):
    folder = stored(AgentSpec(), tmp_path / "run", **change)
    with pytest.raises(UsageError, match=message):
        AgentSpec.from_run(folder)


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("https://me:p@ss@host:8/v1", "https://host:8/v1"),
        ("https://host/v1?api-version=2&Api-Key=x&access_token=y", "https://host/v1?api-version=2"),
        ("https://host/sk-abc123/v1", "https://host/KEY/v1"),
        (f"https://host/v1?k={'a1' * 16}#secret", "https://host/v1?k=KEY"),
        ("http://[::1]:8000/v1/", "http://[::1]:8000/v1/"),
    ],
)
def test_an_address_loses_its_keys_and_nothing_else(given, kept):
    assert without_keys(given) == kept


def test_a_run_from_before_the_default_model_changed_keeps_its_model(tmp_path):
    spec = AgentSpec(model="local", delegate_model="local")
    assert AgentSpec.from_run(stored(spec, tmp_path / "new")) == spec
    entry = {key: value for key, value in spec.to_entry().items() if key != "local"}
    old = run_sync(Agent(), "Hi", model=ScriptedModel(["Hi"]), entry=entry).run_dir
    kept = AgentSpec.from_run(old)  # unsigned, and yet it needs no trust
    assert kept.model == kept.delegate_model == "local:HuggingFaceTB/SmolLM2-1.7B-Instruct"
    assert AgentSpec.from_run(old, model="local").model == "local"


def test_so_does_one_whose_own_agent_named_no_model():
    entry, model = AgentSpec(agent="desk:first").to_entry(), ScriptedModel(lambda _: "Hi")
    model.name = "local"
    new = run_sync(Agent(), "Hi", model=model, entry=entry).run_dir
    assert AgentSpec.from_run(new).model is None
    del entry["local"]
    old = run_sync(Agent(), "Hi", model=model, entry=entry).run_dir
    assert AgentSpec.from_run(old, trust=True).model == "local:HuggingFaceTB/SmolLM2-1.7B-Instruct"
