"""Start one llama.cpp server for each set of weights, and share it among a process's runs."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
import threading
import weakref
from collections import deque
from pathlib import Path

from depute.core.errors import UsageError
from depute.models.local.weights import Weights


class Server:
    """A child process that listens on loopback, for as long as anything refers to this object."""

    def __init__(self, weights: Weights, context: int) -> None:
        self.key = secrets.token_urlsafe(32)
        # Slots share no prefix, so by default one slot and a cache of its past states read least.
        self.slots = _setting("DEPUTE_LOCAL_SLOTS", 64) or 1
        settings = {
            "model": str(weights.model),
            "adapter": str(weights.adapter or ""),
            "key": self.key,
            "context": context,
            "slots": self.slots,
            "threads": _setting("DEPUTE_LOCAL_THREADS", 512) or _threads(),
        }
        with tempfile.TemporaryFile() as log:
            self._process = process = subprocess.Popen(
                [sys.executable, "-P", Path(__file__).with_name("serve.py")],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                # Threads that spin for long starve each other as soon as a core is shared.
                env={"GOMP_SPINCOUNT": "5000", **os.environ},
                text=True,
                process_group=0 if os.name == "posix" else None,  # Ctrl-C is for the parent alone
            )
            weakref.finalize(self, _stop, process, os.getpid())
            assert process.stdin and process.stdout
            print(json.dumps(settings), file=process.stdin, flush=True)
            self.address = process.stdout.readline().strip()
            if not self.address:
                log.seek(0)
                raise UsageError(_failure(weights, process.wait(), log.read()))

    @property
    def alive(self) -> bool:
        return self._process.poll() is None


_starting = threading.Lock()
_running: weakref.WeakValueDictionary[tuple[Weights, int], Server] = weakref.WeakValueDictionary()
# The next run finds the last run's servers warm, while a sweep over many models frees the rest.
_recent: deque[Server] = deque(maxlen=2)


def serve(weights: Weights, context: int) -> Server:
    """The running server for these weights, started if there is none. Blocks while it loads."""
    with _starting:
        server = _running.get((weights, context))
        if server is None or not server.alive:
            server = _running[weights, context] = Server(weights, context)
        if server not in _recent:
            _recent.append(server)
        return server


def _setting(name: str, most: int) -> int | None:
    given = os.environ.get(name, "").strip()
    if given and not (given.isdecimal() and 0 < int(given) <= most):
        raise UsageError(f"{name} must be from 1 to {most}, not {given!r}")
    return int(given) if given else None


def _threads() -> int:
    """llama.cpp's own choice is -1, the physical cores; it overlooks a narrowed affinity."""
    cores = os.cpu_count() or 1
    allowed = len(os.sched_getaffinity(0)) if sys.platform == "linux" else cores
    return allowed if allowed <= max(2, cores // 2) else -1


def _stop(process: "subprocess.Popen[str]", owner: int) -> None:
    if os.getpid() == owner:  # a forked child must leave its parent's server running
        process.kill()
        process.communicate()


def _failure(weights: Weights, status: int, log: bytes) -> str:
    lines = log.decode(errors="replace").strip().splitlines()
    cause = lines[0].split(" E ")[-1] if lines else f"it ended with status {status}"
    return (
        f"llama.cpp cannot load {weights.model.name}: {cause}; "
        "check that it is a whole GGUF file and fits in memory"
    )
