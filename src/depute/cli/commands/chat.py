"""Hold a conversation: typed on a terminal, or one message a line from a pipe."""

import argparse
import asyncio
import io
import signal
import sys
from contextlib import nullcontext, redirect_stdout, suppress
from typing import TextIO

from depute.cli.files import allow_file_flags, deliver
from depute.cli.flags import add_shared_flags
from depute.cli.main import FAILED, UNFINISHED
from depute.cli.output import note, one_line, reserved_stdout
from depute.cli.reopening import add_trust_flag, reopened
from depute.cli.report import address_of, advise, exit_code, explain, print_result
from depute.cli.running import Watcher, handling_signals
from depute.cli.setup import Setup
from depute.core.context import Decision
from depute.core.errors import DeputeError, UsageError
from depute.journal.result import Result
from depute.journal.state import RunState, load_run
from depute.runtime import Conversation, Run

_EXITS = ("/exit", "/quit")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    which = parser.add_mutually_exclusive_group().add_argument
    which("--continue", dest="continues", metavar="RUN", help="continue that chat or run")
    which("--run-dir", metavar="DIR", help="the chat's folder (default: a new one)")
    add(
        "--title",
        default="",
        help="its title (default: the model writes one after the second turn)",
    )
    add("--json", action="store_true", help="print one JSON object for each turn")
    add_trust_flag(parser)
    allow_file_flags(parser)
    add_shared_flags(parser)


def main(args: argparse.Namespace) -> int:
    if args.continues and args.title:
        raise UsageError("--title is for a new chat; one that is continued has its title")
    earlier = load_run(args.continues) if args.continues else None
    if earlier and earlier.status == "running":
        raise UsageError(f"the run {earlier.id} is running; wait for it to end, or stop it")
    opening = reopened(earlier, args) if earlier else nullcontext(Setup.from_args(args))
    watcher = Watcher()
    with opening as setup, reserved_stdout() as out, asyncio.Runner() as runner:
        conversation = Conversation(
            setup.build(),
            run_dir=args.run_dir,
            continues=earlier.folder if earlier else None,
            title=args.title,
            **watcher.attached_to(setup.options()),
        )
        chat = _Chat(conversation, runner, watcher, out, as_json=args.json)
        try:
            return chat.hold(setup, earlier, attach=bool(args.files))
        finally:
            runner.run(conversation.aclose())
            chat.say_how_to_continue()


class _Chat:
    """The event loop runs during a turn only, so that the prompt can be an ordinary `input`."""

    def __init__(
        self,
        conversation: Conversation,
        runner: asyncio.Runner,
        watcher: Watcher,
        out: TextIO,
        *,
        as_json: bool,
    ) -> None:
        self._conversation, self._runner, self._watcher = conversation, runner, watcher
        self._out, self._as_json = out, as_json
        self._last: Result | None = None
        self._code = 0

    def hold(self, setup: Setup, earlier: RunState | None, *, attach: bool) -> int:
        self._setup = setup
        if attach:
            setup.task("")  # a file that cannot be read is an error before anything is typed
        self._greet(earlier)
        if earlier and earlier.status in ("interrupted", "paused"):
            self._take(self._conversation.resume())
        while self._can_continue() and (text := self._next_message()) is not None:
            if question := self._open_question():
                self._take(self._conversation.resume({question: Decision(text=text)}))
            else:
                self._take(self._conversation.send(setup.task(text) if attach else text))
                attach = False
        if self._watcher.terminated or (self._last and self._last.status == "paused"):
            return UNFINISHED
        return 0 if self._watcher.interactive else self._code

    def _greet(self, earlier: RunState | None) -> None:
        if earlier and earlier.root:
            note(f'Continuing "{earlier.title}"; {earlier.root.name} has the conversation.')
        if self._watcher.interactive:
            with suppress(ImportError):
                import readline  # noqa: F401  (importing it gives `input` editing and history)
            note("Ctrl-C cancels a turn; Ctrl-D or /exit ends the chat.")
        elif isinstance(sys.stdin, io.TextIOWrapper):
            sys.stdin.reconfigure(encoding="utf-8-sig", errors="replace")

    def _take(self, turn: Run) -> None:
        self._last = result = self._runner.run(self._watcher.follow(turn))
        if result.answer is not None and not self._as_json:
            # Standard output has the answers alone; on a terminal the two streams make one line.
            end = " " if self._out.isatty() and sys.stderr.isatty() else " answers\n"
            note(f"{one_line(result.speaker)}:", end=end)
        print_result(result, self._out, as_json=self._as_json)
        explain(result)
        try:
            deliver(result, self._setup)
        except DeputeError as error:  # the chat goes on, and the next turn tries again
            note(f"error: {error}")
            self._code = FAILED
        if result.status == "cancelled":
            note("The turn was cancelled.")
        if result.status != "paused":
            self._code = self._code or exit_code(result)

    def _can_continue(self) -> bool:
        """A person can always continue. A script's later lines would be said to no purpose."""
        if self._watcher.terminated:
            return False
        if self._watcher.interactive or not self._last or self._open_question():
            return True
        return self._last.status in ("completed", "partial")

    def _open_question(self) -> str:
        pending = self._last.approvals if self._last and self._last.status == "paused" else []
        return next((request.id for request in pending if request.question), "")

    def _next_message(self) -> str | None:
        with handling_signals(self._signalled_at_prompt):
            while True:
                try:
                    text = self._line().strip()
                except EOFError:
                    return None
                except KeyboardInterrupt:
                    if self._watcher.terminated:
                        return None
                    note("  (Ctrl-D or /exit ends the chat)")
                    continue
                if text:
                    return None if text in _EXITS else text

    def _signalled_at_prompt(self, number: int, _: object) -> None:
        self._watcher.terminated = number == signal.SIGTERM or not self._watcher.interactive
        raise KeyboardInterrupt

    def _line(self) -> str:
        if not self._watcher.interactive:
            if line := sys.stdin.readline():
                return line
            raise EOFError
        try:
            with redirect_stdout(sys.__stdout__):  # `input` edits lines only on the real one
                return input("\nyou: ")
        except EOFError:
            note("")
            raise

    def say_how_to_continue(self) -> None:
        if not (result := self._last):
            return
        if result.status in ("paused", "limited"):
            advise(result)
        note(f"To chat on: depute chat --continue {address_of(result)}")
