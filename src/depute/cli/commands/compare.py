"""Compare two evaluations, task by task."""

import argparse
import json
from collections.abc import Iterable

from depute.cli.output import one_line
from depute.core.messages import as_text
from depute.evals import Attempt, Evaluation, compare
from depute.evals.report import comparison_lines

_MOST_SHOWN = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("a", metavar="A", help="the folder of the baseline's evaluation")
    parser.add_argument("b", metavar="B", help="the folder of the variant's")
    parser.add_argument(
        "--json", action="store_true", help="print one object, with every changed task"
    )


def main(args: argparse.Namespace) -> int:
    a, b = Evaluation(args.a), Evaluation(args.b)
    comparison = compare(a, b)
    if args.json:
        print(json.dumps(comparison.to_dict(), indent=2))
        return 0
    print(aligned(comparison_lines(comparison)))
    for title, names in (("Better", comparison.better), ("Worse", comparison.worse)):
        if shown := names[:_MOST_SHOWN]:
            before, after = _attempts(a, shown), _attempts(b, shown)
            print(f"\n{title} in B:")
            print(aligned((f"  {name}", _flip(before[name], after[name])) for name in shown))
        if len(names) > len(shown):
            print(f"  and {len(names) - len(shown):,} more, which --json lists")
    return 0


def aligned(lines: Iterable[tuple[str, str]]) -> str:
    """Labels and texts in two columns."""
    rows = [("  " * label.startswith(" ") + one_line(label, 40), text) for label, text in lines]
    width = max(len(label) for label, _ in rows)
    return "\n".join(f"{label:<{width}}  {one_line(text, 240)}" for label, text in rows)


def _attempts(evaluation: Evaluation, names: list[str]) -> dict[str, list[Attempt]]:
    found: dict[str, list[Attempt]] = {name: [] for name in names}
    for attempt in evaluation.attempts():
        found.get(attempt.id, []).append(attempt)
    return found


def _flip(before: list[Attempt], after: list[Attempt]) -> str:
    return f"{_shown(before)} -> {_shown(after)}; expected {_quoted(before[0].expected)}"


def _shown(attempts: list[Attempt]) -> str:
    if len(attempts) > 1:
        return f"{sum(each.score or 0 for each in attempts):g} of {len(attempts)}"
    return "failed" if attempts[0].outcome == "failed" else _quoted(attempts[0].answer)


def _quoted(value: object) -> str:
    return f'"{one_line(as_text(value), 40)}"'
