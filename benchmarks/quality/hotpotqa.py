"""Answer HotpotQA questions with the embedded model, in several ways, and compare them.

    python benchmarks/quality/hotpotqa.py DATA --out DIR --smolagents VENV/bin/python

DATA holds `questions.jsonl` and a `corpus.jsonl` of `{title, text}`. VENV is a virtual environment
with `smolagents[openai]`; without it, those rows are left out. Every row has the same model server,
questions, wording, search tool, greedy decoding and limits. The same command again goes on where
it stopped, and it exits with 3 while anything is left.
"""

import argparse
import asyncio
import json
import os
import sys
import time
from pathlib import Path
from types import SimpleNamespace

ANSWER_FORMAT = "Give only the answer, in a few words."
PEER_INSTRUCTIONS = "Look the facts up with `search`, which needs no import, before you answer."
MAX_OUTPUT, MAX_STEPS = 256, 3
ROWS = ("closed-book", "single", "tree", "smolagents-code", "smolagents-tools")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--smolagents", metavar="PYTHON")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--start", type=int, default=0, help="the first question's index")
    parser.add_argument("--count", type=int, default=30)
    parser.add_argument("--seconds", type=float, help="stop after so long")
    parser.add_argument("--parallel", type=int, default=1, help="questions at once")
    args = parser.parse_args()
    rows = [row for row in args.rows if args.smolagents or not row.startswith("smolagents")]
    finished = asyncio.run(measure(args, rows))
    report(args.out)
    return 0 if finished else 3


async def measure(args, rows):
    from depute import Agent, Limits, Message
    from depute.evals import evaluate, load_dataset
    from depute.models import resolve
    from depute.research import DocumentSearch

    tasks = load_dataset(args.data / "questions.jsonl")[args.start : args.start + args.count]
    search = DocumentSearch([args.data / "corpus.jsonl"])
    model = resolve("local", temperature=0, max_output=MAX_OUTPUT)
    agents = {
        "closed-book": Agent(model=model, instructions="", delegation=False),
        "single": Agent(model=model, tools=[search], delegation=False),
        "tree": Agent(model=model, tools=[search]),
    }
    end = args.seconds and time.monotonic() + args.seconds
    for row in rows:
        if end and time.monotonic() >= end - 1:
            return False
        evaluation = await evaluate(
            agents.get(row) or Agent(model=peer(row, args, search), delegation=False),
            tasks,
            out=args.out / row,
            scorer="f1",
            # In the task itself, which is the one place that every row has.
            answer_format="",
            make_message=lambda task: Message("user", f"{task.question}\n{ANSWER_FORMAT}"),
            parallel=args.parallel,
            limits=Limits(steps=MAX_STEPS, depth=1),
            total=Limits(seconds=end and end - time.monotonic()),
            on_progress=lambda at, row=row: print(f"{row}: {at.done}/{at.total}", file=sys.stderr),
        )
        if evaluation.summary["unfinished"]:
            return False
    return True


def peer(row, args, search):
    """A whole run of smolagents as one reply, so that it is scored and counted like the others."""
    from depute import Message, Model, ModelError, Reply, Usage
    from depute.models.local import server, weights

    uncited = SimpleNamespace(cite=lambda citation: None, keep=lambda data: "")

    class Smolagents(Model):
        name = row

        async def open(self):
            self.server = await asyncio.to_thread(lambda: server.serve(weights.find(""), 8192))

        async def complete(self, request, on_delta=None):
            with (args.out / f"{row}.log").open("a") as log:
                child = await asyncio.create_subprocess_exec(
                    *(args.smolagents, __file__, "--as-peer"),
                    stdin=asyncio.subprocess.PIPE,
                    stdout=asyncio.subprocess.PIPE,
                    stderr=log,
                    env=os.environ
                    | {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_OFFLINE": "1", "NO_PROXY": "*"},
                )
            try:
                return await self.converse(child, request.messages[0].content)
            finally:
                if child.returncode is None:
                    child.kill()
                await child.wait()

        async def converse(self, child, task):
            said = {"row": row, "task": task, "url": self.server.address, "key": self.server.key}
            while True:
                child.stdin.write(json.dumps(said).encode() + b"\n")
                if not (line := await child.stdout.readline()):
                    raise ModelError(f"smolagents crashed; see {row}.log")
                if "query" not in (heard := json.loads(line)):
                    return Reply(Message("assistant", heard["answer"]), Usage(*heard["tokens"]))
                said = await search.search(uncited, heard["query"])

    return Smolagents()


def as_peer():
    """The child process, in smolagents' own environment. It asks its parent to search."""
    channel, sys.stdout = sys.stdout, sys.stderr
    from smolagents import CodeAgent, OpenAIModel, ToolCallingAgent, tool

    @tool
    def search(query: str) -> str:
        """Search the documents.

        Args:
            query: The names and key words to look for.
        """
        print(json.dumps({"query": str(query)}), file=channel, flush=True)
        return json.loads(input())

    given = json.loads(input())
    model = OpenAIModel(
        "local",
        api_base=f"{given['url']}/v1",
        api_key=given["key"],
        flatten_messages_as_text=True,
        temperature=0,
        max_tokens=MAX_OUTPUT,
    )
    kind = CodeAgent if given["row"] == "smolagents-code" else ToolCallingAgent
    agent = kind(tools=[search], model=model, max_steps=MAX_STEPS, instructions=PEER_INSTRUCTIONS)
    result = agent.run(given["task"], return_full_result=True)
    used = [step["token_usage"] for step in result.steps if step.get("token_usage")]
    tokens = [sum(usage[side] for usage in used) for side in ("input_tokens", "output_tokens")]
    print(json.dumps({"answer": str(result.output), "tokens": tokens}), file=channel, flush=True)


def report(out):
    from depute.evals import Evaluation, compare
    from depute.evals.folders import is_evaluation

    found = {row: Evaluation(out / row) for row in ROWS if is_evaluation(out / row)}
    found = {row: each for row, each in found.items() if each.score is not None}
    print("| Row | Questions | Failed | F1 (95%) | Exact | Tokens in / out, each | Seconds, each |")
    print("|---|---|---|---|---|---|---|")
    for row, evaluation in found.items():
        s = evaluation.summary
        count, (low, high) = s["attempts"], s["interval"]
        tokens = " / ".join(f"{total / count:,.0f}" for total in s["tokens"].values())
        print(
            f"| {row} | {count} | {s['failed']} | {s['score']:.3f} ({low:.3f} to {high:.3f}) "
            f"| {s['metrics'].get('exact', 0):.3f} | {tokens} | {s['seconds']['mean']:.0f} |"
        )
    print("\n| Pair | Questions | Difference in F1 (paired, 95%) | Ratio |\n|---|---|---|---|")
    pairs = [("single", "closed-book"), ("tree", "single")]
    for b, a in pairs + [(ours, theirs) for theirs in ROWS[3:] for ours in ("single", "tree")]:
        if a in found and b in found:
            c = compare(found[a], found[b])
            difference = f"{c.difference:+.3f} ({c.low:+.3f} to {c.high:+.3f})"
            ratio = f"{c.b / c.a:.2f}" if c.a else "-"
            print(f"| {b} less {a} | {c.tasks} | {difference} | {ratio} |")


if __name__ == "__main__":
    sys.exit(as_peer() if sys.argv[1:] == ["--as-peer"] else main())
