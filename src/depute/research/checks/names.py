"""Find the names in a sentence: what a paraphrase must keep as its source spells it."""

import re

# A capital at the start of a sentence or of a list's item shows nothing.
_NAME = re.compile(r"(?<=[^.!?:*-] )[A-Z]\w+|`[^`]+`|\b[a-z]+[A-Z_]\w+|\b[A-Z]\w*[A-Z]\w*")


def names(sentence: str) -> list[str]:
    """Its words with a capital, and its identifiers."""
    return _NAME.findall(sentence)
