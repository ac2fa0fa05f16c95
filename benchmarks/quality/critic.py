"""How well the critic tells wrong GSM8K solutions from right ones.

    python benchmarks/quality/critic.py DATA/gsm8k OUT.jsonl [--count 60] [--model local]

Half of the sample is right and half wrong, each for another problem. A scripted agent gives the
solution as its answer, and the critic lets it stand or sends it back. The script goes on from the
verdicts that are in OUT.jsonl.
"""

import argparse
import asyncio
import json
import random
import re
import tempfile
import time
from pathlib import Path

from depute import Agent, run
from depute.agents import Critic
from depute.evals.intervals import interval
from depute.models import ScriptedModel, resolve


def read(path: Path) -> list[dict]:
    lines = path.read_text("utf-8").splitlines() if path.exists() else []
    return [json.loads(line) for line in lines]


def sample(data: Path, count: int) -> list[dict]:
    """Wrong and right in turn, so that any first part of it is balanced too."""
    questions = {row["id"]: row["question"] for row in read(data / "test.jsonl")}
    solutions, chosen = read(data / "model_solutions.jsonl"), {}
    random.Random(0).shuffle(solutions)
    for row in solutions:
        if row["id"] not in chosen and row["is_correct"] == len(chosen) % 2:
            chosen[row["id"]] = row | {"question": questions[row["id"]]}
    return list(chosen.values())[:count]


async def judge(cases: list[dict], args: argparse.Namespace) -> None:
    model, began = resolve(args.model, temperature=0, max_output=256), time.monotonic()
    agent = Agent(delegation=False, hooks=[Critic(rounds=1, model=model)], max_repairs=0)
    left = iter(cases)

    async def work() -> None:
        for case in left:
            if time.monotonic() - began >= args.seconds:
                return
            solution = re.sub(r"<<.*?>>", "", case["solution"])  # calculator marks
            with tempfile.TemporaryDirectory() as folder:
                solver = ScriptedModel([solution, solution])
                started = run(agent, case["question"], model=solver, run_dir=folder)
                said = [event.to_dict() async for event in started]
            verdicts = [e for e in said if e["type"] == "model_replied" and "critic" in e["slot"]]
            row = {
                "id": case["id"],
                "wrong": not case["is_correct"],
                "sent_back": any(e["type"] == "answer_reviewed" for e in said),
                "no_verdict": any(e["type"] == "notice" for e in said),
                "said": [e["message"].get("content") for e in verdicts],
            }
            with args.out.open("a", encoding="utf-8") as file:
                print(json.dumps(row), file=file)

    await asyncio.gather(*(work() for _ in range(args.parallel)))


def report(rows: list[dict]) -> None:
    shares = {
        "precision (wrong, of those sent back)": [r["wrong"] for r in rows if r["sent_back"]],
        "recall (sent back, of the wrong)": [r["sent_back"] for r in rows if r["wrong"]],
        "false alarms (sent back, of the right)": [r["sent_back"] for r in rows if not r["wrong"]],
        "no verdict": [r["no_verdict"] for r in rows],
    }
    for name, hits in shares.items():
        low, high = interval(hits) if hits else (0, 1)
        print(f"{name}: {sum(hits)}/{len(hits)} ({low:.0%} to {high:.0%})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder that holds model_solutions.jsonl")
    parser.add_argument("out", type=Path)
    parser.add_argument("--count", type=int, default=60)
    parser.add_argument("--model", default="local")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="0 only reports")
    parser.add_argument("--parallel", type=int, default=1, help="cases at once")
    args = parser.parse_args()
    judged = {row["id"] for row in read(args.out)}
    cases = [case for case in sample(args.data, args.count) if case["id"] not in judged]
    if cases and args.seconds:
        asyncio.run(judge(cases, args))
    report(read(args.out))


if __name__ == "__main__":
    main()
