"""Tool use in plain turns of text, for a model whose chat template cannot show its calls."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from itertools import groupby, takewhile
from typing import NamedTuple

from depute.core.messages import Json, Message, ToolCall
from depute.core.model import OnDelta, Request, ToolSpec
from depute.core.prompts import prompt
from depute.models.local.dialects import AS_BLOCKS, AS_LIST, CALL_TAG, Dialect

MOST_CALLS = 8

_PACKAGE = "depute.models.local"
_SHORTEST_PASSAGE = 200  # characters; a shorter result can equal another by chance, as `True` does
_LOOP = re.compile(r"(.{30,250}?)\1{3}", re.DOTALL)  # matched against the text reversed
_WORD = re.compile(r"[^\W\d]{4,}")
_CALL = re.compile(r'\{"name": ("(?:[^"\\]|\\.)*"), "arguments": ')
_BEFORE_CALL = re.compile(r"(?:[\[,\s]|</?tool_call>)*")


class Span(NamedTuple):
    """A stretch of a transcript. `own` marks what the model writes, its end-of-turn token too.

    Attributes:
        text: Its exact text.
    """

    text: str
    own: bool


def render(request: Request, reply: Message | None = None) -> list[Span]:
    """The exact text that SmolLM2 reads for a request, and then writes for `reply`."""
    plain = flatten(request, AS_LIST)
    spans, read = [], f"<|im_start|>system\n{plain.instructions}<|im_end|>\n"
    for turn in plain.messages:
        read += f"<|im_start|>{turn.role}\n"
        if turn.role == "assistant":
            spans += [Span(read, False), Span(f"{turn.content}<|im_end|>", True)]
            read = "\n"
        else:
            read += f"{turn.content}<|im_end|>\n"
    spans.append(Span(f"{read}<|im_start|>assistant\n", False))
    return [*spans, _own(reply, AS_LIST)] if reply else spans


def render_by_template(apply: Callable[..., str], request: Request, reply: Message) -> list[Span]:
    """As `render`, for SmolLM3. `apply` gives its template's prompt for messages and variables."""
    plain, variables = flatten(request, AS_BLOCKS), template_variables(request, AS_BLOCKS)
    spans, done = [], 0
    messages = [{"role": "system", "content": plain.instructions}]
    for turn in (*plain.messages, reply):
        if turn.role == "assistant":
            read, own = apply(messages, **variables), _own(turn, AS_BLOCKS)
            spans += [Span(read[done:], False), own]
            done = len(read) + len(own.text)
        messages.append({"role": turn.role, "content": turn.content.lstrip("\n")})
    return spans


def _own(reply: Message, dialect: Dialect) -> Span:
    text = _defused(_written(reply, dialect))
    return Span((text.lstrip("\n") if dialect.lists_tools else text) + "<|im_end|>", True)


def template_variables(request: Request, dialect: Dialect) -> dict[str, Json]:
    """Thinking is off: with it, a small model describes calls and invents their results."""
    tools = [asdict(tool) for tool in request.tools if dialect.lists_tools]
    return {"enable_thinking": False, **({"tools": tools} if tools else {})}


def flatten(request: Request, dialect: Dialect) -> Request:
    """The same request with no tools, calls or results: only alternating turns of text.

    What agents have in common comes first, and no turn depends on a later one, so that each
    prompt begins with one that the server has read already.
    """
    parts = [request.instructions or prompt(_PACKAGE, "assistant")]
    if request.tools and not dialect.lists_tools:
        parts.insert(0, prompt(_PACKAGE, "tools", tools=", ".join(map(_listed, request.tools))))
    turns = [Message(turn.role, _defused(turn.content)) for turn in _turns(request, dialect)]
    return Request(_defused("\n\n".join(parts)), turns, max_output=request.max_output)


def is_circling(request: Request) -> bool:
    """Whether the last calls brought only results that this task has had already."""
    latest = reversed(list(_repeats(request.messages)))
    repeats = [again for _, again in takewhile(lambda each: each[0].role == "tool", latest)]
    return bool(repeats) and all(repeats)


def read_reply(text: str) -> Message:
    """Split a reply into its text and calls. A call that was cut off keeps its broken JSON."""
    content, opened, rest = text.partition(CALL_TAG)
    calls, at = [], 0
    while (gap := _BEFORE_CALL.match(rest, at)) and (found := _CALL.match(rest, gap.end())):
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
        self._passed = 0

    def add(self, delta: str) -> None:
        self.text += delta
        before, bracket, rest = self.text.rpartition("<")
        self._pass_on(before if bracket and CALL_TAG.startswith(bracket + rest) else self.text)
        loop = _LOOP.match(self.text[:-1000:-1])
        if loop and re.search(r"\w\w \w\w", loop[1]) and not _CALL.search(loop[0][::-1]):
            raise Looping

    def finish(self) -> None:
        """Pass on what was held back because it might have been the start of a call."""
        self._pass_on(self.text)

    def _pass_on(self, text: str) -> None:
        if self._on_delta and (new := text.partition(CALL_TAG)[0][self._passed :]):
            self._passed += len(new)
            self._on_delta(new)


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


def _turns(request: Request, dialect: Dialect) -> Iterator[Message]:
    calls: dict[str, ToolCall] = {}
    history = _each_passage_once(request.messages)
    for own, group in groupby(history, lambda message: message.role == "assistant"):
        messages = list(group)
        if own:
            calls = {call.id: call for message in messages for call in message.calls}
            yield Message("assistant", "\n\n".join(_written(m, dialect) for m in messages))
            continue
        results = [message for message in messages if message.role == "tool"]
        said = [message for message in messages if message.role == "user"]
        parts = [*_results(results, calls, dialect), *map(_shown, said)]
        if not (said or dialect.lists_tools):
            parts.append(prompt(_PACKAGE, "answer_or_call"))
        yield Message("user", "\n\n".join(parts))
    if request.messages and request.messages[-1].role == "assistant":
        yield Message("user", prompt(_PACKAGE, "go_on"))


def _results(results: list[Message], calls: dict[str, ToolCall], dialect: Dialect) -> list[str]:
    shown = [f"{'Error: ' * result.is_error}{_shown(result)}" for result in results]
    if len(shown) > 1:
        pairs = zip(results, shown, strict=True)
        shown = [_labelled(text, calls.get(result.call_id)) for result, text in pairs]
    if dialect.lists_tools:
        return [f"<tool_response>\n{text}\n</tool_response>" for text in shown]
    return ["Results:\n" + "\n\n".join(shown)] if shown else []


def _labelled(result: str, call: ToolCall | None) -> str:
    """A bare value among several says which call it answers; order alone is not understood."""
    if call is None:
        return result
    values = re.sub(r'"\w+":', "", call.arguments)
    if set(_WORD.findall(values.lower())) & set(_WORD.findall(result.lower())):
        return result
    return f"{call.name} {_spaced(call.arguments)[:200]}: {result}"


def _shown(message: Message) -> str:
    return message.content + "\n[an image, which you cannot see]" * len(message.images)


def _written(message: Message, dialect: Dialect) -> str:
    if not message.calls:
        return message.content
    calls = dialect.between_calls.join(
        f'{{"name": {_json(call.name)}, "arguments": {_spaced(call.arguments)}}}'
        for call in message.calls
    )
    return f"{message.content}{dialect.opening}{calls}{dialect.closing}"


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
