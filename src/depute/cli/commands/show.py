"""Show a run as a tree, with the addresses that `depute fork --at` takes."""

import argparse
import json
from collections.abc import Iterator
from dataclasses import asdict

from depute.cli.outline import branches
from depute.cli.output import counted, one_line, printable
from depute.cli.progress import outcome_of, totals, wish_of
from depute.cli.report import advise, as_object, with_item_names
from depute.core import events as ev
from depute.core.errors import UsageError
from depute.core.messages import as_text
from depute.journal.diagnosis import diagnose
from depute.journal.result import Result, result_of
from depute.journal.state import AgentState, RunState, load_run

_MOST_WITH_STEPS = 30
_MOST_FINDINGS = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", metavar="RUN", help="a run's id or folder")
    add("--under", default=ev.ROOT, metavar="AGENT_PATH", help="only that agent's subtree")
    add("--steps", action="store_true", help=f"list steps also past {_MOST_WITH_STEPS} agents")
    add("--json", action="store_true", help="print the result as one JSON object")


def main(args: argparse.Namespace) -> int:
    run = load_run(args.run)
    result = result_of(run)
    if args.json:
        findings = [asdict(finding) for finding in diagnose(run).findings]
        print(json.dumps(as_object(result) | {"title": run.title, "findings": findings}))
        return 0
    top = run.agents.get(args.under)
    if not top and args.under != ev.ROOT:
        raise UsageError(f"the run has no agent {args.under}; `depute show RUN` lists the paths")
    result = with_item_names(result, paths=True)
    tree = _tree(top, args.steps) if top else ()
    print(printable("\n".join([*_head(run, result), "", *tree, *_foot(run, result)])), flush=True)
    advise(result)
    return 0


def _head(run: RunState, result: Result) -> Iterator[str]:
    yield f"{run.id}  {one_line(run.title)}"
    yield f"{result.status}: {totals(run, run.seconds)}"
    if result.error:
        yield one_line(result.error, 500)
    if run.fork:
        yield f"a fork of {run.fork.origin} at {run.fork.at}:{run.fork.step}"


def _tree(top: AgentState, with_steps: bool) -> Iterator[str]:
    rows = list(branches(top, lambda agent: list(agent.children.values())))
    with_steps = with_steps or len(rows) <= _MOST_WITH_STEPS
    for to, past, agent in rows:
        status, task, result, *_ = agent.summary
        tokens = counted(agent.usage.tokens, "token")
        line = f"{to}{agent.path}  {one_line(agent.name, 30)}, {status or 'unfinished'}, {tokens}"
        if with_steps:
            yield line
            margin = past + ("│  " if agent.children else "   ")
            yield from (f"{margin}{agent.path}:{step}  {text}" for step, text in _steps(agent))
        else:
            end = {"": "", "completed": "  answers "}.get(status, f"  {status}: ") + one_line(
                result
            )
            yield f"{line}, steps 0-{agent.step}  {one_line(task, 60)}{end}"


def _steps(agent: AgentState) -> Iterator[tuple[int, str]]:
    results = {(result.step, result.call): result for result in agent.results}
    for event in agent.events:
        match event:
            case ev.TaskGiven(message=message):
                yield event.step, f"task {one_line(message.content if message else '')}"
            case ev.MessageAdded(message=said) if said.calls:
                for index, call in enumerate(said.calls):
                    asked = one_line(f"{call.name} {call.arguments}", 70)
                    got = _result(results.get((event.step, str(index))))
                    yield event.step, f"call {index}: {asked}{got}"
            case ev.ToolStarted(name="python", call="0"):
                got = _result(results.get((event.step, "0")))
                yield event.step, f"call 0: python {one_line(event.arguments, 70)}{got}"
            case ev.ToolFinished() if event.call[:1].isdigit() and "." in event.call:
                yield event.step, f"call {event.call}: {one_line(event.name)}{_result(event)}"
            case ev.ReplyRejected():
                yield event.step, f"reply rejected: {one_line(event.feedback)}"
            case ev.AnswerReviewed():
                yield event.step, f"answer sent back: {one_line(event.feedback)}"
            case ev.HandedOff():
                yield event.step, f"hands off to {one_line(event.to)}"
            case ev.AgentFinished():
                yield event.step, outcome_of(event)


def _result(result: ev.ToolFinished | None) -> str:
    if not result:
        return ""
    return f" → {'error: ' if result.is_error else ''}{one_line(as_text(result.value), 60)}"


def _foot(run: RunState, result: Result) -> Iterator[str]:
    # What did not finish is in the heading and under Failures.
    findings = [finding for finding in diagnose(run).findings if finding.kind != "unfinished"]
    sections = {
        "Pending": [f"{request.id} {wish_of(request)}" for request in result.approvals],
        "Failures": [f"{f.agent}: {one_line(f.error, 300)}" for f in result.failures],
        "Warnings": [f"{w.agent}: {one_line(w.text, 500)}" for w in result.warnings],
        "Findings": [f"{f.kind}: {one_line(f.text, 300)}" for f in findings[:_MOST_FINDINGS]],
        "Sources": [one_line(s, 300) for s in dict.fromkeys(c.source for c in result.citations)],
        "Answer": [] if result.answer is None else [as_text(result.answer)],
    }
    if len(findings) > _MOST_FINDINGS:
        sections["Findings"].append(f"and {len(findings) - _MOST_FINDINGS:,} more; see --json")
    for heading, lines in sections.items():
        if lines:
            yield from ("", f"{heading}:", *lines)
