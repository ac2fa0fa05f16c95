"""Between the program's message dicts and the runtime's messages."""

import json
from collections.abc import Mapping
from typing import Any

from depute.core.errors import UsageError
from depute.core.messages import Json, Message, ToolCall, as_text, well_formed

_SWARMS_OWN = ("sender", "tool_name")


class Transcript:
    """Remembers the dict of each message, so that a server gets it as the program wrote it.

    Attributes:
        added: The messages of this run, in Swarm's form.
    """

    def __init__(self) -> None:
        self.added: list[dict[str, Json]] = []
        self._dicts: dict[int, tuple[Message, dict[str, Json]]] = {}

    def read(self, given: object) -> Message:
        fields = as_json(given)
        try:
            message = _message(fields)
        except (AttributeError, KeyError, TypeError):
            raise UsageError(
                f"{ascii(given)[:80]} is no message; write one as "
                '{"role": "user", "content": "..."}'
            ) from None
        self._dicts[id(message)] = (message, fields)
        return message

    def add(self, message: Message, raw: Mapping[str, Json], sender: str) -> dict[str, Json]:
        """Take a message that joined the history. `raw` is the reply that it came from."""
        fields = _fields(message)
        if message.role == "tool":
            fields["tool_name"] = message.sender
        else:
            for call, given in zip(
                fields["tool_calls"] or (), raw.get("tool_calls") or (), strict=False
            ):
                call.update({key: value for key, value in given.items() if key not in call})
            blank = "" if raw.get("content") == "" else None
            fields = {"function_call": None, **raw, **fields, "sender": sender}
            fields["content"] = message.content or blank
        self._dicts[id(message)] = (message, fields)
        self.added.append(fields)
        return fields

    def wire(self, message: Message) -> dict[str, Json]:
        """Without Swarm's own keys and empty ones, which strict servers refuse."""
        known = self._dicts.get(id(message))
        fields = known[1] if known else _fields(message)
        return {
            key: value
            for key, value in fields.items()
            if key == "content" or (key not in _SWARMS_OWN and value not in (None, []))
        }


def as_json(value: Any) -> Json:
    """A copy in plain data of a dict, an SDK's object or a double of one."""
    if isinstance(value, Mapping):
        return {key: as_json(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [as_json(each) for each in value]
    if value is None or isinstance(value, str | int | float):
        return value
    for name in ("model_dump_json", "json"):
        if callable(dump := getattr(value, name, None)) and isinstance(text := dump(), str):
            return json.loads(text)
    fields = getattr(value, "__dict__", {})
    return as_json({k: v for k, v in fields.items() if k[0] != "_" and not callable(v)})


def _message(fields: dict[str, Json]) -> Message:
    role, content = fields["role"], fields.get("content") or ""
    if isinstance(content, list):
        content = "\n".join(part.get("text") or f"[{part.get('type')}]" for part in content)
    text = well_formed(as_text(content))
    if role == "tool":
        name = fields.get("tool_name") or ""
        return Message("tool", text, call_id=fields["tool_call_id"], sender=name)
    if role != "assistant":
        return Message("user", text, origin="" if role == "user" else role)
    calls = tuple(
        ToolCall(call["function"]["name"], as_text(call["function"]["arguments"]), call["id"])
        for call in fields.get("tool_calls") or ()
    )
    return Message("assistant", text, calls, sender=fields.get("sender") or "")


def _fields(message: Message) -> dict[str, Json]:
    fields: dict[str, Json] = {"role": message.role, "content": message.content}
    if message.role == "tool":
        fields["tool_call_id"] = message.call_id
    elif message.role == "assistant":
        calls = [
            {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
            for c in message.calls
        ]
        fields["tool_calls"] = calls or None
    return fields
