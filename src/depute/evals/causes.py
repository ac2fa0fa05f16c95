"""Find, by code alone, what went wrong in one attempt's run."""

import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import cached_property
from typing import NamedTuple

from depute.core import events as ev
from depute.core.errors import OUTAGES, ErrorKind
from depute.core.messages import Json, as_text
from depute.evals import fields, matching
from depute.evals.attempts import Attempt
from depute.journal.diagnosis import diagnose, failed_calls
from depute.journal.result import Failure, result_of
from depute.journal.state import RunState

_LIMITS = (ErrorKind.BUDGET, ErrorKind.STEP_LIMIT, ErrorKind.TIME_LIMIT, ErrorKind.OUTPUT_LIMIT)
_CUTS = (ev.Loss.CUT_INPUT, ev.Loss.CUT_RESULT, ev.Loss.CUT_PROMPT)
_NEGATION = re.compile(r"\b(not|no|never|neither|nor|isnt|wasnt|or)\b")
_LIST = re.compile(r";|,.*,")
_SCALES = [Decimal(10) ** power for power in (-9, -6, -3, -2, 2, 3, 6, 9)]


class Case:
    """An attempt with its run. Each public method looks for one cause, and returns its evidence."""

    def __init__(self, attempt: Attempt, run: RunState, scorer: str) -> None:
        self.attempt, self.run, self.scorer = attempt, run, scorer
        self._result = result_of(run)
        self._agents = list(run.agents.values())

    @cached_property
    def tool_results(self) -> list[ev.ToolFinished]:
        """What the tools returned, without children's answers and the output of code."""
        return [r for r in self._calls if not (r.composite or r.is_error or r.name == ev.ACTION)]

    @cached_property
    def _wanted(self) -> list[str]:
        """The parts of the expected answer whose presence in a text would mean something."""
        forms = (_words(part) for part in _leaves(self.attempt.expected))
        question = _words(self.attempt.question)
        telling = (f for f in forms if len(f.strip()) > 1 and f.strip() not in ("yes", "no"))
        return [form for form in telling if form not in question]

    @cached_property
    def _differs(self) -> bool:
        """Whether its answer is not the expected one. A scorer may fault the run alone."""
        given, expected = self.attempt.answer, self.attempt.expected
        return None not in (given, expected) and as_text(given) != as_text(expected)

    def _holds_answer(self, text: str) -> bool:
        words = _words(text)
        return bool(self._wanted) and all(form in words for form in self._wanted)

    def scorer_failed(self) -> str:
        failed = self.attempt.outcome == "failed" and self._result.answer is not None
        lost = any(failure.error_kind in OUTAGES for failure in self._result.failures)
        return self.attempt.error if failed and not lost and self._result.status != "failed" else ""

    def wrong_form(self) -> str:
        if self.scorer.startswith(("judge", "fields", "bfcl")) or not self._differs:
            return ""
        said, expected = as_text(self._result.answer), as_text(self.attempt.expected)
        if (number := matching.only_value(expected)) is not None:
            given = matching.last_number(matching.final_answer(said))
            if number and any(given == number * scale for scale in _SCALES):
                return "it is in other units, or a percentage"
            return "it has words around the number" if given == number else ""
        given_words, truth = _words(as_text(self.attempt.answer)), _words(expected)
        if truth.strip() in ("yes", "no"):
            return "it goes on after yes or no" if given_words.startswith(truth) else ""
        if _NEGATION.search(given_words.replace(truth, " ")):
            return ""
        if isinstance(self.attempt.expected, list | dict) or _LIST.search(expected):
            # Too few items or too many are a wrong answer, not another form of the right one.
            same = sorted(given_words.split()) == sorted(truth.split())
            return "it has the same items, written or ordered differently" if same else ""
        if given_words.startswith(truth) or self._holds_answer(as_text(self.attempt.answer)):
            return "it holds the expected answer, and more"
        is_part = len(given_words.strip()) > 3 and given_words in truth
        return "it is a part of the expected answer" if is_part else ""

    def limit(self) -> str:
        ends: list[Attempt | Failure] = [self.attempt, *self._result.failures]
        return next((end.error for end in ends if end.error_kind in _LIMITS), "")

    def invalid_output(self) -> str:
        return self.attempt.error if self.attempt.error_kind == ErrorKind.INVALID_OUTPUT else ""

    def run_failed(self) -> str:
        return self.attempt.error if self.attempt.outcome == "failed" else ""

    def lost_by_parent(self) -> str:
        if self._holds_answer(as_text(self._result.answer)):
            return ""
        ends = (end for agent in self._agents[1:] for end in agent.outcomes.values())
        found = next((end for end in ends if self._holds_answer(as_text(end.answer))), None)
        return f"{found.agent} gave it" if found else ""

    def tool_failed(self) -> str:
        failed = (call for agent in self._agents for call in failed_calls(agent))
        return next((f"{call.name}: {as_text(call.value)}" for call in failed), "")

    def sub_agent_failed(self) -> str:
        return next((failure.error for failure in self._result.failures), "")

    def cut(self) -> str:
        return next((each.text for each in self._result.warnings if each.kind in _CUTS), "")

    def no_delegation(self) -> str:
        alone = len(self._agents) == 1 and self.attempt.overcommitted
        return "the root answered alone" if alone and not self._calls else ""

    def no_tool_call(self) -> str:
        offered = {tool.name for tools in self.run.toolsets.values() for tool in tools}
        names = sorted(offered - {"delegate", "wait"})
        used = any(not call.awaited for call in self._calls)
        return f"it had {', '.join(names)}" if names and not used else ""

    def not_retrieved(self) -> str:
        # A number may have to be computed, so its absence from the results says nothing.
        is_computed = self.scorer == "number"
        if is_computed or not (self._wanted and self.tool_results) or self._was_retrieved:
            return ""
        return "called " + ", ".join(sorted({result.name for result in self.tool_results}))

    def misread(self) -> str:
        return "a tool's result holds it" if self._differs and self._was_retrieved else ""

    def loop(self) -> str:
        return next((each.text for each in diagnose(self.run).findings if each.kind == "loop"), "")

    def wrong_fields(self) -> str:
        if _is_a_label(self.attempt.expected):
            return ""
        return ", ".join(fields.wrong_values(self.attempt.answer, self.attempt.expected))

    @cached_property
    def _calls(self) -> list[ev.ToolFinished]:
        return [call for agent in self._agents for call in agent.of_type(ev.ToolFinished)]

    @cached_property
    def _was_retrieved(self) -> bool:
        return self._holds_answer(" ".join(t for r in self.tool_results for t in _leaves(r.value)))

    def signs(self) -> Iterator[tuple[str, str]]:
        """The name and the evidence of each cause that the run shows, the likeliest first."""
        found = ((name, kind.find(self)) for name, kind in CAUSES.items())
        return ((name, evidence) for name, evidence in found if evidence)


