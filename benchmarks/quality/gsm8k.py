"""Answer GSM8K problems directly, by code, with the critic, with the planner, and by a vote.

    python benchmarks/quality/gsm8k.py DATA/gsm8k OUT [--count 30] [--model local]

Each arm is shown one worked example, and has two turns. Only the vote's three attempts sample.

Every run is kept in OUT, and the script goes on from those that are there. The critic acts only
once there is an answer, so one run gives two arms: before its first verdict, and at the end.
"""

import argparse
import asyncio
import json
import shutil
import time
from dataclasses import replace
from decimal import Decimal
from itertools import product
from pathlib import Path

from depute import Agent, Limits, Message, load_run, run
from depute.agents import Critic, Planner, voting
from depute.evals.intervals import interval, paired_interval
from depute.evals.matching import last_number
from depute.events import AnswerReviewed, ModelReplied
from depute.models import resolve
from depute.sandbox import Code

INSTRUCTIONS = "Solve the problem in a few short lines."
DIRECT = Agent(instructions=INSTRUCTIONS, delegation=False, max_repairs=0)
AGENTS = {
    "direct": replace(DIRECT, hooks=[Critic(rounds=1)]),
    "code": replace(DIRECT, acting=Code(timeout=10), max_repairs=1),
    "planner": replace(DIRECT, hooks=[Planner()]),
    "vote": voting(DIRECT, 3, key=lambda answer: last_number(str(answer))),
}
EXAMPLE = "Ann buys 3 pens at $12 each and pays with $50. What is her change?"
IN_WORDS = "The pens cost 3 * 12 = 36.\nThe change is 50 - 36 = 14.\nThe answer is 14."
IN_CODE = "```python\ncost = 3 * 12\nchange = 50 - cost\nfinal_answer(change)\n```"


def finished(folder: Path) -> bool:
    return (folder / "journal.jsonl").exists() and bool(load_run(folder).finished)


async def answer(problems: list[dict], args: argparse.Namespace) -> None:
    greedy, sampling = (resolve(args.model, temperature=t, max_output=320) for t in (0, 0.7))
    left, began = product(AGENTS, problems), time.monotonic()

    async def work() -> None:
        for name, problem in left:
            if time.monotonic() - began >= args.seconds:
                return
            if not finished(folder := args.out / name / problem["id"]):
                shutil.rmtree(folder, ignore_errors=True)
                worked = IN_CODE if name == "code" else IN_WORDS
                shown = [Message("user", EXAMPLE), Message("assistant", worked)]
                model = sampling if name == "vote" else greedy
                options = {"model": model, "limits": Limits(steps=2), "run_dir": folder}
                await run(AGENTS[name], problem["question"], history=shown, **options)

    await asyncio.gather(*(work() for _ in range(args.parallel)))


def outcome(folder: Path, truth: str, *, before_critic: bool = False) -> tuple[int, int, int]:
    """Whether the answer is right, and the requests and tokens that it took."""
    root = load_run(folder).root
    given = root.outcome.answer
    replies = [reply for agent in root.subtree() for reply in agent.of_type(ModelReplied)]
    if before_critic:
        given = next((event.answer for event in root.of_type(AnswerReviewed)), given)
        purposes = [reply.purpose for reply in replies]
        replies = replies[: [*purposes, "critic"].index("critic")]
    number = last_number(str(given))
    right = number is not None and abs(number - Decimal(truth)) < Decimal("1e-6")
    return int(right), len(replies), sum(reply.usage.tokens for reply in replies)


def report(problems: list[dict], out: Path) -> None:
    done = [p for p in problems if all(finished(out / name / p["id"]) for name in AGENTS)]
    if not done:
        return
    arms = {
        name: [outcome(out / name / p["id"], p["answer"], before_critic=True) for p in done]
        for name in AGENTS
    }
    arms["critic"] = [outcome(out / "direct" / p["id"], p["answer"]) for p in done]
    for name, rows in arms.items():
        right, calls, tokens = zip(*rows, strict=True)
        low, high = interval(right)
        print(
            f"{name}: {sum(right)}/{len(done)} ({low:.0%} to {high:.0%}); for each problem, "
            f"{sum(calls) / len(done):.1f} requests and {sum(tokens) / len(done):.0f} tokens"
        )
    direct = arms.pop("direct")
    for name, rows in arms.items():
        changes = [b[0] - a[0] for a, b in zip(direct, rows, strict=True)]
        low, high = paired_interval(changes)
        print(
            f"{name} against direct: {changes.count(1)} better, {changes.count(-1)} worse "
            f"({low:+.0%} to {high:+.0%})"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder that holds test.jsonl")
    parser.add_argument("out", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--count", type=int, default=30)
    parser.add_argument("--model", default="local")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="0 only reports")
    parser.add_argument("--parallel", type=int, default=1, help="problems at once")
    args = parser.parse_args()
    lines = (args.data / f"{args.split}.jsonl").read_text("utf-8").splitlines()
    problems = [json.loads(line) for line in lines[: args.count]]
    if args.seconds:
        asyncio.run(answer(problems, args))
    report(problems, args.out)


if __name__ == "__main__":
    main()
