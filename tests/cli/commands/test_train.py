import json
import signal

import pytest

from tests.training.rules import read_checked, said

STEPS = ["Begin with the tens.", "That makes 42."]


def write(path, *names):
    rows = [{"id": n, "question": f"Sum {n}", "answer": "42", "steps": STEPS} for n in names]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


@pytest.fixture
def command(project, server):
    write(project / "train.jsonl", "easy", "hard")
    write(project / "test.jsonl", "unseen")

    def script(body):
        system, task, *rest = (message["content"] for message in body["messages"])
        if task == "Sum easy" and not rest:
            return [("delegate", {"task": "part"})]
        knows = task in ("Sum easy", "part") or STEPS[0] in system or body["model"] == "tuned"
        return "42" if knows else "0"

    server.script = script
    return ["train", "train.jsonl", "--test", "test.jsonl", "--out", "out", *server.flags]


def test_export_only_prints_the_file_and_a_second_go_is_free(command, cli, server, project):
    for _ in range(2):
        ended = cli(*command, "--scorer", "number", "--rounds", "2", "--export-only")
        assert (ended.code, ended.out, len(server.requests)) == (0, "out/round-1/train.jsonl\n", 5)
        assert "solved 2 of 2 tasks: 1 with 0 hints, 1 with 1 hint" in ended.err
    rows = read_checked(project / ended.out.strip())
    assert [said(row)[0] for row in rows] == ["Sum easy", "part", "Sum hard"]
    assert STEPS[0] not in json.dumps(rows)
    assert STEPS[1] not in (sent := json.dumps(server.requests)) and "unseen" not in sent
    assert cli(*command, "--export-only", "--temperature", "1").is_refusal("--temperature was")


def test_code_actions_are_examples(command, cli, server, project):
    cells = ["```python\nx = 6 * 7\nprint(x)\n```", "```python\nfinal_answer(x)\n```"]
    server.script = lambda body: cells[len(body["messages"]) > 2]
    assert cli(*command, "--code", "--limit", "1", "--export-only").code == 0
    [row] = read_checked(project / "out" / "round-1" / "train.jsonl")
    assert [text.strip() for text in said(row)] == ["Sum easy", cells[0], "42", cells[1]]


def test_the_users_trainer_gives_the_model_that_is_tested(command, cli, project):
    (project / "service.py").write_text(
        "def fit(file):\n    print(file)\n    return 'openai:tuned'"
    )
    ended = cli(*command, "--trainer", "service.py:fit")
    assert "100.0% of 1 test task, +100.0 points" in ended.out and "jsonl" not in ended.out
    assert "which could be chance (p = 1)" in ended.out
    assert ended.out.splitlines()[-2].split() == ["model", "openai:tuned"]
    assert ended.out.endswith("openai:tuned (round 1)\n")
    assert cli(*command, "--trainer", "service.py:fit", "--json").json["best"] == 1


def test_an_evaluation_is_exported(command, cli, server):
    cli("eval", "train.jsonl", "--out", "scored", *server.flags)
    assert cli("train", "scored", "--out", "out").is_refusal("add --export-only")
    assert cli("train", "scored", "--out", "out", "--export-only", "--json").json["examples"] == 2
    ended = cli("train", "scored", "--out", "out", "--export-only", "--limit", "1")
    assert "makes no use of --limit\n" in ended.err


def test_the_total_limit_exits_3_until_it_is_raised(command, cli, server):
    assert cli(*command, "--export-only", "--total-calls", "3").code == 3
    assert len(server.requests) <= 3
    assert (cli(*command, "--export-only").code, len(server.requests)) == (0, 5)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "give --trainer"),
        (["--export-only", "--test", "train.jsonl"], "overlap"),
        (["--trainer", "tools.py:missing"], "has no function missing"),
        (["--trainer-command", "it's"], "cannot read the trainer's command"),
        (["--trainer-command", "true", "--epochs", "2"], "--epochs is for the local trainer"),
        (["--learning-rate", "nan"], "must be above 0"),
        (["--export-only", "--out", "tools.py"], "cannot make the folder"),
        (["--export-only", "--starter", "absent.jsonl"], "absent.jsonl"),
    ],
)
def test_bad_usage_is_one_line_and_costs_nothing(command, cli, server, flags, words):
    assert cli(*command, *flags).is_refusal(words)
    assert not server.requests


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_training_repeats_only_the_request_in_flight(command, cli, spawn, server, number):
    server.hold(lambda body: STEPS[0] in body["messages"][0]["content"])
    process = spawn(*command, "--export-only")
    assert server.holding.wait(120)
    assert cli(*command, "--export-only").is_refusal("is running")
    process.send_signal(number)
    assert process.wait() == (3 if number == signal.SIGTERM else -number)
    server.released.set()
    assert cli(*command, "--export-only", "--json").json["rounds"][0]["examples"] == 3
    assert len(server.requests) == 6


def test_hinted_attempts_run_on_dask(command, cli):
    pytest.importorskip("distributed")
    ended = cli(*command, "--export-only", "--json", "--dask", "local")
    assert [level["solved"] for level in ended.json["rounds"][0]["levels"]] == [1, 1]
