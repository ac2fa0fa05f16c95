"""Measure `optimize` on banking77 or on receipts, beside the nearest example's label alone.

    python benchmarks/quality/optimize_prompts.py banking77 DATA OUT [--model SPEC]
    python benchmarks/quality/optimize_prompts.py receipts DATA OUT [--tune instructions]

DATA holds `banking77/{train,test}.jsonl` and `receipts/receipts.jsonl`, whose rows have `id`,
`text` and `answer`. Run the same command again to resume. After `--seconds` it stops, and reports
on the test tasks that both versions have finished.
"""

import argparse
import sys
from contextlib import suppress
from pathlib import Path
from statistics import fmean

from tuning_jobs import EMBEDDING_MODEL, Job, all_fields, banking77, nearest, receipts

from depute import LimitReached, Limits, UsageError
from depute.evals import Evaluation, compare
from depute.evals.fields import field_form
from depute.optimization import load_optimization, optimize_sync

JOBS = {
    "banking77": (banking77, {"examples": 6, "embedding_model": EMBEDDING_MODEL}),
    "receipts": (receipts, {"examples": 1}),
}


def report(job: Job, out: Path) -> None:
    record = load_optimization(out)
    for each in record.candidates:
        score = f"{each.validation.score:.0%}" if each.validation else f"batch {each.batch}"
        print(f"candidate {each.number} ({each.note or 'the original'}): validation {score}")
    count = len(job.test)
    if record.best is not None:
        with suppress(UsageError):  # the test has not got far enough
            folders = [
                out / "work" / record.candidates[n].folder / "test" for n in (0, record.best)
            ]
            change = compare(*folders)
            count = change.tasks
            print(
                f"{count} test tasks: {change.a:.1%} before, {change.b:.1%} with candidate "
                f"{record.best}; {100 * change.difference:+.1f} points "
                f"(paired 95% interval {100 * change.low:+.1f} to {100 * change.high:+.1f})"
            )
            for summary in (Evaluation(folder).summary for folder in folders):
                print(f"  {summary['attempts']} attempts: tokens {summary['tokens']}")
            if "company" in job.test[0].answer:
                report_by_shop(job, folders)
    for name, model in {"shared letters": None, "embeddings": EMBEDDING_MODEL}.items():
        right = fmean(nearest(job._replace(test=job.test[:count]), model))
        print(f"{count} test tasks: {right:.1%} by the nearest example's label ({name})")


def report_by_shop(job: Job, folders: list[Path]) -> None:
    """An example from the same shop shows two of the four fields."""
    shops = {field_form(task.answer["company"]) for task in job.train}
    before, after = (Evaluation(folder).scores() for folder in folders)
    for is_known, name in ((True, "a shop in the pool"), (False, "another shop")):
        tasks = (t for t in job.test if (field_form(t.answer["company"]) in shops) == is_known)
        ids = [task.id for task in tasks if task.id in after]
        right = [round(sum(scores[each] for each in ids)) for scores in (before, after)]
        print(f"  {len(ids)} from {name}: {right[0]} right before, {right[1]} after")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--model", default="local:HuggingFaceTB/SmolLM3-3B")
    parser.add_argument("--tune", default="examples", choices=["examples", "instructions"])
    parser.add_argument("--choose", default="similar", choices=["similar", "fixed"])
    parser.add_argument("--no-embeddings", action="store_true", help="compare by shared letters")
    parser.add_argument(
        "--validation", type=int, help="fewer tasks (than 20 requests or 8 receipts)"
    )
    parser.add_argument("--test", type=int, help="fewer tasks (than 200 requests or 60 receipts)")
    parser.add_argument("--rounds", type=int, default=3, help="rewrites of the instructions")
    parser.add_argument("--seconds", type=float, help="stop after so long")
    args = parser.parse_args()
    load, settings = JOBS[args.job]
    job = load(args.data)
    job = job._replace(validation=job.validation[: args.validation], test=job.test[: args.test])
    if args.no_embeddings or (args.tune, args.choose) != ("examples", "similar"):
        settings = settings | {"embedding_model": None}
    with suppress(LimitReached):
        optimize_sync(
            job.agent,
            job.train,
            validation=job.validation,
            test=job.test,
            out=args.out,
            model=args.model,
            scorer=all_fields,
            tune=args.tune,
            choose=args.choose,
            rounds=args.rounds,
            total=Limits(seconds=args.seconds),
            on_progress=lambda at: at.done % 10 or print(at, file=sys.stderr),
            **settings,
        )
    report(job, args.out)


if __name__ == "__main__":
    main()
