"""Find the action in a reply: its last Python block, outside any thinking."""

import ast
import re
import textwrap
import warnings

_PYTHON = re.compile(r"i?py(thon)?[\d.]*|tool_code|code", re.IGNORECASE)
_OPENING = re.compile(
    r"(?P<thinking><(?P<tag>think|thinking|reasoning)>.*?(?:</(?P=tag)>|\Z))"
    r"|(?P<thought></think>)"
    r"|^[ \t]*(?P<element><code>)"
    # A fence opens a line; after other text it needs a label, and nothing more on the line.
    r"|(?:^[ \t]*|(?<=[^`\n])(?=```py\w*[ \t]*$))(?P<fence>`{3,}+|~{3,}+)[ \t]*+\{?\.?"
    r"(?:(?P<inline>py(?:thon)?)[ \t]++(?=[^\n]+```[ \t]*$)|(?P<label>[\w.+-]*+)[^`\n]*$)",
    re.MULTILINE | re.DOTALL | re.IGNORECASE,
)
# A string that is not closed matches too, so that no text is scanned twice.
_STRING = (
    r"""(?P<long>\"{3}|'{3})(?:\\.|.)*?(?:(?P=long)|\Z)"""
    r"""|"(?:\\.|[^\\"\n])*+"?|'(?:\\.|[^\\'\n])*+'?"""
)
_UNFENCED = re.compile(r"final_answer\(|^(print\(|import \w+|from [\w.]+ import )", re.MULTILINE)


def find_action(reply: str) -> str | None:
    """The code of the last block labelled as Python, or else of the last with no label."""
    blocks = [(label, code) for label, code in _blocks(reply) if code]
    labelled = [code for label, code in blocks if _PYTHON.fullmatch(label)]
    bare = [code for label, code in blocks if not label]
    return next(reversed(labelled or bare), None)


def has_unrun_code(reply: str) -> bool:
    return sum(bool(code and _PYTHON.fullmatch(label)) for label, code in _blocks(reply)) > 1


def looks_like_code(reply: str) -> bool:
    """Whether a reply with no action seems to have meant one."""
    said = reply.rpartition("</think>")[2]
    return bool(_UNFENCED.search(said)) or said.rstrip().endswith(":")


def nodes_of(code: str) -> list[ast.AST]:
    """Its syntax tree, flat. Code that does not parse has none: running it says why."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return list(ast.walk(ast.parse(code)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []


def _blocks(reply: str) -> list[tuple[str, str]]:
    text, position = reply.replace("\r\n", "\n"), 0
    blocks: list[tuple[str, str]] = []
    after = -1
    while opening := _OPENING.search(text, position):
        follows = not text[position : opening.start()].strip() and position == after
        position = opening.end()
        if opening["thought"]:  # a server that puts the opening tag in the prompt
            blocks.clear()
        if opening["thinking"] or opening["thought"]:
            continue
        label = "code" if opening["element"] else opening["inline"] or opening["label"]
        is_python = not label or bool(_PYTHON.fullmatch(label))
        end, after = _closing(text, position, opening["fence"], is_python)
        code = textwrap.dedent(text[position:end]).strip("\n").rstrip()
        wraps_a_fence = opening["element"] and code.startswith("```")
        code = (find_action(code) or "") if wraps_a_fence else code
        # With no words between them, neither block is reasoning: they are one program in parts.
        if follows and _PYTHON.fullmatch(label) and blocks[-1][0] == label:
            code = f"{blocks.pop()[1]}\n{code}".strip("\n")
        blocks.append((label, code))
        position = after
    return blocks


def _closing(text: str, start: int, fence: str | None, is_python: bool) -> tuple[int, int]:
    """Where a block's closing mark begins and ends. Marks in strings and comments are passed."""
    mark = "</code>"
    if fence:
        run = f"(?<!{fence[0]}){fence}{fence[0]}*+"
        mark = rf"^[ \t]*{run}(?!\w)|{run}(?:<end_\w+>)?[ \t]*$"
    skipped = rf"|{_STRING}|#(?:(?!{mark})[^\n])*" if is_python else ""
    pattern = re.compile(f"(?P<mark>{mark}){skipped}", re.MULTILINE | re.DOTALL)
    for found in pattern.finditer(text, start):
        if found["mark"]:
            return found.span()
    return len(text), len(text)
