"""How many invented figures `grounded` flags, and how many true ones. No model is used.

    python benchmarks/quality/figures.py DATA [--split dev|test]

DATA holds `hotpotqa/`, `musique/` and `gsm8k/`. For each question a scripted agent makes five
searches, and then each claim is checked as its answer. The claims are written by the datasets'
authors; an invented one has a figure replaced by a random one of the same size.
"""

import argparse
import asyncio
import json
import random
import re
import tempfile
from collections import Counter
from pathlib import Path

from depute import Agent, run
from depute.models.scripted import ScriptedModel, call
from depute.research import DocumentSearch, Index, grounded

FIGURE = re.compile(r"(?<![\w.,/:-])\d+(?:,\d{3})*(?:\.\d+)?(?![\w/:-]|[.,]\d)")


def rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def altered(text, found, rng):
    """The text with one figure changed to a plausible one that it does not have, and that one."""
    value = float(found[0].replace(",", ""))
    spread = 15 if 1000 <= value <= 2030 and "," not in found[0] else max(5, value / 2)
    while True:
        new = str(max(2, round(value + rng.uniform(-spread, spread))))
        if new not in FIGURE.findall(text.replace(",", "")):
            return text[: found.start()] + new + text[found.end() :], new
        spread += 1


def from_sentence(sentence, title, rng):
    """Each case is its row of the table, its claim, the figures at stake, and whose passage."""
    if found := list(FIGURE.finditer(sentence)):
        yield "true: a source's sentence", sentence, [each[0] for each in found], title
        claim, new = altered(sentence, rng.choice(found), rng)
        yield "invented: swapped into a source's sentence", claim, [new], title
    share = rng.choice([str(rng.randint(2, 99)), f"{rng.uniform(2, 99):.1f}"])
    claim = f"{title} accounts for {share}% of the total."
    yield "invented: a percentage", claim, [share], title


def from_answer(question, answer, title, rng):
    if found := list(FIGURE.finditer(answer)):
        asked = re.sub(r"#\d|>>|\?", "", question).strip() + ": " if question else ""
        yield "true: an answer in other words", asked + answer, [each[0] for each in found], title
        claim, new = altered(answer, rng.choice(found), rng)
        yield "invented: swapped into such an answer", asked + claim, [new], title


def questions(data, name, split, rng):
    """Each question, its five searches, and its cases."""
    titles = {row["id"]: row["title"] for row in rows(data / name / "corpus.jsonl")}
    for row in rows(data / name / "questions.jsonl")[split == "test" :: 2]:
        cases = list(from_answer("", row["answer"], tuple(row["supporting_titles"]), rng))
        queries = [row["question"]]
        for each in row.get("supporting_sentences", ()):
            cases += from_sentence(each["text"].strip(), each["title"], rng)
        for step in row.get("decomposition", ()):
            title = titles[step["supporting_id"]]
            cases += from_answer(step["question"], step["answer"], title, rng)
            queries.append(f"{title} {step['question']}")
        queries += [*row["supporting_titles"], *(titles[each] for each in row["context_ids"])]
        yield row["question"], list(dict.fromkeys(queries))[:5], cases


def sums(data, split, rng):
    """GSM8K's worked solutions, whose problem is the only source.

    Only the second hundred of its test split are held out.
    """
    solutions = rows(data / "gsm8k" / ("test.jsonl" if split == "test" else "train.jsonl"))
    for row in solutions[100:200] if split == "test" else solutions:
        text = re.sub(r"<<.*?>>", "", row.get("solution", row["answer"]).partition("####")[0])
        if results := [each for each in FIGURE.finditer(text) if "=" in text[: each.start()][-3:]]:
            claim, new = altered(text, results[-1], rng)
            worked = "true: the result of a stated sum", text, [each[0] for each in results], ""
            yield row["question"], [worked, ("invented: a wrong result", claim, [new], "")]


async def check(task, index, queries, cases, tally, show):
    async def each_claim(ctx, _):
        for kind, claim, figures, title in cases:
            read = [c for c in ctx.citations if getattr(c, "title", "").startswith(title)]
            markers = "".join(f"[{c.id}]" for c in read if hasattr(c, "id"))
            for marked in (False, True)[: 1 + bool(markers)]:
                text = f"{claim.rstrip('.')} {markers}." if marked else claim
                notes = (await grounded(ctx, text)).partition("[Unverified")[2]
                listed = FIGURE.findall(re.sub(r"\[Derived.*", "", notes).replace(": ", " "))
                for figure in figures:
                    tally[kind, marked, figure in listed] += 1
                    if show and (figure in listed) == kind.startswith("true"):
                        print(f"{kind}: {figure} in {text!r}")

    tools = [DocumentSearch(index, results=5, size=900)] if index else []
    agent = Agent(tools=tools, validators=[each_claim], delegation=False, max_repairs=0)
    model = ScriptedModel([*(call("search", query=query) for query in queries), "Done."])
    with tempfile.TemporaryDirectory() as folder:
        result = await run(agent, task, model=model, run_dir=Path(folder, "run"))
    assert result.status == "completed", result.error


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    parser.add_argument("--show", action="store_true", help="print each mistake")
    args, rng, tally = parser.parse_args(), random.Random(0), Counter()
    for name in ("hotpotqa", "musique"):
        index = Index(args.data / name / "corpus.jsonl")
        for task, queries, cases in questions(args.data, name, args.split, rng):
            if cases:
                await check(task, index, queries, cases, tally, args.show)
    for task, cases in sums(args.data, args.split, rng):
        await check(task, None, [], cases, tally, args.show)
    print("| Figure | Flagged, with no marker | With a marker |\n|---|---|---|")
    for kind in sorted({kind for kind, _, _ in tally}):
        pairs = [(tally[kind, m, True], tally[kind, m, False]) for m in (False, True)]
        print(f"| {kind} |", " | ".join(f"{a} of {a + b}" if a + b else "" for a, b in pairs), "|")


if __name__ == "__main__":
    asyncio.run(main())
