"""Count how many labelled strings and table rows survive conversion.

Usage: python benchmarks/quality/reading.py FOLDER...

Each folder has a `cases.jsonl`. A case names a `file` and lists `must_contain`,
`must_not_contain` and `table_rows` (the first two cells of a row). A case with a `url` is a web
page, which is read twice: whole, and as main content, to which `must_not_contain` applies.
"""

import argparse
import json
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from depute.documents import read
from depute.documents.markdown import plain


def squeezed(markdown: str) -> str:
    return " ".join(plain(markdown).split())


def has_row(markdown: str, first: str, second: str) -> bool:
    lines = (squeezed(line) for line in markdown.splitlines() if line.lstrip().startswith("|"))
    return any(first in line and second in line.partition(first)[2] for line in lines)


def checks(folder: Path, case: dict) -> Iterator[tuple[str, str, bool]]:
    """For each label of a case: the measure, the label, and whether it holds."""
    whole = read(folder / case["file"], base_url=case.get("url", "")).text
    text = main = squeezed(whole)
    if "url" in case:
        main = squeezed(read(folder / case["file"], main=True).text)
    for wanted in case["must_contain"]:
        yield "strings kept", wanted, " ".join(wanted.split()) in text
        if "url" in case:
            yield "strings kept in main content", wanted, " ".join(wanted.split()) in main
    for unwanted in case["must_not_contain"]:
        yield "clutter left out", unwanted, " ".join(unwanted.split()) not in main
    for row in case.get("table_rows", []):
        yield "table rows kept", str(row), has_row(whole, *row)


def measure(folder: Path) -> None:
    passed: Counter[str] = Counter()
    total: Counter[str] = Counter()
    began = time.monotonic()
    for line in (folder / "cases.jsonl").read_text("utf-8").splitlines():
        case = json.loads(line)
        if case.get("needs", "text") == "text":
            for name, label, holds in checks(folder, case):
                total[name] += 1
                passed[name] += holds
                if not holds:
                    print(f"  missed ({name}) in {case['id']}: {label}")
    figures = "; ".join(f"{name} {passed[name]}/{count}" for name, count in total.items())
    print(f"{folder.name}: {figures}; {time.monotonic() - began:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    for folder in parser.parse_args().folders:
        measure(folder)
