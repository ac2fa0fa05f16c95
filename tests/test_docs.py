"""The manual is true: its examples run, its commands exist, and its links lead somewhere."""

import os
import re
import shlex
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from depute.cli.main import COMMANDS, parser_of

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
RUN = ("python", "console")


def blocks(page):
    return re.findall(r"^```(\S[^\n]*)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


def file_name(kind, text):
    """A block is a file if its first line is a comment with its name, or if it has a title."""
    found = re.search(r'title="(.+)"', kind) or re.match(r"# (\w+\.py)\n", text)
    return found and found[1]


@pytest.mark.parametrize(
    "page", [p for p in PAGES if any(kind in RUN for kind, _ in blocks(p))], ids=lambda p: p.name
)
def test_a_pages_examples_run_in_order(page, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"cwd": tmp_path, "env": os.environ | {"PATH": path}, "encoding": "utf-8"}
    script = []
    for kind, text in blocks(page):
        if name := file_name(kind, text):
            (tmp_path / name).write_text(text, "utf-8")
        elif kind == "python":
            script.append(text)
        elif kind == "console":
            for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", text, re.M):
                done = subprocess.run(command, shell=True, capture_output=True, **options)
                assert done.returncode == 0, done.stderr
                # In the output that a page shows, `...` stands for anything.
                pattern = ".*".join(map(re.escape, re.split(r"\.\.\.\n?", shown)))
                assert re.fullmatch(pattern, done.stdout, re.S), done.stdout
    (tmp_path / "page.py").write_text("\n\n".join(script), "utf-8")

    done = subprocess.run([sys.executable, "page.py"], capture_output=True, **options)

    assert done.returncode == 0, done.stderr


def test_every_command_that_needs_a_key_or_a_server_at_least_parses():
    shells = (text for page in PAGES for kind, text in blocks(page) if kind == "sh")
    lines = [line for text in shells for line in text.replace("\\\n", " ").splitlines()]
    commands = [
        found[1] for line in lines if (found := re.match(r"(?:\w+=\S+ )*depute (.*)", line))
    ]
    parsers = {name: parser_of(name) for name in COMMANDS}
    assert len(commands) > 50
    for command in commands:
        name, *words = shlex.split(re.split(r" [|><&]+ ", command)[0], comments=True)
        parsers[name].parse_args(words)


def test_the_install_page_lists_every_extra():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    cells = re.findall(r"^\| (.*?) \|", (ROOT / "docs/install.md").read_text("utf-8"), re.M)
    assert {"dev", *re.findall(r"`(\w+)`", "".join(cells))} == set(project["optional-dependencies"])


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in PAGES:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.S)
        for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken


def anchors(page):
    """As GitHub makes them: a second heading of the same name is numbered."""
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.M)
    names = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
    return {*names, *(f"{name}-1" for name in names if names.count(name) > 1)}
