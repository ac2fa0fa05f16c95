import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.standins.batches import BatchStandIn

SCHEMA = "from pydantic import BaseModel\n\nclass Word(BaseModel):\n    word: str\n"
JOB = ["map", "words.csv", "Copy it.", "--schema", "shape.py:Word", "--out", "out.jsonl"]


def word_in(body):
    return re.search(r"<item>\n(.*)\n</item>", body["messages"][-1]["content"])[1]


def write_words(words):
    Path("words.csv").write_text("\n".join(["id,text", *(f"{w}-id,{w}" for w in words)]))


def written(field="word"):
    return [json.loads(line)[field] for line in Path("out.jsonl").read_text().splitlines()]


@pytest.fixture(autouse=True)
def words(server, project):
    Path("shape.py").write_text(SCHEMA)
    write_words(["a", "b", "c", "d"])
    server.script = lambda body: json.dumps({"word": word_in(body)})


def test_a_map_writes_its_file_and_is_resumed_reused_and_replayed_with_no_flags(cli, server):
    done = cli(*JOB, "--run-dir", "run", *server.flags)
    assert done.code == 0 and json.loads(done.out)["completed"] == 4
    assert "4/4, 0 failed" in done.err and written("id") == ["a-id", "b-id", "c-id", "d-id"]
    write_words(["new", "a", "b", "c", "d"])
    assert cli("resume", "run").code == 0
    assert (written(), len(server.requests)) == (["new", "a", "b", "c", "d"], 5)
    Path("out.jsonl").unlink()
    assert cli("replay", "run").code == 0 and not Path("out.jsonl").exists()
    write_words(["d", "other"])
    assert cli(*JOB, "--reuse", "run", *server.flags).code == 0
    assert (written(), len(server.requests)) == (["d", "other"], 6)


def test_failed_items_are_retried_alone(cli, server):
    right = server.script
    server.script = lambda body: 400 if word_in(body) == "b" else right(body)
    done = cli(*JOB, "--run-dir", "run", *server.flags)
    assert done.code == 3 and "--retry-failed" in done.err
    assert written() == ["a", None, "c", "d"]
    server.script = right
    server.requests.clear()
    assert cli("resume", "run", "--retry-failed").code == 0
    assert (written(), len(server.requests)) == (["a", "b", "c", "d"], 1)


def test_a_dry_run_prints_rows_and_an_estimate(cli, server):
    Path("shape.json").write_text('{"properties": {"word": {"type": "string"}}}')
    flags = ["--schema", "shape.json", "--quote", "word", "--price", "1000,1000", *server.flags]
    done = cli(*JOB, "--dry-run", "2", *flags)
    assert done.code == 0 and not Path("out.jsonl").exists() and len(server.requests) == 2
    assert re.search(r"estimate for 4 items: 4 calls, [\d,]+ tokens, \$", done.out)


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        (["--max-calls", "2"], "4 items need at least 5 calls"),
        (["--price", "1000,1000", "--max-cost", "0.0001"], "raise --max-cost"),
        (["--out", "out.txt"], "must be .csv, .jsonl or .xlsx"),
        (["--out", "words.csv"], "would replace the items"),
        (["--out", "words.csv/out.csv"], "cannot write"),
        (["--schema", "shape.py:Wort"], "it defines: Word"),
        (["--schema", "words.csv"], "is not a JSON Schema"),
        (["--quote", "total"], "no field 'total' to quote; it has word"),
        (["--columns", "body"], "no column 'body'"),
        (["--no-wait"], "goes with --batch"),
        (["--batch", "--dask", "local"], "goes with neither"),
    ],
)
def test_mistakes_are_named_before_anything_is_spent(cli, server, flags, problem):
    done = cli(*JOB, *flags, *server.flags)
    assert done.code == 2 and problem in done.err and not server.requests


