"""Recognise the public benchmarks, and bring their rows to the common columns."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path

from depute.core.errors import UsageError, needs_extra
from depute.core.messages import Json, Message
from depute.evals.rows import read_rows, unpacked

Fields = dict[str, Json]

_GAIA_FILES = ("metadata.parquet", "metadata.jsonl")
_GSM8K_ANSWER = re.compile(r"(?s)(.*)(?:^|\n)#### *(-?[\d,.]+)\s*")


def locate(source: str) -> Path:
    """The file behind a path, a folder of GAIA, or `gaia:SPLIT` on the Hugging Face Hub."""
    path = Path(source).expanduser()
    if not path.exists() and (hub := re.fullmatch(r"gaia(?::(validation|test))?", source)):
        path = _download_gaia(hub[1] or "validation")
    if not path.exists():
        raise UsageError(f"there is no dataset at {source}; check the path")
    if not path.is_dir():
        return path
    for folder in (path, path / "validation", path / "2023" / "validation"):
        if found := [folder / name for name in _GAIA_FILES if (folder / name).is_file()]:
            return found[0]
    raise UsageError(f"{source} is a folder, and not GAIA's; name the file that holds the tasks")


def _download_gaia(split: str) -> Path:
    with needs_extra("datasets", "downloading GAIA"):
        import huggingface_hub
    try:
        root = huggingface_hub.snapshot_download(
            "gaia-benchmark/GAIA", repo_type="dataset", allow_patterns=f"2023/{split}/*"
        )
    except Exception as error:  # the Hub's own errors, and those of its HTTP client
        raise UsageError(
            f"cannot download GAIA ({type(error).__name__}): accept its terms at "
            "huggingface.co/datasets/gaia-benchmark/GAIA and run `hf auth login`, "
            "or name a folder that holds it"
        ) from error
    return Path(root) / "2023" / split


def recognise(row: Fields) -> str:
    """The benchmark that has rows like this one, or empty text."""
    has = row.keys()
    if has >= {"task_id", "level", "final_answer", "file_name"} or "annotator_metadata" in has:
        return "gaia"
    if "function" in has and isinstance(row.get("question"), list):
        return "bfcl"
    if "categories" in has and has & {"decomposition", "necessary_evidence"}:
        return "fanoutqa"
    if "question_decomposition" in has or has >= {"decomposition", "hops"}:
        return "musique"
    if has & {"supporting_facts", "supporting_sentences"}:
        return "hotpotqa"
    if any(_GSM8K_ANSWER.fullmatch(str(row.get(name))) for name in ("answer", "solution")):
        return "gsm8k"
    return ""


def reshaper(kind: str, path: Path) -> Callable[[Fields], Fields]:
    """A function from a row to the fields that its benchmark keeps under other names or forms."""
    if kind == "bfcl":
        answers = _bfcl_answers(path)
        return lambda row: _bfcl(row, answers)
    reshape: Callable[[Fields], Fields] = _RESHAPERS.get(kind, lambda row: {})
    return lambda row: reshape(row) | {own: row[own] for own in ("steps", "level") if row.get(own)}


def _gaia(row: Fields) -> Fields:
    notes = unpacked(row.get("annotator_metadata"))
    steps = notes.get("Steps") if isinstance(notes, dict) else None
    return {"steps": steps} | ({"final_answer": None} if row.get("final_answer") == "?" else {})


def _gsm8k(row: Fields) -> Fields:
    if not (found := _GSM8K_ANSWER.fullmatch(str(row.get("answer")))):
        return {}
    working, answer = found.groups()
    steps = re.sub(r"<<.*?>>", "", working).splitlines()
    return {"answer": answer.replace(",", ""), "steps": steps}


def _musique(row: Fields) -> Fields:
    steps = list(_sub_questions(row.get("decomposition") or row.get("question_decomposition")))
    return {"steps": steps, "level": f"{len(steps)} hops"}


def _fanoutqa(row: Fields) -> Fields:
    return {"steps": list(_sub_questions(row.get("decomposition")))}


def _sub_questions(parts: Json) -> Iterator[str]:
    for part in unpacked(parts) or ():
        yield part["question"]
        yield from _sub_questions(part.get("decomposition"))


def _bfcl_answers(path: Path) -> dict[str, Json]:
    """BFCL's own release keeps the answers in a second file."""
    beside = path.parent / "possible_answer" / path.name
    rows = read_rows(beside, ()) if beside.is_file() else ()
    return {row.fields.get("id", ""): row.fields.get("ground_truth") for row in rows}


def _bfcl(row: Fields, answers: dict[str, Json]) -> Fields:
    category = row.get("category") or re.sub(r"_[\d-]+$", "", row["id"])
    if len(row["question"]) != 1 or "java" in category:
        raise ValueError("only BFCL's single-turn Python cases can be scored")
    # A history has no system messages, so they reach the model as the user's.
    *before, last = (
        Message("assistant" if turn["role"] == "assistant" else "user", turn["content"])
        for turn in row["question"][0]
    )
    expected = row.get("ground_truth", answers.get(row["id"]))
    if expected is None and "relevance" not in category:
        raise ValueError("its answer is not in a file of this name in possible_answer/ beside it")
    return {
        "question": last.content,
        "ground_truth": [] if "irrelevance" in category else expected,
        "category": category,
        "bfcl": {"tools": tuple(row["function"]), "history": tuple(before)},
    }


_RESHAPERS: dict[str, Callable[[Fields], Fields]] = {
    "gaia": _gaia,
    "gsm8k": _gsm8k,
    "musique": _musique,
    "fanoutqa": _fanoutqa,
}
