"""Search documents as an agent would."""

import argparse
import json
import re
import sys
from dataclasses import asdict

from depute.core.errors import UsageError
from depute.research.index import Index, Paths

_MOST_WARNINGS = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("query", help="any text; put -- before one that begins with a dash")
    parser.add_argument(
        "--docs",
        action="append",
        required=True,
        metavar="PATH",
        help="a folder or file to search (a .jsonl of {title, text} is a corpus); may be repeated",
    )
    parser.add_argument(
        "-k", type=int, default=10, metavar="N", help="how many results (default: 10)"
    )
    parser.add_argument("--json", action="store_true", help="print a list of {source, title, text}")


def main(args: argparse.Namespace) -> int:
    if args.k < 1:
        raise UsageError(f"-k is {args.k}; ask for at least 1 result")
    found = open_index(args.docs, warnings=None).search(args.query, args.k)
    if args.json:
        print(json.dumps([asdict(passage) for passage in found], indent=2))
    elif not found:
        print("Nothing matches.", file=sys.stderr)
    else:
        blocks = (f"{n}. {p.title}\n   {p.source}\n\n{p.text}" for n, p in enumerate(found, 1))
        print(_printable("\n\n".join(blocks)))
    return 0


def open_index(paths: Paths, warnings: int | None = _MOST_WARNINGS) -> Index:
    """An up-to-date index. Progress and the files left out go to standard error."""
    index = Index(paths)
    refreshed = index.refresh(_show_progress if sys.stderr.isatty() else None)
    shown = refreshed.problems[:warnings]
    for problem in shown:
        print(f"warning: {_printable(problem)}", file=sys.stderr)
    if more := len(refreshed.problems) - len(shown):
        print(f"warning: and {more} more, which `depute search` lists", file=sys.stderr)
    if not refreshed.files:
        print(f"warning: no files are in {', '.join(map(str, index.paths))}", file=sys.stderr)
    return index


def _show_progress(done: int, total: int) -> None:
    line = f"Indexing: {done} of {total} files"
    print(line if done < total else " " * len(line), end="\r", file=sys.stderr, flush=True)


def _printable(text: str) -> str:
    """Control characters in a document must not drive the terminal."""
    return re.sub("[\x00-\x08\x0b-\x1f\x7f-\x9f]", " ", text)