def test_after_kill_9_only_the_requests_in_flight_are_sent_again(cli, server):
    words = [f"w{n}" for n in range(40)]
    write_words(words)
    server.hold(lambda body: words.index(word_in(body)) >= 20)
    command = [sys.executable, "-m", "depute", *JOB, "--run-dir", "run", "--concurrency", "4"]
    with subprocess.Popen([*command, *server.flags], stderr=subprocess.DEVNULL) as process:
        assert server.holding.wait(120)
        process.kill()
    server.released.set()
    assert written() == words[: len(written())]
    assert cli("resume", "run").code == 0
    assert written() == words and len(server.requests) <= 40 + 4


def test_a_batch_is_submitted_by_one_command_and_collected_by_another(cli, monkeypatch):
    monkeypatch.setattr("depute.runtime.step.batches.QUIET_SECONDS", 0.01)
    with BatchStandIn("openai", lambda request: '{"word": "x"}') as service:
        monkeypatch.setenv("OPENAI_API_KEY", service.key)
        flags = ["--model", "openai:small", "--base-url", service.url, "--price", "100,100,100,100"]
        costs = [
            json.loads(cli(*JOB, *flags, "--dry-run", "--json", *batch).out)["cost"]
            for batch in ([], ["--batch"])
        ]
        assert costs[1] == pytest.approx(costs[0] / 2) and not service.batches
        write_words([f"w{n}" for n in range(120)])  # more than are usually under way at once
        service.held = True
        done = cli(*JOB, *flags, "--batch", "--no-wait", "--run-dir", "run")
        assert done.code == 3 and "waits for 1 batch, with 120" in done.err
        assert "To resume: depute resume" in done.err
        assert cli("resume", "run", "--no-wait").code == 3
        service.held = False
        assert cli("resume", "run").code == 0
        assert (written(), service.submitted) == (["x"] * 120, [120])
        assert cli("replay", "run").code == 0


def test_a_workflow_is_loaded_by_agent_and_scored(cli, server):
    Path("flow.py").write_text(
        "import depute\nhelper = depute.Agent()\n\n@depute.workflow\n"
        "async def add(ctx, numbers: list[int]) -> int:\n    return sum(numbers)\n"
    )
    assert cli("run", "[1, 2]", "--agent", "flow.py", *server.flags).out == "3\n"
    Path("tasks.jsonl").write_text('{"question": "[1, 2]", "answer": "3"}\n')
    done = cli("eval", "tasks.jsonl", "--agent", "flow.py:add", "--out", "eval", *server.flags)
    assert done.code == 0 and "100" in done.out


def test_a_failed_item_is_named_by_its_id(cli, server):
    Path("words.csv").write_text(f"id,text\na-id,a\nb-id,b\nlong-id,{'bad ' * 1000}")
    server.script = lambda body: '{"word": "a"}' if word_in(body) == "a" else 400
    done = cli(*JOB, "--run-dir", "run", "--context-window", "1500", "--json", *server.flags)
    named = [line.partition(" did not")[0] for line in done.err.splitlines() if "finish" in line]
    assert sorted(named) == ["item b-id", "item long-id"] and "root/1" not in done.err
    items = [failure["item"] for failure in done.json["failures"]]
    assert set(items) == {"b-id", "long-id"} and len(items) > 2  # each of the parts failed
    assert re.search(r"\nitem b-id \(root/\S+\): ", cli("show", "run").out)


def test_an_attachment_that_does_not_fit_is_refused_before_anything_is_spent(cli, server):
    Path("big.txt").write_text("a line of the price list\n" * 5000)
    big = ["--file", "big.txt", *server.flags]
    assert cli(*JOB, *big).is_refusal("characters of big.txt, since --file is sent with every item")
    stepwise = cli("run", "Why?", "--agent", "stepwise", "--docs", "words.csv", *big)
    assert stepwise.code == 2 and "leave out --agent stepwise" in stepwise.err
    assert not server.requests
    Path("big.txt").write_text("a short price list")
    assert cli(*JOB, *big).code == 0 and "a short price list" in str(server.requests[-1])
