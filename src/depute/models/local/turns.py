"""Tool use in plain turns of text, for a model whose chat template knows no tools."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, takewhile
from typing import NamedTuple

from depute.core.messages import Json, Message, ToolCall
from depute.core.model import OnDelta, Request, ToolSpec
from depute.core.prompts import prompt

OPEN, CLOSE = "<tool_call>[", "]</tool_call>"
MOST_CALLS = 8

_PACKAGE = "depute.models.local"
_LONGEST_RESTATED = 400  # characters; more would be slow to read twice
_SHORTEST_PASSAGE = 200  # characters; a shorter result can equal another by chance, as `True` does
_LOOP = re.compile(r"(.{30,250}?)\1{3}", re.DOTALL)  # matched against the text reversed
_WORD = re.compile(r"[^\W\d]{4,}")
_CALL = re.compile(r'(?:, )?\{"name": ("(?:[^"\\]|\\.)*"), "arguments": ')


class Span(NamedTuple):
    """A stretch of a transcript. `own` marks what the model writes, its end-of-turn token too."""

    text: str
    own: bool


def render(request: Request, reply: Message | None = None) -> list[Span]:
    """The exact text that SmolLM2 reads for a request, and then writes for `reply`."""
    plain = flatten(request)
    spans, read = [], f"<|im_start|>system\n{plain.instructions}<|im_end|>\n"
    for turn in plain.messages:
        read += f"<|im_start|>{turn.role}\n"
        if turn.role == "assistant":
            spans += [Span(read, False), Span(f"{turn.content}<|im_end|>", True)]
            read = "\n"
        else:
            read += f"{turn.content}<|im_end|>\n"
    spans.append(Span(f"{read}<|im_start|>assistant\n", False))
    return [*spans, Span(f"{_defused(_written(reply))}<|im_end|>", True)] if reply else spans


def flatten(request: Request) -> Request:
    """The same request with no tools, calls or results: only alternating turns of text.

    What agents have in common comes first, and no turn depends on a later one, so that each
    prompt begins with one that the server has read already.
    """
    parts = [request.instructions or prompt(_PACKAGE, "assistant")]
    if request.tools:
        parts.insert(0, prompt(_PACKAGE, "tools", tools=", ".join(map(_listed, request.tools))))
    turns = [Message(turn.role, _defused(turn.content)) for turn in _turns(request)]
    return Request(_defused("\n\n".join(parts)), turns, max_output=request.max_output)


def has_not_begun(request: Request) -> bool:
    """Whether this is the first reply of all, and it may call a tool."""
    may_call = bool(request.tools) and request.tool_choice == "auto"
    return may_call and all(message.role == "user" for message in request.messages)


def has_tried_everything(request: Request) -> bool:
    """Whether a good result has just come, and no tool is left that was never called."""
    called = {call.name for message in request.messages for call in message.calls}
    fresh = any(last.role == "tool" and not last.is_error for last in request.messages[-1:])
    return fresh and all(tool.name in called for tool in request.tools)


def is_circling(request: Request) -> bool:
    """Whether the last calls brought only results that this task has had already."""
    latest = reversed(list(_repeats(request.messages)))
    repeats = [again for _, again in takewhile(lambda each: each[0].role == "tool", latest)]
    return bool(repeats) and all(repeats)


def read_reply(text: str) -> Message:
    """Part a reply into its text and calls. A call that was cut off keeps its broken JSON."""
    content, opened, rest = text.partition(OPEN)
    calls, at = [], 0
    while found := _CALL.match(rest, at):
        try:
            _, end = json.JSONDecoder(strict=False).raw_decode(rest, found.end())
        except ValueError:
            end = len(rest)
        calls.append(ToolCall(json.loads(found[1]), rest[found.end() : end]))
        at = end + 1
    if len(calls) == MOST_CALLS:  # a model that only the grammar stops is going in circles
        calls = list(dict.fromkeys(calls))
    return Message("assistant", content.strip() if opened else content, tuple(calls))


class Looping(Exception):
    """A reply has begun to repeat itself, which a small model never gets out of."""


class Watcher:
    """Follows a reply as it arrives: passes on its text but not its calls, and stops a loop."""

    def __init__(self, on_delta: OnDelta | None) -> None:
        self.text = ""
        self._on_delta = on_delta

    def add(self, delta: str) -> None:
        self.text += delta
        if self._on_delta and not self.text.startswith("<"):
            self._on_delta(delta)
        loop = _LOOP.match(self.text[:-1000:-1])
        if loop and re.search(r"\w\w \w\w", loop[1]) and not _CALL.search(loop[0][::-1]):
            raise Looping


def _repeats(messages: Sequence[Message]) -> Iterator[tuple[Message, bool]]:
    """Each message, and whether it is a result that came before, since the user last spoke.

    A passage is old however the call was worded; a short value, only if the call was the same.
    """
    seen: set[tuple[str, str]] = set()
    calls: dict[str, str] = {}
    for message in messages:
        call = "" if _is_passage(message) else calls.get(message.call_id, "")
        yield message, message.role == "tool" and (call, message.content) in seen
        if message.role == "tool":
            seen.add((call, message.content))
        elif message.role == "user":
            seen.clear()
        else:
            calls = {call.id: call.name + call.arguments for call in message.calls}


def _is_passage(message: Message) -> bool:
    return len(message.content) >= _SHORTEST_PASSAGE and not message.is_error


def _each_passage_once(messages: Sequence[Message]) -> Iterator[Message]:
    """Reading one again takes as long as the first time, and draws a small model to repeat."""
    for message, again in _repeats(messages):
        old = again and _is_passage(message)
        yield replace(message, content=prompt(_PACKAGE, "same_result")) if old else message


def _turns(request: Request) -> Iterator[Message]:
    question, unused = "", {tool.name for tool in request.tools}
    calls: dict[str, ToolCall] = {}
    history = _each_passage_once(request.messages)
    for own, group in groupby(history, lambda message: message.role == "assistant"):
        messages = list(group)
        if own:
            calls = {call.id: call for message in messages for call in message.calls}
            unused -= {call.name for call in calls.values()}
            yield Message("assistant", "\n\n".join(map(_written, messages)))
            continue
        results = [message for message in messages if message.role == "tool"]
        said = [message for message in messages if message.role == "user"]
        question = next((m.content for m in reversed(said) if not m.origin), question)
        parts = [*_results(results, calls), *map(_shown, said)]
        if not said:
            parts.append(_cue(question, bool(unused) or all(m.is_error for m in results)))
        yield Message("user", "\n\n".join(parts))
    if request.messages and request.messages[-1].role == "assistant":
        yield Message("user", prompt(_PACKAGE, "go_on"))


def _results(results: list[Message], calls: dict[str, ToolCall]) -> list[str]:
    shown = [f"{'Error: ' * result.is_error}{_shown(result)}" for result in results]
    if len(shown) > 1:
        pairs = zip(results, shown, strict=True)
        shown = [_labelled(text, calls.get(result.call_id)) for result, text in pairs]
    return ["Results:\n" + "\n\n".join(shown)] if shown else []


def _labelled(result: str, call: ToolCall | None) -> str:
    """A bare value among several says which call it answers; order alone is not understood."""
    if call is None:
        return result
    values = re.sub(r'"\w+":', "", call.arguments)
    if set(_WORD.findall(values.lower())) & set(_WORD.findall(result.lower())):
        return result
    return f"{call.name} {_spaced(call.arguments)[:200]}: {result}"


def _cue(question: str, more_to_try: bool) -> str:
    """What follows results. Invited to call again, a small model repeats its last calls."""
    if more_to_try or not 0 < len(question) <= _LONGEST_RESTATED:
        return prompt(_PACKAGE, "answer_or_call")
    return prompt(_PACKAGE, "answer", question=question)


def _shown(message: Message) -> str:
    return message.content + "\n[an image, which you cannot see]" * len(message.images)


def _written(message: Message) -> str:
    if not message.calls:
        return message.content
    calls = ", ".join(
        f'{{"name": {_json(call.name)}, "arguments": {_spaced(call.arguments)}}}'
        for call in message.calls
    )
    return f"{message.content}{OPEN}{calls}{CLOSE}"


def _spaced(arguments: str) -> str:
    """Arguments as the grammar spaces them, whichever model wrote them."""
    try:
        return _json(json.loads(arguments))
    except ValueError:
        return arguments


def _listed(tool: ToolSpec) -> str:
    """Less than the whole schema: the grammar sees to what is required."""
    entry: dict[str, Json] = {"name": tool.name, "description": tool.description}
    entry["parameters"] = tool.parameters.get("properties", {})
    if "$defs" in tool.parameters:
        entry["$defs"] = tool.parameters["$defs"]
    return _json(entry)


def _json(value: Json) -> str:
    return json.dumps(value, ensure_ascii=False)


def _defused(text: str) -> str:
    """The tokenizer reads `<|im_end|>` in a document as the end of the turn, unless parted."""
    return re.sub(r"<\|(?=\w+\|>)", "< |", text)
