"""One round of self-training on GSM8K, with code actions and the human steps as hints.

    python benchmarks/quality/train_gsm8k.py DATA/gsm8k OUT [--train 40] [--test 20]

Run the same command again to go on after a stop. It prints the result, whatever that is.
"""

import argparse
import sys
from pathlib import Path

from depute import Agent, DeputeError, Limits
from depute.evals import load_dataset
from depute.sandbox import Code
from depute.training import LoRA, Progress, Training, load_training, train_sync

# Told of pandas and the rest, the 360M model spends its reply on importing them.
CODE = Code(timeout=10, imports=["math"])
AGENT = Agent(instructions="Solve the problem.", delegation=False, acting=CODE, max_repairs=0)


def show(at: Progress) -> None:
    if at.done == at.total or at.done % 10 == 0:
        print(at.stage, f"({at.done} of {at.total})" if at.total else "", file=sys.stderr)


def report(training: Training) -> None:
    for each in training.rounds:
        for level in each.levels:
            print(
                f"{level.hints} hints: solved {level.solved} of {level.questions}, "
                f"{level.examples} examples"
            )
        print(f"left out: {each.dropped or 'nothing'}")
        if each.test:
            low, high = each.test.gain_interval
            print(f"loss {each.losses[0]:.2f} to {each.losses[-1]:.2f} in {len(each.losses)} steps")
            print(
                f"on {each.test.tasks} test problems: {training.baseline.score:.0%} before, "
                f"{each.test.score:.0%} after; {100 * each.test.gain:+.0f} points "
                f"(paired 95% interval {100 * low:+.0f} to {100 * high:+.0f})"
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path, help="the folder with train.jsonl and test.jsonl")
    parser.add_argument("out", type=Path)
    parser.add_argument("--model", default="local:HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--train", type=int, default=40, help="problems to train on")
    parser.add_argument("--test", type=int, default=20, help="problems to test on")
    parser.add_argument("--max-hints", type=int, default=2, help="human steps, at most")
    parser.add_argument("--parallel", type=int, default=1, help="problems at once")
    args = parser.parse_args()
    try:
        training = train_sync(
            AGENT,
            load_dataset(args.data / "train.jsonl")[: args.train],
            test=load_dataset(args.data / "test.jsonl")[: args.test],
            out=args.out,
            model=args.model,
            model_settings={"temperature": 0, "max_output": 160},
            scorer="number",
            answer_format="",  # final_answer gives the number alone
            trainer=LoRA(epochs=2, learning_rate=2e-4, batch=4),
            max_hints=args.max_hints,
            limits=Limits(steps=2),
            parallel=args.parallel,
            on_progress=show,
        )
    except DeputeError as error:
        if (args.out / "training.json").exists():
            report(load_training(args.out))
        sys.exit(f"error: {error}")
    report(training)


if __name__ == "__main__":
    main()
