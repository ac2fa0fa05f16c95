"""What an evaluation asks: tasks, and a dataset of them."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Self, overload

from depute.core.messages import Json, Message


@dataclass(frozen=True, slots=True)
class Task:
    """A question and its right answer.

    Attributes:
        id: Unique in its dataset.
        question: What the agent is asked.
        answer: `None` where it is withheld; such a task is run, and not scored.
        aliases: Other answers that are right too.
        steps: How a person solved it. The agent never sees them; they may give the answer away.
        file: An attachment.
        level, category: Labels that the report groups by.
        tools: Function descriptions in BFCL's dialect. With these, the task is to call them.
        history: Messages that come before the question.
        background: Text added to the root's instructions, for this task alone.
        benchmark: The one that its file was recognised as, if any.
    """

    id: str
    question: str
    answer: Json = None
    _: KW_ONLY
    aliases: Sequence[str] = ()
    steps: Sequence[str] = ()
    file: Path | None = None
    level: str = ""
    category: str = ""
    tools: Sequence[dict[str, Json]] = ()
    history: Sequence[Message] = ()
    background: str = ""
    benchmark: str = field(default="", compare=False)

    def __post_init__(self) -> None:
        for name in ("level", "category"):
            if not isinstance(label := getattr(self, name), str):
                object.__setattr__(self, name, "" if label is None else str(label))
        for name in ("aliases", "steps"):
            if isinstance(text := getattr(self, name), str):
                object.__setattr__(self, name, (text,) if text else ())


@dataclass(frozen=True)
class Dataset(Sequence[Task]):
    """Tasks in order. `kind` names the benchmark that they were recognised as, if any.

    Attributes:
        tasks: Its tasks.
        name: What reports call it.
    """

    tasks: Sequence[Task] = field(repr=False)
    name: str = ""
    kind: str = ""

    def __len__(self) -> int:
        return len(self.tasks)

    def __iter__(self) -> Iterator[Task]:
        return iter(self.tasks)

    @overload
    def __getitem__(self, index: int) -> Task: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: int | slice) -> Task | Self:
        if isinstance(index, slice):
            return replace(self, tasks=self.tasks[index])
        return self.tasks[index]

    def shuffled(self, seed: int) -> Self:
        """The same tasks in a random order, which the seed fixes."""
        return replace(self, tasks=random.Random(seed).sample(list(self.tasks), len(self)))

    @property
    def scorer(self) -> str:
        """The name of the scorer that its benchmark uses, or else `exact`."""
        return _SCORERS.get(self.kind, "exact")


_SCORERS = {
    "bfcl": "bfcl",
    "fanoutqa": "fanoutqa",
    "gaia": "gaia",
    "gsm8k": "number",
    "hotpotqa": "f1",
    "musique": "f1",
}
