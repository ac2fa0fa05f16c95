"""Count the totals and dates that `Map` reads rightly from receipts (ICDAR 2019 SROIE).

Usage: python benchmarks/quality/receipts.py RECEIPTS.jsonl FOLDER --model SPEC

A row of the file has `id`, `text`, and `answer` with `date` and `total`. Rows 101 to 200 are for
measuring; try prompts on others, with `--start 0`. Run the same command again to resume, or
with a larger `--count` to add receipts. A failed row counts as wrong.
"""

import argparse
import json
import re
from pathlib import Path

from pydantic import BaseModel, Field

from depute import Agent, Throttle
from depute.mapping import Map, Quoted, Row

TASK = (
    "Read this shop receipt. Give its date as printed, without the time. Then give the final total "
    "that the customer owed, with tax and after rounding. That is on a line such as TOTAL, NET "
    "TOTAL or ROUNDED TOTAL. It is not the CASH handed over, the CHANGE, a subtotal or the tax."
)


class Receipt(BaseModel):
    date: Quoted[str] = Field(description="The day, month and year alone, with no time.")
    total: Quoted[float]


def is_right(row: Row, label: dict[str, str]) -> tuple[bool, bool]:
    """The total to the cent, and the date as printed but for spaces and case."""
    if not row.answer:
        return False, False
    amount = re.search(r"-?\d*\.?\d+", label["total"].replace(",", ""))
    total = bool(amount) and abs(row.answer.total - float(amount[0])) < 0.005
    return total, "".join(row.answer.date.upper().split()) == "".join(label["date"].upper().split())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("receipts", type=Path)
    parser.add_argument("folder", type=Path, help="the run's folder")
    parser.add_argument("--model", default="local")
    parser.add_argument("--start", type=int, default=100)
    parser.add_argument("--count", type=int, default=100)
    args = parser.parse_args()
    lines = args.receipts.read_text("utf-8").splitlines()[args.start :][: args.count]
    receipts = [json.loads(line) for line in lines]
    labels = {receipt["id"]: receipt["answer"] for receipt in receipts}
    scores: list[tuple[bool, bool]] = []

    def score(row: Row) -> None:
        if row.status != "pending":
            scores.append(is_right(row, label := labels[row.id]))
            wanted = f"{label['date']}, {label['total']}"
            print(f"{row.id}: {scores[-1]} {row.answer or row.error}; label {wanted}", flush=True)

    agent = Agent("item", delegation=False)
    job = Map(receipts, TASK, schema=Receipt, columns=["text"], agent=agent, on_row=score)
    options = {"model": args.model, "throttle": Throttle(1)}
    begun = args.folder.exists()
    run = job.resume(args.folder, **options) if begun else job.run(run_dir=args.folder, **options)
    try:
        result = run.sync()
        print(f"{result.status}: {result.model_calls} calls, {result.usage.tokens:,} tokens")
    finally:
        totals, dates = (sum(each[at] for each in scores) for at in (0, 1))
        print(f"of {len(scores)} receipts: {totals} totals and {dates} dates right")


if __name__ == "__main__":
    main()
