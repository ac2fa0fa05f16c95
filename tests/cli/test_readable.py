import json
import os
from pathlib import Path

import pytest

from depute.cli.readable import readable, readable_call
from tests.cli.test_terminal import Terminal

DOCS = Path(__file__).parents[2] / "examples" / "demo" / "docs"
STEPWISE = ["run", "What does the capital export?", "--agent", "stepwise", "--docs", DOCS]
PLAN = ["Which town is the capital?", "What is the main export of #1?"]


@pytest.fixture
def planning(server):
    answers = [{"steps": PLAN}, {"answer": "Tarnwick"}, {"answer": "smoked eel"}]
    replies = iter([*map(json.dumps, answers), "Smoked eel."])
    server.script = lambda body: next(replies)
    return server


def test_a_log_shows_plans_searches_and_findings_in_words(cli, planning):
    err = cli(*STEPWISE, *planning.flags).err
    assert f"plan: answers (1) {PLAN[0]} (2) {PLAN[1]}\n" in err
    assert f"step1: calls search (query: {PLAN[0]}, scope: fact)\n" in err
    assert "step1: answers Tarnwick (1 quote)\n" in err and "{" not in err


def test_so_does_the_tree_on_a_terminal(spawn, planning):
    terminal = Terminal(spawn, *STEPWISE, *planning.flags)
    terminal.expect("completed")
    screen = terminal.screen.decode(errors="replace")
    assert f"→ (1) {PLAN[0]}" in screen and "→ smoked eel (1 quote)" in screen
    assert "{" not in screen and terminal.process.wait() == 0
    os.close(terminal.master)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ({"answers": [], "quotes": []}, "nothing"),
        ({"urgent": False, "count": 0, "note": ""}, "urgent: false, count: 0"),
        ({"to": {"city": "Graz"}, "sizes": [1, 2]}, "to: (city: Graz), sizes: 1, 2"),
        ({"people": [{"a": 1}, {"a": 2}]}, "people: 2"),
        ([{"a": 1}, {"a": 2}], "(a: 1), (a: 2)"),
        ('{"text": "as it is"}', '{"text": "as it is"}'),
    ],
)
def test_any_value_can_be_read(value, text):
    assert readable(value) == text


def test_arguments_that_are_no_object_are_shown_as_they_are():
    assert readable_call("python", "print(1)") == "python print(1)"
