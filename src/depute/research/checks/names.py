"""Find the proper names of an English sentence, by their capitals."""

import re

from depute.research.checks.figures import months
from depute.research.words import stems

# Only after a word in lower case: a capital that starts a sentence or a label shows nothing.
_NAMES = re.compile(r"\b[a-z]+,? ((?:[A-Z][a-z]\w* ?)+)")


def unknown_names(sentence: str, known: frozenset[str]) -> list[str]:
    """Those whose stems are not among the known ones. A source may give a month in digits."""
    found = " ".join(_NAMES.findall(sentence)).split()
    return [name for name in dict.fromkeys(found) if not (stems(name) <= known or months(name))]
