"""Answer HotpotQA or MuSiQue questions with an embedded model, in several ways, and compare them.

    python benchmarks/quality/hotpotqa.py DATA/hotpotqa DATA/musique --out DIR

Each folder holds `questions.jsonl` and a `corpus.jsonl` of `{title, text}`. The first 20 questions
of each were used in development, and are left out. The same command again resumes. The smolagents
rows need `--smolagents`, the Python of a virtual environment with `smolagents[openai]`: they are
its CodeAgent, that with structured outputs, and its ToolCallingAgent, each with thinking off.
"""

import argparse
import asyncio
import json
import os
import sys
from functools import partial
from pathlib import Path

MODEL = "local:HuggingFaceTB/SmolLM3-3B"
DEVELOPMENT = 20
PLAIN_INSTRUCTIONS = """\
Answer the question from the passages. Copy the answer from them: only the name, date, number or \
short phrase that is asked for, or yes or no. Never write a whole sentence.

Example:
[Alder Bridge] The Alder Bridge, designed by Mona Reiss, opened on 4 May 1921.
Question: Who designed the Alder Bridge?
{"answer": "Mona Reiss"}"""
CLOSED_INSTRUCTIONS = 'Answer in a few words, as JSON, such as {"answer": "Mona Reiss"}.'
ANSWER = {"type": "object", "properties": {"answer": {"type": "string"}}, "required": ["answer"]}
PEER_INSTRUCTIONS = "Look the facts up with `search`, which needs no import, before you answer."
# The scorer's own wording, about "your last reply", makes the model leave out smolagents' format.
PEER_FORM = (
    "Call `search` first, for one fact at a time, and read what it returns. In a later step, give "
    "`final_answer` the answer alone: a name, a number, a few words, or yes or no."
)
MAX_OUTPUT, MAX_STEPS = 256, 4
PEERS = ("smolagents-code", "smolagents-structured", "smolagents-tools")
ROWS = ("plain", "default", "closed-book", "model-led", *PEERS)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--smolagents", metavar="PYTHON")
    parser.add_argument("--rows", nargs="*", choices=ROWS, default=ROWS, help="none only reports")
    parser.add_argument("--start", type=int, default=DEVELOPMENT, help="the first question's index")
    parser.add_argument("--count", type=int, default=10_000)
    args = parser.parse_args()
    rows = [row for row in args.rows if args.smolagents or row not in PEERS]
    asyncio.run(measure(args, rows))
    for data in args.data:
        report(args.out / data.name)


async def measure(args, rows):
    """Each question goes to every row before the next, so that a stopped run is still paired."""
    from depute.evals import Evaluation, evaluate, load_dataset
    from depute.evals.folders import is_evaluation

    agents = {(data, row): agent_for(args, data, row) for data in args.data for row in rows}
    tasks = {data: load_dataset(data / "questions.jsonl")[args.start :] for data in args.data}
    for count in range(1, min(args.count, max(map(len, tasks.values()))) + 1):
        for (data, row), agent in agents.items():
            out = args.out / data.name / row
            if not is_evaluation(out) or Evaluation(out).manifest["tasks"] <= count:
                await evaluate(agent, tasks[data][:count], out=out, scorer="f1", parallel=1)
        print(f"{count} of each done", file=sys.stderr)


def agent_for(args, data, row):
    from depute import Agent, Limits
    from depute.agents import AgentSpec
    from depute.research import DocumentSearch

    corpus = data / "corpus.jsonl"
    if row == "default":  # what `depute eval --docs CORPUS --model MODEL` runs
        return AgentSpec(model=args.model, docs=[str(corpus)])
    if row == "model-led":
        limits = Limits(steps=MAX_STEPS, depth=1)
        return Agent(model=args.model, tools=[DocumentSearch(corpus)], limits=limits)
    model = (peer if row in PEERS else script)(row, args, corpus)
    return Agent(model=model, instructions="", delegation=False)


def shown(passage):
    return f"[{passage.title}] {passage.text[:700]}"


def script(row, args, corpus):
    """The plain script: one search by words and one request. Closed book leaves out the search.

    It is wrapped as a model, so that it is scored and counted like the other rows.
    """
    from depute import Message, Model, Reply, Request
    from depute.models import resolve
    from depute.research import Index

    index, model = Index(corpus), resolve(args.model)

    class Script(Model):
        name = f"{row} on {args.model}"

        async def complete(self, request, on_delta=None):
            question = request.messages[0].content.strip()
            found = index.search(question, 5) if row == "plain" else []
            lines = [*map(shown, found), f"Question: {question}"]
            instructions = PLAIN_INSTRUCTIONS if found else CLOSED_INSTRUCTIONS
            asked = [Message("user", "\n".join(lines))]
            reply = await model.complete(Request(instructions, asked, output=ANSWER, max_output=48))
            text = reply.message.content
            answer = json.loads(text)["answer"] if reply.finish == "stop" else text
            return Reply(Message("assistant", answer or "unknown"), reply.usage)

    return Script()


def peer(row, args, corpus):
    """A whole run of smolagents as one reply, so that it is scored and counted like the others."""
    from depute import Message, Model, ModelError, Reply, Usage
    from depute.models.local import server, weights
    from depute.research import Index

    index = Index(corpus)

    class Smolagents(Model):
        name = f"{row} on {args.model}"

        async def open(self):
            found = await asyncio.to_thread(weights.find, args.model.partition(":")[2])
            self.server = await asyncio.to_thread(server.serve, found, 8192)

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
                return await self.converse(child, f"{request.messages[0].content}\n{PEER_FORM}")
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
                said = "\n".join(map(shown, index.search(heard["query"], 3))) or "Nothing found."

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
        extra_body={"chat_template_kwargs": {"enable_thinking": False}},
        client_kwargs={"timeout": 3600},
    )
    kind = {
        "smolagents-code": CodeAgent,
        "smolagents-structured": partial(CodeAgent, use_structured_outputs_internally=True),
        "smolagents-tools": ToolCallingAgent,
    }[given["row"]]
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
    print(f"\n## {out.name}\n")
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
    for b, a in [("plain", "closed-book"), *(("default", row) for row in ROWS if row != "default")]:
        if a in found and b in found:
            c = compare(found[a], found[b])
            difference = f"{c.difference:+.3f} ({c.low:+.3f} to {c.high:+.3f})"
            ratio = f"{c.b / c.a:.2f}" if c.a else "-"
            print(f"| {b} less {a} | {c.tasks} | {difference} | {ratio} |")


if __name__ == "__main__":
    sys.exit(as_peer() if sys.argv[1:] == ["--as-peer"] else main())
