"""What a map will take: the least, to check its limits, and a forecast from a few items."""

from dataclasses import dataclass, field
from itertools import islice

from depute.core.agent import Agent
from depute.core.errors import UsageError
from depute.core.limits import DEFAULT_LIMITS, Limits
from depute.core.messages import Usage
from depute.core.model import Model
from depute.journal.result import Result
from depute.mapping.items import Item, Items
from depute.mapping.output import Row
from depute.runtime import Throttle

_CALLS_PER_ITEM = 10
_CALLS_PER_ITEM_WITH_TOOLS = 50
_CHARACTERS_PER_CALL = 1000
_CHARACTERS_PER_TOKEN = 4
_MOST_CHARACTERS_PER_TOKEN = 8


@dataclass(frozen=True, slots=True)
class Estimate:
    """A forecast for all the items, from the `rows` of a few.

    Attributes:
        items: How many the whole job has.
        calls, input_tokens, output_tokens, seconds: What the whole job is expected to use.
        cost: In US dollars; `None` if the model has no known price.
        trial: The run of those few items. Pass its `run_dir` as `reuse` to keep their answers.
    """

    items: int
    calls: int
    input_tokens: int
    output_tokens: int
    cost: float | None
    seconds: float
    rows: list[Row]
    trial: Result = field(repr=False)


def default_calls(items: Items, agent: Agent, attempts: int = 1) -> int:
    """A call limit with room for repairs, tools and long items, which still stops a runaway."""
    works = agent.tools or agent.acting or agent.hooks or agent.specialists or agent.body
    each = _CALLS_PER_ITEM_WITH_TOOLS if works or items.files else _CALLS_PER_ITEM
    calls = len(items) * each + items.size // _CHARACTERS_PER_CALL
    return (DEFAULT_LIMITS.calls or 0) + calls * attempts


def check_limits(
    items: Items, task: str, limits: Limits, model: Model, throttle: Throttle | None
) -> None:
    """Raise `UsageError` for a limit that cannot fit, even if every first reply is right."""
    calls = len(items) - items.problems
    tokens = (items.size + calls * len(task)) // _MOST_CHARACTERS_PER_TOKEN + calls
    cost = calls * (model.price(Usage(tokens // calls, 1)) or 0)
    held = 1  # each running agent keeps a request back, to answer with at a limit
    needs = [
        ("calls", "--max-calls", limits.calls, calls + held),
        ("tokens", "--max-tokens", limits.tokens, tokens),
        ("dollars", "--max-cost", limits.cost, cost),
        ("seconds", "--timeout", limits.seconds, _paced(calls - 1, 0, throttle)),
    ]
    for unit, flag, limit, least in needs:
        if limit is not None and limit < least:
            raise UsageError(
                f"{len(items):,} items need at least {round(least, 4):,} {unit}, and the limit is "
                f"{limit:,}; raise {flag}, or try a few items with --dry-run"
            )


def sample(items: Items, count: int) -> list[Item]:
    """Items from all through the input, which may be sorted."""
    usable = len(items) - items.problems
    step = max(1, usable // count)
    spread = islice((item for item in items if not item.problem), step // 2, None, step)
    return list(islice(spread, count))


def forecast(
    items: Items,
    tried: list[Item],
    rows: list[Row],
    trial: Result,
    throttle: Throttle,
    serial: bool,
) -> Estimate:
    """Scale a trial up. A `serial` model takes one request at a time."""
    scale = (len(items) - items.problems) / len(tried)
    usage, calls = trial.usage, round(trial.model_calls * scale)
    # The items that were tried may be shorter or longer than the rest.
    other = (items.size - scale * sum(len(item.text) for item in tried)) / _CHARACTERS_PER_TOKEN
    read, written = (
        round(max(usage.input, usage.input * scale + other)),
        round(usage.output * scale),
    )
    cost = usage.cost * (read + written) / usage.tokens if usage.cost else None
    at_once = min(throttle.concurrency, len(tried))
    rounds = scale if serial else max(1, scale * at_once / throttle.concurrency)
    seconds = max(trial.seconds * rounds, _paced(calls, read + written, throttle))
    return Estimate(len(items), calls, read, written, cost, seconds, rows, trial)


def _paced(calls: int, tokens: int, throttle: Throttle | None) -> float:
    """The seconds that the rate limits alone ask for."""
    if not throttle:
        return 0
    rates = ((calls, throttle.requests_per_minute), (tokens, throttle.tokens_per_minute))
    return max((60 * amount / rate for amount, rate in rates if rate), default=0)
