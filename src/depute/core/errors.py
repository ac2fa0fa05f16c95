"""Errors, sorted by who can fix them: the user, the model, or the model's server."""

from collections.abc import Iterator
from contextlib import contextmanager


class DeputeError(Exception):
    """The base of every error that Depute raises on purpose. Its text is one line for a person."""


class UsageError(DeputeError):
    """Bad arguments, definitions or input files. The command line exits with 2."""


class JournalError(UsageError):
    """A journal cannot be read or written: damaged, too new, in use, or on a full disk."""


class Invalid(DeputeError):
    """Raised by a validator. The text is feedback that tells the model what to change."""


class ToolError(DeputeError):
    """Raised by a tool. The model gets the text as the call's result, with no type name."""


class Stop(DeputeError):
    """Raised by a hook or a validator to fail the agent at once, with the text as the reason."""


class DeadEnd(Stop):
    """A stop that no check asked for, such as a refusal. The agent's best answer so far stands."""


class LimitReached(DeputeError):
    """A budget has no room for a request. The text names the limit and whose it is."""


class ModelError(DeputeError):
    """A request to a model failed. The text never holds a key.

    Attributes:
        retryable: Whether the same request may yet succeed.
        retry_after: The seconds that the server asked to wait, if it did.
    """

    def __init__(
        self, message: str, *, retryable: bool = False, retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.retryable = retryable
        self.retry_after = retry_after


class ContextOverflow(ModelError):
    """The request is longer than the model's context window."""


class Paused(BaseException):
    """Unwinds an agent that waits for a person. `except Exception` in a tool lets it pass."""


@contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Wrap the imports of an optional part, so that a missing one says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UsageError(
            f"{purpose} needs the '{extra}' extra ({error.name} is missing); "
            f"in Depute's folder, run: pip install '.[{extra}]'"
        ) from error