class Kind(NamedTuple):
    """A cause. With `in_right_runs`, its sign can show in a run that ends well too."""

    find: Callable[[Case], str]
    title: str
    advice: str
    in_right_runs: bool = False


CAUSES = {
    "scorer_failed": Kind(
        Case.scorer_failed, "The scorer failed", "Fix it, and evaluate with --retry-failed."
    ),
    "wrong_form": Kind(
        Case.wrong_form,
        "The right answer in the wrong form",
        "State the form with --answer-format, add aliases, or score with a judge.",
    ),
    "limit": Kind(Case.limit, "A limit was reached", "Raise the limit that is named.", True),
    "invalid_output": Kind(
        Case.invalid_output,
        "No reply passed its checks",
        "Simplify the output type, or raise max_repairs.",
    ),
    "run_failed": Kind(
        Case.run_failed, "The run failed", "Remove the cause, and evaluate with --retry-failed."
    ),
    "lost_by_parent": Kind(
        Case.lost_by_parent,
        "A sub-agent found the answer, and the root gave another",
        "Look at the root's last step, and at its instructions.",
    ),
    "tool_failed": Kind(
        Case.tool_failed, "A tool failed", "Fix the tool, or its description.", True
    ),
    "sub_agent_failed": Kind(
        Case.sub_agent_failed, "A sub-agent failed", "Open its run to see why.", True
    ),
    "cut": Kind(
        Case.cut, "An input or a result was cut", "Use a model with a larger window.", True
    ),
    "wrong_fields": Kind(
        Case.wrong_fields,
        "Some fields are wrong",
        "Describe those fields in the schema, or add examples with depute optimize.",
    ),
    "no_delegation": Kind(
        Case.no_delegation,
        "No delegation: the root answered without a sub-agent or a tool",
        "If the task needs them, say so in its instructions.",
        True,
    ),
    "no_tool_call": Kind(
        Case.no_tool_call,
        "No tool was called",
        "If the task needs one, say so in the instructions.",
        True,
    ),
    "loop": Kind(
        Case.loop, "An agent went in a loop", "Make that tool say what to try next.", True
    ),
    "not_retrieved": Kind(
        Case.not_retrieved,
        "The evidence was never retrieved: no tool's result holds the expected answer",
        "Check that the sources hold it, and look at the queries.",
        True,
    ),
    "misread": Kind(
        Case.misread,
        "The evidence was retrieved, and the answer is still wrong",
        "Try a stronger model, or examples from depute optimize.",
    ),
}


def _is_a_label(expected: Json) -> bool:
    """Whether it is an object with one plain field. Naming that field would explain nothing."""
    value = fields.as_object(expected)
    return isinstance(value, dict) and len(value) == 1 and len(list(_leaves(value))) == 1


def _leaves(value: Json) -> Iterator[str]:
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _leaves(part)
    elif value is not None:
        yield as_text(value)


def _words(text: str) -> str:
    """With a space at each end, so that `in` finds whole words only."""
    apart = re.sub(r"['\u2019]s\b|(?<!\d)[.,]|[.,](?!\d)|[^\w\s.,'\u2019]", " ", text)
    return f" {matching.plain_words(apart)} "
