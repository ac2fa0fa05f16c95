"""SmolLM2-135M teaches itself to chain two calls, with hints and without.

    python examples/self_training/learn.py OUT
    python examples/self_training/learn.py OUT --no-hints

Run a command again to go on after a stop; `depute serve --runs OUT` shows the curves.
"""

import argparse
import json
import sys
from functools import partial
from pathlib import Path

import office

from depute import Limits, Model, Reply, Request
from depute.models import resolve
from depute.training import LoRA, Progress, Training, train_sync

CALLS = 2


class Constrained(Model):
    """Holds a model to the task's form: two turns of one call, no tool twice, then one line.

    Left alone, the 135M model answers in prose. The tools, their order, the arguments and
    the answer are still its choice, and the rule is the same before and after training.
    """

    def __init__(self, spec: str, **settings) -> None:
        self.name, self._settings = spec, settings
        self._by_grammar: dict[str, Model] = {}

    async def complete(self, request: Request, on_delta=None) -> Reply:
        if (rules := grammar(request)) not in self._by_grammar:
            extra = {"grammar": rules}
            self._by_grammar[rules] = resolve(self.name, extra=extra, **self._settings)
        return await self._by_grammar[rules].complete(request, on_delta)


def grammar(request: Request) -> str:
    used = [call.name for message in request.messages for call in message.calls]
    if len(used) >= CALLS:
        return "%llguidance {}\nstart: /[A-Za-z0-9][A-Za-z0-9 ',:]{0,90}\\.?/\n"
    heads = [
        json.dumps(f'<tool_call>[{{"name": "{tool.name}", "arguments": {{"{parameter}": "')
        for tool in request.tools
        for parameter in tool.parameters["properties"]
        if tool.name not in used
    ]
    tail = json.dumps('"}}]</tool_call>')
    return f"%llguidance {{}}\nstart: ({' | '.join(heads)}) /[A-Za-z]{{1,16}}/ {tail}\n"


def options_for(spec: str, changes: dict) -> dict:
    return {"model": Constrained(spec, max_output=96, **changes)}


def show(at: Progress) -> None:
    if at.done == at.total:
        print(at.stage, f"({at.done} done)" if at.done else "", file=sys.stderr)


def report(training: Training) -> None:
    print(f"before: {training.baseline.score:.0%} of {training.baseline.tasks} unseen tasks")
    for each in filter(lambda each: each.test, training.rounds):
        solved = ", ".join(f"{lv.solved}/{lv.questions} with {lv.hints}" for lv in each.levels)
        low, high = each.test.gain_interval
        print(
            f"round {each.number}: solved {solved} hints; {each.examples} examples; loss "
            f"{each.losses[0]:.2f} to {each.losses[-1]:.2f}; test {each.test.score:.0%}, "
            f"{100 * each.test.gain:+.0f} points ({100 * low:+.0f} to {100 * high:+.0f})"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    number = partial(parser.add_argument, type=int)
    parser.add_argument("out", type=Path)
    parser.add_argument("--no-hints", action="store_true")
    parser.add_argument("--model", default="local:HuggingFaceTB/SmolLM2-135M-Instruct")
    number("--train", default=60, help="tasks to train on")
    number("--test", default=100, help="unseen tasks")
    number("--rounds", default=1)
    number("--epochs", default=3)
    number("--seed", default=0)
    args = parser.parse_args()
    training = train_sync(
        office.agent,
        office.tasks("train", args.train, args.seed),
        test=office.tasks("test", args.test, args.seed),
        out=args.out / ("without-hints" if args.no_hints else "with-hints"),
        model=args.model,
        options_for=options_for,
        scorer=office.right,
        trainer=LoRA(epochs=args.epochs, seed=args.seed),
        rounds=args.rounds,
        max_hints=0 if args.no_hints else None,
        limits=Limits(steps=CALLS + 1),
        parallel=1,
        on_progress=show,
    )
    report(training)


if __name__ == "__main__":
    main()
