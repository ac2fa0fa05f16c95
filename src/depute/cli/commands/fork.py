"""Branch a run."""

import argparse
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from depute.cli.files import allow_file_flags
from depute.cli.flags import add_shared_flags
from depute.cli.output import reserved_stdout
from depute.cli.reopening import add_run_argument, add_trust_flag, reopened
from depute.cli.report import add_json_flag
from depute.cli.running import Watcher
from depute.cli.setup import Setup
from depute.core.messages import Json
from depute.journal.folders import find_run
from depute.journal.state import load_run
from depute.models.providers import provider_of
from depute.models.specs import FOR_ONE_MODEL
from depute.runtime import fork


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_run_argument(parser)
    add(
        "--at",
        required=True,
        metavar="AGENT_PATH:STEP",
        help="where to branch, as `depute show` prints it; step 0 is the agent's task",
    )
    add("--run-dir", metavar="DIR", help="the fork's folder (default: a new one)")
    add(
        "--replace",
        metavar="TEXT",
        help="new text for that task or reply (default: ask the model again)",
    )
    add(
        "--call",
        type=_call,
        metavar="N",
        help="with --replace: edit the result of that call, from 0; 0.2 is the third inside code",
    )
    add("--instructions", metavar="TEXT", help="that agent's instructions from there on")
    add_json_flag(parser)
    allow_file_flags(parser)
    add_trust_flag(parser)
    add_shared_flags(parser)
    parser.epilog = "Here --model is that agent's model from there on; the others keep theirs."


def _call(text: str) -> str:
    if not re.fullmatch(r"\d{1,9}(\.\d{1,9})*", text := text.strip()):
        raise argparse.ArgumentTypeError(f"must be a call's number, such as 0 or 0.2, not {text!r}")
    return ".".join(str(int(part)) for part in text.split("."))


def _take_model_flags(args: argparse.Namespace, entry: dict[str, Json]) -> dict[str, Any]:
    """Remove the flags that describe the new model, since the other agents keep the run's own."""
    names = [*FOR_ONE_MODEL, "context_window"]
    stored = entry.get("flags")
    old = stored.get("model") if isinstance(stored, dict) else None
    if isinstance(old, str) and provider_of(old) is not provider_of(args.model):
        names += ["base_url", "headers"]
    taken = {name: value for name in names if (value := getattr(args, name)) is not None}
    vars(args).update(dict.fromkeys(("model", *taken)))
    return taken


def main(args: argparse.Namespace) -> int:
    origin = find_run(args.run)
    folder = Path(args.run_dir).expanduser().absolute() if args.run_dir else None
    state = load_run(origin)
    new_model = args.model and Setup(model=args.model).model
    own = _take_model_flags(args, state.entry) if new_model and state.entry else {}
    watcher, saving = Watcher(), Setup(save_files=args.save_files, save_report=args.save_report)
    with reopened(state, args) as setup, reserved_stdout() as out:
        del state
        # A fork is an experiment, so it writes to the user's folders only if it is asked itself.
        setup = replace(
            setup,
            write=bool(args.write),
            save_files=saving.save_files,
            save_report=saving.save_report,
        )
        forked = fork(
            setup.build(),
            origin,
            args.at,
            replace=args.replace,
            call=args.call,
            with_instructions=args.instructions,
            with_model=new_model and setup.with_model(new_model, **own).resolve(new_model),
            run_dir=folder,
            **watcher.attached_to(setup.options()),
        )
        return watcher.see_through(forked, setup, out, as_json=args.json)
