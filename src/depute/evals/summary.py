"""Sum attempts up in one pass, keeping only a few numbers of each."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

from depute.core.messages import Json
from depute.evals.attempts import Attempt
from depute.evals.intervals import interval, pass_at

_SUMMED = (
    *("model_calls", "input_tokens", "output_tokens", "cost"),
    *("judge_calls", "judge_tokens", "judge_cost"),
    *("overcommitted", "undercommitted", "replies", "rejected", "mended"),
)
_MOST_ERRORS = 5
WITH_SHARES = ("f1", "fanoutqa")
"""Scorers whose metrics are shares of the attempts, in which a failure counts as 0."""


class _Sample(NamedTuple):
    number: int
    score: float
    vote: int | None


def task_scores(attempts: Iterable[Attempt]) -> dict[str, float]:
    scores = defaultdict(list)
    for attempt in attempts:
        if attempt.score is not None:
            scores[attempt.id].append(attempt.score)
    return {name: fmean(each) for name, each in scores.items()}


def summarise(manifest: dict[str, Json], attempts: Iterable[Attempt]) -> dict[str, Json]:
    tally = _Tally()
    for attempt in attempts:
        tally.add(attempt)
    count, sums = tally.outcomes.total(), tally.sums
    means = {name: fmean(s.score for s in each) for name, each in tally.samples.items()}
    scored = sum(map(len, tally.samples.values()))
    counts = (
        dict.fromkeys(tally.metrics, scored)
        if manifest["scorer"] in WITH_SHARES
        else tally.measured
    )
    return {
        **{key: manifest[key] for key in ("format", "dataset", "scorer", "tasks", "samples")},
        "attempts": count,
        "unfinished": manifest["tasks"] * manifest["samples"] - count,
        **_score(list(means.values())),
        **{name: tally.outcomes[name] for name in ("correct", "wrong", "failed", "unscored")},
        "metrics": {name: total / counts[name] for name, total in tally.metrics.items()},
        "by_level": _groups(tally.levels, means),
        "by_category": _groups(tally.categories, means),
        **_over_samples(tally.samples.values(), manifest["samples"]),
        "model_calls": sums["model_calls"],
        "tokens": {"input": sums["input_tokens"], "output": sums["output_tokens"]},
        "cost": sums["cost"],
        "judge": {name: sums[f"judge_{name}"] for name in ("calls", "tokens", "cost")},
        "seconds": _spread(tally.seconds),
        "agents": _spread(tally.sizes),
        "depths": {str(depth): n for depth, n in sorted(tally.depths.items())},
        "sizes": {str(size): n for size, n in sorted(Counter(tally.sizes).items())},
        "overcommitment": sums["overcommitted"] / (count or 1),
        "undercommitment": sums["undercommitted"] / (count or 1),
        "repair_rate": sums["rejected"] / (sums["replies"] or 1),
        "mend_rate": sums["mended"] / (sums["replies"] or 1),
        "errors": [{"error": e, "count": n} for e, n in tally.errors.most_common(_MOST_ERRORS)],
    }


class _Tally:
    def __init__(self) -> None:
        self.outcomes: Counter[str] = Counter()
        self.errors: Counter[str] = Counter()
        self.depths: Counter[int] = Counter()
        self.sums: dict[str, float] = dict.fromkeys(_SUMMED, 0)
        self.metrics: dict[str, float] = defaultdict(float)
        self.measured: Counter[str] = Counter()
        self.seconds: list[float] = []
        self.sizes: list[int] = []
        self.samples: dict[str, list[_Sample]] = defaultdict(list)
        self.levels: dict[str, set[str]] = defaultdict(set)
        self.categories: dict[str, set[str]] = defaultdict(set)

    def add(self, attempt: Attempt) -> None:
        failed = attempt.outcome == "failed"
        self.outcomes[attempt.outcome] += 1
        self.depths[attempt.depth] += 1
        self.seconds.append(attempt.seconds)
        self.sizes.append(attempt.agents)
        for name in _SUMMED:
            self.sums[name] += getattr(attempt, name)
        if failed:
            self.errors[attempt.error[:200]] += 1
        if attempt.score is None:
            return
        vote = None if failed or not attempt.vote else hash(attempt.vote)
        self.samples[attempt.id].append(_Sample(attempt.sample, attempt.score, vote))
        for name, value in attempt.metrics.items():
            self.metrics[name] += value
            self.measured[name] += 1
        for label, groups in ((attempt.level, self.levels), (attempt.category, self.categories)):
            if label:
                groups[label].add(attempt.id)


def _score(scores: list[float]) -> dict[str, Json]:
    if not scores:
        return {"score": None, "interval": None}
    return {"score": fmean(scores), "interval": list(interval(scores))}


def _groups(members: dict[str, set[str]], means: dict[str, float]) -> dict[str, Json]:
    return {
        label: {"tasks": len(names), **_score([means[name] for name in names])}
        for label, names in sorted(members.items())
    }


def _over_samples(tasks: Iterable[list[_Sample]], samples: int) -> dict[str, Json]:
    """pass@k and the majority vote, over the tasks that have all their samples."""
    whole = [each for each in tasks if len(each) == samples]
    right = Counter(sum(sample.score == 1 for sample in each) for each in whole)
    return {
        "pass_at": {
            str(k): sum(n * pass_at(k, samples, r) for r, n in right.items()) / len(whole)
            for k in range(1, samples + 1)
            if whole
        },
        "majority": fmean(map(_majority, whole)) if whole and samples > 1 else None,
    }


def _majority(samples: list[_Sample]) -> float:
    """The score of the commonest answer. A tie goes to the earliest sample; failures abstain."""
    votes = Counter(sample.vote for sample in samples if sample.vote is not None)
    return min(samples, key=lambda sample: (-votes.get(sample.vote or 0, 0), sample.number)).score


def _spread(values: Sequence[float]) -> dict[str, float]:
    ordered = sorted(values) or [0]
    ranks = {"median": 0.5, "p95": 0.95, "max": 1}
    at = {name: ordered[math.ceil(share * len(ordered)) - 1] for name, share in ranks.items()}
    return {"mean": fmean(ordered), **at}
