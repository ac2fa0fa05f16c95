"""Compare two evaluations on the tasks that both have."""

from dataclasses import asdict, dataclass
from statistics import fmean

from depute.core.errors import UsageError
from depute.core.messages import Json, as_text
from depute.evals.attempts import Attempt
from depute.evals.folders import Evaluation
from depute.evals.intervals import paired_interval, sign_test
from depute.journal.folders import StrPath


@dataclass(frozen=True, slots=True)
class Comparison:
    """How B did against A.

    Attributes:
        tasks: How many tasks both have scored.
        a, b: The mean scores of A and B on those tasks.
        difference: B's score less A's; `low` to `high` is its paired 95% interval.
        p_value: Of a two-sided sign test on the tasks that changed.
        better: The ids of the tasks where B scored more, the greatest change first.
        worse: The ids of the tasks where B scored less, the greatest change first.
        only_a: How many tasks were left out because B has no score for them.
        only_b: How many tasks were left out because A has no score for them.
    """

    tasks: int
    a: float
    b: float
    difference: float
    low: float
    high: float
    p_value: float
    better: list[str]
    worse: list[str]
    only_a: int
    only_b: int

    def to_dict(self) -> dict[str, Json]:
        """The object that `depute compare --json` prints."""
        return asdict(self)


def compare(a: Evaluation | StrPath, b: Evaluation | StrPath) -> Comparison:
    """Pair the tasks of two evaluations, or of their folders, by id."""
    a, b = (each if isinstance(each, Evaluation) else Evaluation(each) for each in (a, b))
    _check_alike(a, b)
    first, second = a.scores(), b.scores()
    changes = {name: second[name] - first[name] for name in sorted(first.keys() & second.keys())}
    if not changes:
        raise UsageError(f"{a.folder} and {b.folder} have no scored task in common")
    ranked = sorted(changes, key=lambda name: -abs(changes[name]))
    better = [name for name in ranked if changes[name] > 1e-9]
    worse = [name for name in ranked if changes[name] < -1e-9]
    low, high = paired_interval(list(changes.values()))
    return Comparison(
        tasks=len(changes),
        a=fmean(first[name] for name in changes),
        b=fmean(second[name] for name in changes),
        difference=fmean(changes.values()),
        low=low,
        high=high,
        p_value=sign_test(len(better), len(worse)),
        better=better,
        worse=worse,
        only_a=len(first) - len(changes),
        only_b=len(second) - len(changes),
    )


def _check_alike(a: Evaluation, b: Evaluation) -> None:
    if (one := a.manifest["scorer"]) != (other := b.manifest["scorer"]):
        raise UsageError(
            f"{a.folder} was scored by {one} and {b.folder} by {other}; use one scorer, "
            "which --retry-failed applies to the answers that a folder has"
        )
    questions = {attempt.id: _posed(attempt) for attempt in a.attempts()}
    for attempt in b.attempts():
        if questions.get(attempt.id, _posed(attempt)) != _posed(attempt):
            raise UsageError(
                f"task {attempt.id} has another question or right answer in {a.folder} than in "
                f"{b.folder}; compare evaluations of one dataset"
            )


def _posed(attempt: Attempt) -> int:
    return hash((attempt.question, as_text(attempt.expected)))
