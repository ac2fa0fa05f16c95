"""The command line on a real pseudo-terminal."""

import os
import select
import signal

import pytest

from depute.cli.outline import branches, most_telling
from depute.core import events as ev
from depute.journal import RunState

pty = pytest.importorskip("pty")


class Terminal:
    def __init__(self, spawn, *words):
        self.master, slave = pty.openpty()
        settings = {"TERM": "xterm", "COLUMNS": "120", "LINES": "40", "PYTHONUTF8": "1"}
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), slave)
        self.process = spawn(*words, env=os.environ | settings, **streams)
        os.close(slave)
        self.screen, self._seen = b"", 0

    def expect(self, text):
        while (at := self.screen.find(text.encode(), self._seen)) < 0:
            assert select.select([self.master], [], [], 60)[0], self.screen
            self.screen += os.read(self.master, 65536)
        self._seen = at + len(text.encode())

    def type(self, text):
        os.write(self.master, text.encode())


def test_a_chat_shows_the_tree_asks_for_approval_and_survives_ctrl_c(spawn, server):
    server.hold(lambda body: body["messages"][-1]["content"].startswith("[red]"))
    terminal = Terminal(spawn, "chat", "--tools", "tools.py", "--title", "t", *server.flags)
    terminal.expect("you: ")
    script = server.script
    hostile = [("delegate", {"task": "[red]slow[/]\x1b]0;owned\x07"})]
    server.script = lambda body: hostile if len(server.requests) == 1 else script(body)
    terminal.type("go\n")
    terminal.expect("[red]slow[/]")
    terminal.expect("2 agents")
    assert server.holding.wait(120)
    terminal.process.send_signal(signal.SIGINT)
    terminal.expect("The turn was cancelled.")

    terminal.expect("you: ")
    terminal.type("delegate pay+ann\n")
    terminal.expect('wants to call pay {"key": "ann"}')
    for prompt, reply in [("Allow", "sure"), ("Allow", "edit"), ("JSON", '{"key": "bob"}')]:
        terminal.expect(prompt)
        terminal.expect(": ")
        terminal.type(f"{reply}\n")
    terminal.expect("assistant: ")
    terminal.expect("paid bob")
    terminal.expect("you: ")
    terminal.type("/exit\n")
    terminal.expect("depute chat --continue")
    assert terminal.process.wait() == 0
    assert b"\x1b]0;" not in terminal.screen
    os.close(terminal.master)


def test_a_tree_too_large_for_the_screen_shows_those_at_work(tmp_path):
    events = [ev.AgentStarted(agent="root", name="a"), ev.TaskGiven(agent="root")]
    for number in range(1000):
        path = f"root/1.{number}"
        events += [ev.AgentStarted(agent=path, name="a", parent="root"), ev.TaskGiven(agent=path)]
        if number != 700:
            events.append(ev.AgentFinished(agent=path, status="completed"))
    numbered = [event.model_copy(update={"seq": at}) for at, event in enumerate(events)]
    root = RunState(tmp_path, numbered).root
    shown = most_telling(root, lambda agent: list(agent.children.values()), 3)
    rows = [to + agent.path for to, _, agent in branches(root, lambda agent: shown[agent.path])]
    assert rows == ["root", "├─ root/1.0", "└─ root/1.700"]


def test_the_tree_marks_an_answer_after_a_failed_call(spawn, server, project):
    (project / "bakery.py").write_text("def recipe(name: str): return {}[name]")
    terminal = Terminal(spawn, "run", "delegate recipe+pie", "--tools", "bakery.py", *server.flags)
    terminal.expect("recipe failed →")
