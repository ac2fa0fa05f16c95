"""Collect what an agent, and those under it, have read and worked out."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from depute.core import events as ev
from depute.core.context import Context
from depute.core.markers import without_markers
from depute.core.messages import Citation, as_text
from depute.research.checks.claims import Marked
from depute.research.checks.computed import computed
from depute.research.checks.counts import counts_in, listed, rows_around
from depute.research.checks.evidence import Doubts, Evidence
from depute.runtime import current_run

_AROUND = 400  # characters on each side of a quote that count as its passage


class FiguresFlagged(ev.Event):
    """An answer stands with these in it. Each of `derived` says how it follows from the sources.

    Attributes:
        unsourced: The figures, addresses and quotations that no source has.
    """

    unsourced: tuple[str, ...] = ()
    derived: tuple[str, ...] = ()


class Gathered:
    """A copy of what the journal holds, so that the checks can run in a thread."""

    def __init__(self, ctx: Context[Any]) -> None:
        run = current_run()
        agents = list(run.agents[ctx.path].subtree())[1:] if run else []
        self._own, self._below = list(ctx.events), [list(agent.events) for agent in agents]
        self._read = ctx.kept
        self._texts: dict[str, str] = {}
        self.citations = list(ctx.citations)
        self.by_id = {citation.id: citation for citation in self.citations}

    def doubts(self, claim: Marked, matched: Sequence[Citation]) -> Doubts:
        quoted = claim.citations or matched
        counts = counts_in([c.quote for c in quoted]) | {claim.listed, listed(claim.text)}
        counts |= {rows_around(c.quote, self._text(c.kept)) for c in quoted}
        passages = [self._passage(citation) for citation in claim.citations]
        return self.evidence.doubts(claim.text, passages, counts - {0})

    @cached_property
    def evidence(self) -> Evidence:
        tasks = [e.message for e in self._own if isinstance(e, ev.TaskGiven)]
        question = "\n".join(message.content for message in tasks if message)
        chosen = [citation.quote for citation in self.citations if not citation.hit]
        evidence = Evidence(self._sources(), chosen, question)
        for events in [*reversed(self._below), self._own]:
            evidence.computed |= computed(events, evidence)
            for event in events:
                # Those of its own earlier answers count too, for a later turn to build on.
                for derived in _derived(event):
                    evidence.accept(derived)
                if isinstance(event, ev.AgentFinished) and event.answer is not None:
                    evidence.follow(without_markers(as_text(event.answer)))
        return evidence

    def _sources(self) -> list[str]:
        """Their names, and their texts. Of a page that research only tried, the name alone."""
        found = [c.source for c in self.citations]
        found += [f"{c.title}\n{self._text(c.kept) or c.quote}" for c in self.citations]
        for event in (event for events in [self._own, *self._below] for event in events):
            if not (isinstance(event, ev.Recorded) and isinstance(value := event.value, dict)):
                continue
            if event.key.startswith("web search"):
                found += value.get("found", [])
            elif event.key.startswith(("page ", "opened")) and "kept" in value:
                found.append(value["source"])
                if event.key.startswith("opened"):
                    found.append(f"{value.get('title', '')}\n{self._text(value['kept'])}")
        return list(dict.fromkeys(found))

    def _passage(self, citation: Citation) -> str:
        """A quote with its title and the words around it, which may hold its date or its unit."""
        text = self._text(citation.kept)
        if (at := text.find(citation.quote)) < 0:
            return f"{citation.title}\n{citation.quote}"
        before = text[max(at - _AROUND, 0) : at]
        after = text[at + len(citation.quote) :][:_AROUND]
        # A cut may fall inside a number.
        before = before.partition(" ")[2] if len(before) == _AROUND else before
        after = after.rpartition(" ")[0] if len(after) == _AROUND else after
        return f"{citation.title}\n{before}{citation.quote}{after}"

    def _text(self, kept: str) -> str:
        if kept and kept not in self._texts:
            self._texts[kept] = self._read(kept).decode(errors="replace")
        return self._texts.get(kept, "")


def _derived(event: ev.Event) -> Sequence[str]:
    """An event that was read back from the journal has lost its class."""
    if isinstance(event, ev.OtherEvent) and event.kind == FiguresFlagged.type:
        return list(event.data.get("derived", ()))
    return event.derived if isinstance(event, FiguresFlagged) else ()
