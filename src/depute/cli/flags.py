"""The flags that say which agent runs, on which model and within which limits.

Each is `None` unless given, so that `resume` can tell which of a run's own flags to replace.
"""

import argparse
import math
from collections.abc import Callable
from typing import Any


def _number(kind: type, wanted: str, holds: Callable[[Any], bool]) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        try:
            if math.isfinite(value := kind(text)) and holds(value):
                return value
        except (ValueError, OverflowError):
            pass
        raise argparse.ArgumentTypeError(f"give {wanted}, not {text!r}")

    return parse


count = _number(int, "a whole number above 0", lambda value: value > 0)
whole = _number(int, "a whole number, 0 or more", lambda value: value >= 0)
_amount = _number(float, "a number above 0", lambda value: value > 0)
_level = _number(float, "a number, 0 or more", lambda value: value >= 0)
_share = _number(float, "a number from 0 to 1", lambda value: 0 <= value <= 1)

_SWITCH: dict[str, Any] = {"action": "store_true", "default": None}


def add_shared_flags(parser: argparse.ArgumentParser) -> None:
    _add_model_flags(parser)
    _add_agent_flags(parser)
    _add_tool_flags(parser)
    _add_limit_flags(parser)
    add = parser.add_argument_group("tracing").add_argument
    add("--otel", **_SWITCH, help="export OpenTelemetry spans, as the OTEL_* variables say")
    add("--otel-content", **_SWITCH, help="export them with the text of messages")


def add_server_flags(add: Callable[..., object]) -> None:
    add(
        "--model",
        metavar="SPEC",
        help="for agents that name none: local (the default, unless $DEPUTE_MODEL is set), "
        "local:REPO_FILE_OR_DIR, openai:NAME, openai-responses:NAME or anthropic:NAME",
    )
    add("--base-url", metavar="URL", help="a compatible server; with it, no key is required")


def _add_model_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("models").add_argument
    add_server_flags(add)
    add("--delegate-model", metavar="SPEC", help="the model of every agent but the root")
    add("--fallback-model", metavar="SPEC", help="asked when a request fails for good")
    add("--critic-model", metavar="SPEC", help="the critic's model; implies --critic")
    add("--reader-model", metavar="SPEC", help="the model that reads pages in research")
    add("--no-stream", **_SWITCH, help="ask for whole replies")
    add("--temperature", type=_level, metavar="T", help="sampling temperature")
    add("--top-p", type=_share, metavar="P", help="nucleus sampling")
    add("--seed", type=int, metavar="N", help="sampling seed")
    add("--max-output", type=count, metavar="N", help="the most tokens in one reply")


def _add_agent_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("agents").add_argument
    add(
        "--agent",
        dest="agent_spec",
        metavar="AGENT",
        help="assistant (the default), researcher, generalist, FILE.py:NAME, "
        "or a FOLDER of Markdown agents",
    )
    add(
        "--delegation",
        choices=["one", "wait"],
        help="one: delegate blocks (the default); wait: it returns at once, and wait collects",
    )
    add("--root-tools", **_SWITCH, help="give the root the tools too, though it can delegate")
    add("--plan", **_SWITCH, help="plan before acting")
    add("--critic", **_SWITCH, help="have the answer criticised before it stands")
    add("--vote", type=count, metavar="N", help="answer with the majority of N attempts")
    add("--short-answer", **_SWITCH, help="have the generalist answer in a few words")
    add("--code", **_SWITCH, help="act by writing Python, in a sandbox")
    add("--code-timeout", type=_amount, metavar="S", help="seconds for one block of code")
    add(
        "--code-unconfined",
        **_SWITCH,
        help="run the model's code with no sandbox, as you; after a time-out, resume or fork, "
        "earlier steps run again and repeat their effects",
    )


def _add_tool_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "tools (flags with a path or host may be repeated)"
    ).add_argument
    add("--tools", action="append", metavar="FILE.py", help="each public function is a tool")
    add("--mcp", action="append", metavar="FILE.json", help="the tools of these MCP servers")
    add("--docs", action="append", metavar="PATH", help="research a folder, file or .jsonl corpus")
    add("--file", action="append", dest="files", metavar="PATH", help="attach a file to the task")
    add("--web", **_SWITCH, help="research the web")
    add("--search", metavar="NAME", help="the web search back end")
    add("--search-url", metavar="URL", help="its address")
    add(
        "--allow-host",
        action="append",
        dest="allow_hosts",
        metavar="HOST",
        help="a private host that may be read",
    )
    add("--ask-user", **_SWITCH, help="let agents ask you questions")


def _add_limit_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("limits").add_argument
    add("--max-depth", type=whole, metavar="N", help="the root is depth 0 (8; 1 for local)")
    add("--max-steps", type=count, metavar="N", help="steps of each agent (50)")
    add("--max-calls", type=count, metavar="N", help="model requests of the whole tree (1000)")
    add("--max-tokens", type=count, metavar="N", help="tokens of the whole tree")
    add("--max-cost", type=_amount, metavar="USD", help="cost of the whole tree")
    add("--timeout", type=_amount, metavar="S", help="running time of the whole tree")
    add("--concurrency", type=count, metavar="N", help="the most requests in flight (100)")
    add("--requests-per-minute", type=_amount, metavar="N", help="a rate for the whole tree")
    add("--tokens-per-minute", type=_amount, metavar="N", help="a rate for the whole tree")
    add("--retries", type=whole, metavar="N", help="further tries of a failed request (6)")
