"""The local trainer's loop, which goes on from its last checkpoint."""

import hashlib
import math
import random
import threading
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import peft
import torch
import transformers

from depute.core.errors import DeputeError, UsageError
from depute.core.files import atomic_write
from depute.evals.folders import writing_to
from depute.models.local.convert import without_date
from depute.models.local.turns import render, render_by_template
from depute.training.tokens import Pack, Render, Tokens, fitted, packs
from depute.training.trainers import Job

if TYPE_CHECKING:
    from depute.training.lora import LoRA

SECONDS_BETWEEN_CHECKPOINTS = 30
CHECKPOINT = "checkpoint.pt"

_PACK = 1024  # tokens; attention costs the square of it


def fit(settings: "LoRA", job: Job, weights: str, stop: threading.Event) -> None:
    """Leave an adapter in the job's folder; or a checkpoint, if `stop` is set first."""
    tokenizer = _load(transformers.AutoTokenizer, weights)
    steps = _steps(settings, job, tokenizer, renderer(tokenizer, weights))
    learner = _Learner(settings, weights)
    checkpoint = job.folder / CHECKPOINT
    key = hashlib.sha256(repr((settings, weights, steps)).encode()).hexdigest()
    losses = learner.restore(checkpoint, key)
    saved_at = time.monotonic()
    job.report(losses, len(steps))
    while len(losses) < len(steps) and not stop.is_set():
        rate = settings.learning_rate * _schedule(len(losses), len(steps))
        losses.append(learner.step(steps[len(losses)], rate))
        if time.monotonic() - saved_at >= SECONDS_BETWEEN_CHECKPOINTS:
            learner.save(checkpoint, key, losses)
            saved_at = time.monotonic()
        job.report(losses, len(steps))
    if stop.is_set():
        learner.save(checkpoint, key, losses)
        return
    with writing_to(job.folder):
        learner.model.save_pretrained(job.folder, save_embedding_layers=False)
        checkpoint.unlink(missing_ok=True)


def renderer(tokenizer: Any, weights: str) -> Render:
    """The function that gives an example's text as these weights are served it."""
    if _load(transformers.AutoConfig, weights).model_type != "smollm3":
        return render
    apply = partial(
        tokenizer.apply_chat_template,
        chat_template=without_date(tokenizer.chat_template),
        add_generation_prompt=True,
        tokenize=False,
    )
    return partial(render_by_template, apply)


def _steps(settings: "LoRA", job: Job, tokenizer: Any, shown: Render) -> list[list[Tokens]]:
    def encode(text: str) -> list[int]:
        return list(tokenizer.encode(text, add_special_tokens=False, verbose=False))

    examples = fitted(job.examples, encode, settings.longest, shown)
    order = random.Random(settings.seed)
    epochs = [order.sample(examples, len(examples)) for _ in range(settings.epochs)]
    starts = range(0, len(examples), settings.batch)
    return [epoch[at : at + settings.batch] for epoch in epochs for at in starts]


def _schedule(step: int, steps: int) -> float:
    """The share of the learning rate: up over the first twentieth, down over the last third."""
    return min(1.0, (step + 1) / (steps / 20), (steps - step) / (steps / 3))


class _Learner:
    def __init__(self, settings: "LoRA", weights: str) -> None:
        self.device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
        halved = torch.cuda.is_available() and torch.cuda.is_bf16_supported()
        kind = torch.bfloat16 if halved else torch.float32
        base = _load(transformers.AutoModelForCausalLM, weights, dtype=kind)
        config = peft.LoraConfig(
            task_type="CAUSAL_LM",
            r=settings.rank,
            lora_alpha=2 * settings.rank,
            target_modules="all-linear",
        )
        torch.manual_seed(settings.seed)
        self.model = peft.get_peft_model(base, config).to(self.device).train()
        self.trained = {name: p for name, p in self.model.named_parameters() if p.requires_grad}
        self.optimizer = torch.optim.AdamW(self.trained.values(), weight_decay=0.0)

    def step(self, batch: Sequence[Tokens], rate: float) -> float:
        """Learn from a batch. Returns its loss: the mean over the model's own tokens."""
        count, total = sum(sum(tokens.learned) for tokens in batch), 0.0
        for pack in packs(batch, _PACK):
            loss = summed_loss(self.model, pack) / count
            loss.backward()
            total += loss.item()
        if not math.isfinite(total):
            raise DeputeError("the loss is no longer a number; lower --learning-rate")
        torch.nn.utils.clip_grad_norm_(self.trained.values(), 1.0)
        self.optimizer.param_groups[0]["lr"] = rate
        self.optimizer.step()
        self.optimizer.zero_grad()
        return total

    def save(self, path: Path, key: str, losses: list[float]) -> None:
        state = {"weights": self.trained, "optimizer": self.optimizer.state_dict()}
        with writing_to(path.parent), atomic_write(path) as file:
            torch.save({"key": key, "losses": losses, **state}, file)

    def restore(self, path: Path, key: str) -> list[float]:
        """The losses so far, if the checkpoint is of these very settings and examples."""
        saved = torch.load(path, self.device, weights_only=True) if path.exists() else {}
        if saved.get("key") != key:
            return []
        self.model.load_state_dict(saved["weights"], strict=False)
        self.optimizer.load_state_dict(saved["optimizer"])
        return list(saved["losses"])


def summed_loss(model: Any, pack: Pack) -> Any:
    """The cross-entropy of a pack's targets. Logits are worked out for those alone."""
    ids, positions, owners, targets = (
        torch.tensor(each, device=model.device)
        for each in (pack.ids, pack.positions, pack.owners, pack.targets)
    )
    sees = ((owners[None] == owners[:, None]) | (owners[None] == 0)).tril()
    logits = model(
        input_ids=ids[None],
        position_ids=positions[None],
        attention_mask=sees[None, None],
        logits_to_keep=targets[:, 0],
        use_cache=False,
    ).logits
    return torch.nn.functional.cross_entropy(logits[0].float(), targets[:, 1], reduction="sum")


def _load(kind: Any, weights: str, **options: Any) -> Any:
    """Never from the cache alone: serving fetches only some files, and the rest would be missed."""
    transformers.logging.disable_progress_bar()
    try:
        return kind.from_pretrained(weights, **options)
    except (OSError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise UsageError(f"cannot load {weights} for training: {cause}") from error
