"""Count customers' requests by topic (banking77), in one file that is longer than the window.

Usage: python benchmarks/quality/counting.py BANKING77/test.jsonl FOLDER --model SPEC

The first 300 requests become a text file, one on each line. A topic's true count is that of its
intents. Four methods answer each question:

- `depute`: what `depute run --file` does by default, with a window of 4,096 tokens;
- `what fits`: one agent with the same model, and the first 12,000 characters;
- `labels of what fits`: no model, only the true count in those characters;
- `keywords`: no model, only a search for the words of the question.

Run the same command again to resume. Try prompts on train.jsonl with `--development`, which asks
about other topics. An answer without a count has the count 0.
"""

import argparse
import asyncio
import json
import re
from collections import defaultdict
from pathlib import Path
from statistics import mean
from typing import Any

from depute import Agent, Message, Result, resume, run
from depute.agents import AgentSpec
from depute.documents import attach

# What the question says, a pattern for the intents that count, and one for the keywords.
TOPICS = [
    ("topping up an account", r"top_up|topping_up", r"top(ped|ping)?[- ]?up"),
    (
        "ATMs or cash withdrawals",
        r"atm_|cash_withdrawal|card_swallowed|cash_received",
        r"\batm|cash|withdr",
    ),
    ("verifying identity", r"verify_(my_)?identity", r"verif|identi"),
    ("exchange rates or exchanging currency", r"exchange|fiat_currency", r"exchang|currenc"),
]
DEVELOPMENT_TOPICS = [
    ("transfers", r"transfer|beneficiary|receiving_money", r"transfer"),
    ("a PIN or a passcode", r"_pin|pin_|passcode|get_physical_card", r"\bpin\b|passcode"),
    ("virtual or disposable cards", r"virtual|disposable", r"virtual|disposable"),
]
FORM = "Give your answer as one whole number."
WHAT_FITS = 12_000


async def answered(agent: Agent, task: Message, folder: Path, spec: AgentSpec) -> Result:
    if folder.exists():
        return await resume(agent, folder, **spec.options())
    return await run(agent, task, run_dir=folder, **spec.options())


def count_in(answer: Any, total: int) -> int:
    """The first number that is not the number of requests."""
    numbers = (int(each) for each in re.findall(r"\b\d+\b", str(answer or "").replace(",", "")))
    return next((number for number in numbers if number != total), 0)


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("requests", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="local")
    parser.add_argument("--base-url")
    parser.add_argument("--count", type=int, default=300, help="requests in the file")
    parser.add_argument("--window", type=int, default=4096)
    parser.add_argument("--questions", type=int, default=len(TOPICS))
    parser.add_argument("--parallel", type=int, default=1, help="requests at once")
    parser.add_argument("--development", action="store_true")
    args = parser.parse_args()
    rows = [json.loads(line) for line in args.requests.read_text("utf-8").splitlines()]
    rows = rows[: args.count]
    args.folder.mkdir(parents=True, exist_ok=True)
    file = args.folder / "requests.txt"
    file.write_text("".join(" ".join(row["text"].split()) + "\n" for row in rows), "utf-8")
    spec = AgentSpec(
        model=args.model,
        base_url=args.base_url,
        context_window=args.window,
        temperature=0,
        max_output=200,
        concurrency=args.parallel,
        files=[file],
    )
    errors: defaultdict[str, list[int]] = defaultdict(list)
    fitting = rows[: file.read_text("utf-8")[:WHAT_FITS].count("\n")]
    topics = (DEVELOPMENT_TOPICS if args.development else TOPICS)[: args.questions]
    for number, (topic, intents, keywords) in enumerate(topics):
        question = f"How many of these requests are about {topic}? {FORM}"
        true, seen = (
            sum(bool(re.search(intents, r["answer"])) for r in x) for x in (rows, fitting)
        )
        counts = {"keywords": sum(bool(re.search(keywords, r["text"], re.I)) for r in rows)}
        counts["labels of what fits"] = seen
        print(f"{topic}: {true} true; {counts}", flush=True)
        for name, agent, task in (
            ("depute", spec.build(), spec.task(question)),
            ("what fits", Agent(delegation=False), attach(question, [file], limit=WHAT_FITS)),
        ):
            result = await answered(agent, task, args.folder / f"{number} {name}", spec)
            counts[name] = count_in(result.answer, len(rows))
            spent = f"{result.model_calls} calls, {result.usage.tokens:,} tokens"
            said = repr(result.answer or result.error)[:150]
            print(f"  {name}: {counts[name]} ({spent}, {result.seconds:.0f} s) {said}", flush=True)
        for name, count in counts.items():
            errors[name].append(abs(count - true))
        means = ", ".join(f"{name} {mean(each):.1f}" for name, each in errors.items())
        print(f"mean absolute error over {number + 1} questions: {means}", flush=True)


if __name__ == "__main__":
    asyncio.run(main())
