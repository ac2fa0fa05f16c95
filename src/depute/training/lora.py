"""The local trainer: a LoRA adapter for SmolLM2 or 3, which `local:DIR` serves at once."""

import asyncio
import math
import threading
from dataclasses import dataclass, fields
from importlib.util import find_spec
from pathlib import Path

from depute.core.errors import UsageError, needs_extra
from depute.core.model import DEFAULT_LOCAL
from depute.training.trainers import Job


@dataclass(frozen=True)
class LoRA:
    """Trains with transformers and PEFT, on a GPU if there is one.

    Attributes:
        epochs: Passes over the examples.
        learning_rate: AdamW's, at its peak.
        rank: The adapter's rank.
        batch: Examples in one step. They share the cost of the text that they all begin with.
        longest: In tokens. Of a longer example, only the turns that fit are learned.
        seed: For the adapter's first weights and the order of the examples.
    """

    epochs: int = 2
    learning_rate: float = 5e-4
    rank: int = 16
    batch: int = 2
    longest: int = 2048
    seed: int = 0

    def __post_init__(self) -> None:
        for name in (field.name for field in fields(self) if field.name != "seed"):
            if not 0 < getattr(self, name) < math.inf:
                raise UsageError(f"LoRA's {name} must be above 0, not {getattr(self, name)}")

    @property
    def name(self) -> str:
        return repr(self)

    def check(self, base: str) -> None:
        if base.partition(":")[0] != "local":
            raise UsageError(
                f"{base} cannot be trained on this machine; give --trainer or --trainer-command "
                "for its service, or --export-only"
            )
        with needs_extra("train", "training on this machine"):
            for name in ("torch", "transformers", "peft"):  # importing them takes seconds
                if not find_spec(name):
                    raise ModuleNotFoundError(name=name)
            _weights_of(base)

    async def train(self, job: Job) -> str:
        stop = threading.Event()
        work = asyncio.create_task(asyncio.to_thread(self._train, job, stop))
        try:
            await asyncio.shield(work)
        finally:  # when cancelled, it ends its step and saves a checkpoint
            stop.set()
            await asyncio.wait([work])
        return f"local:{job.folder}"

    def _train(self, job: Job, stop: threading.Event) -> None:
        with needs_extra("train", "training on this machine"):
            from depute.training.fitting import fit
        fit(self, job, _weights_of(job.base), stop)


def _weights_of(base: str) -> str:
    """The repository or folder with the weights that a local spec stands for."""
    from depute.models.local import convert, weights

    name = base.partition(":")[2] or DEFAULT_LOCAL
    if (folder := Path(name).expanduser()).is_dir():
        name, config = str(folder.resolve()), folder / "config.json"
    elif ":" in name or name.count("/") != 1 or name.endswith(".gguf"):
        config = folder / "config.json"
    else:
        config = weights.download(name, "config.json")
    if not (config.is_file() and convert.is_convertible(convert.read_json(config))):
        raise UsageError(
            f"{base} cannot be trained on this machine: name a SmolLM2 or SmolLM3 repository with "
            "no quantization, or a folder of its safetensors; other models need --trainer"
        )
    return name
