"""Read the result of a tool call that code made in place of the model."""

from depute.core.errors import Stop
from depute.core.events import ToolFinished
from depute.core.messages import Json, as_text


def value_of(result: ToolFinished) -> Json:
    """Its value. A call that failed stops the agent, and does not pass for an empty result."""
    if result.is_error:
        raise Stop(as_text(result.value))
    return result.value
