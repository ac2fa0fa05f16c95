"""A server that is down must not pass for a model that is wrong."""

import re
from contextlib import suppress
from pathlib import Path

from depute.core import events as ev
from depute.core.errors import DeputeError, UsageError
from depute.evals import Attempt, Evaluation
from depute.evals.exports import export
from depute.evals.folders import drop_attempts
from depute.evals.runner import JUDGE
from depute.journal.reader import JournalReader

_TOLERATED = 0.05  # a task on which the server always fails must not end a training for good
_THE_REQUESTS_FAULT = re.compile("the request (is too long|was rejected)")


def refuse_outage(evaluation: Evaluation, whole: int) -> None:
    """Raise, and leave the lost attempts unfinished. `whole` counts those of a full stage."""
    attempts = list(evaluation.attempts())
    failed = [each for each in attempts if each.outcome == "failed"]
    silent = len(failed) == whole and not any(each.replies for each in failed)
    lost = [each for each in failed if silent or _is_lost(each, evaluation.folder / each.run)]
    if len(lost) == whole or len(lost) > max(1, _TOLERATED * whole):
        runs = {each.run for each in lost}
        drop_attempts(evaluation.folder, lambda attempt: attempt.run in runs)
        export(Evaluation(evaluation.folder))
        raise DeputeError(
            f"the model did not reply in {len(lost):,} of {len(attempts):,} attempts: "
            f"{lost[0].error}; mend that and train again to go on"
        )


def _is_lost(attempt: Attempt, run: Path) -> bool:
    """Whether it ended on a request, its own or its judge's, that the server failed."""
    if _THE_REQUESTS_FAULT.search(attempt.error):
        return False
    for folder in (run, run / JUDGE):
        with suppress(UsageError, OSError):
            events = JournalReader(folder)
            if any(isinstance(e, ev.ModelFailed) and e.error in attempt.error for e in events):
                return True
    return False
