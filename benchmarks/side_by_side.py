"""Run `compare.py` on Depute and its peers in one go; print the tables and draw the plot."""

import argparse
import contextlib
import subprocess
import sys
from pathlib import Path

import compare

HERE = Path(__file__).resolve().parent
PYTHON = ".venvs/depute/bin/python"
TREE, LOOP = "TREE depth=3 fanout=10", "LOOP steps=500"
DEPUTE = f"{PYTHON} -m peers.depute"
COMMAND_LINE = (
    f"{PYTHON} -m depute run --model openai:gpt-4o --tools lookup_tool.py --max-calls 100000 "
    "--max-steps 1000 --root-tools --base-url"
)
TUNED = ("openai_agents", "pydantic_ai", "langgraph")
LABELS = {
    "depute": "Depute",
    "langgraph": "LangGraph",
    "openai_agents": "OpenAI Agents SDK",
    "pydantic_ai": "Pydantic AI",
    "redel": "ReDel",
}


def peer(name: str, flags: str = "") -> str:
    return f"{name}=.venvs/{name}/bin/python -m peers.{name} {flags}"


def table(title: str, tasks: list[str], drivers: list[str], *flags: str) -> dict[str, float]:
    """Print one table, and return each driver's CPU per call on the first task."""
    command = [sys.executable, "compare.py", "--timeout=600", *flags]
    command += [f"--task={task}" for task in tasks]
    print(f"\n## {title}\n", flush=True)
    costs: dict[str, float] = {}
    with subprocess.Popen([*command, *drivers], cwd=HERE, stdout=subprocess.PIPE, text=True) as ran:
        for line in ran.stdout or ():
            print(line, end="", flush=True)
            cells = [cell.strip() for cell in line.split("|")]
            if cells[2:4] == [tasks[0], "ok"]:
                costs[cells[1]] = float(cells[5])
    return costs


def start_up(drivers: list[str], repeat: int) -> None:
    """Print the CPU time of a whole two-call run: the first driver's, against the best other."""
    seconds = {}
    with compare.serve() as url, contextlib.chdir(HERE):
        for name, _, command in (driver.partition("=") for driver in drivers):
            runs = [compare.run(command, url, compare.STARTUP_TASK, 60) for _ in range(repeat)]
            if (run := compare.median(runs)).result != "ok":
                raise SystemExit(f"{name}: {run.result}")
            seconds[name] = run.cpu
    ours, *peers = seconds
    best = min(peers, key=seconds.__getitem__)
    print(f"\n## Start-up\n\n{ours} {seconds[ours]:.2f} s, {best} {seconds[best]:.2f} s: ", end="")
    print(f"{seconds[ours] / seconds[best]:.2f} times")


def plot(panels: dict[str, dict[str, float]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 2.7), layout="constrained")
    for axes, (title, costs) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        names = sorted((name for name in costs if name != "floor"), key=costs.__getitem__)
        colours = ["#4f46e5" if name.startswith("depute") else "#b4b8c2" for name in names]
        labels = [LABELS.get(name, name) for name in names]
        axes.bar_label(axes.barh(labels, [costs[name] for name in names], color=colours), padding=3)
        axes.set(title=title, xlabel="CPU ms per model call", xmargin=0.2)
        axes.invert_yaxis()
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeat", default="3", help="runs for each row; the median is shown")
    parser.add_argument("--plot", type=Path, default=HERE.parent / "docs/images/performance.png")
    args = parser.parse_args()
    repeat = f"--repeat={args.repeat}"
    subprocess.run([sys.executable, "-m", "compileall", "-q", HERE.parent / "src"], check=True)
    tuned = [peer(name, "--http sdk-aiohttp") for name in TUNED]
    redel, floor = peer("redel", "--http sdk-aiohttp"), peer("floor", "--journal {tmp}/journal")
    whole = [f"depute={DEPUTE}", f"depute run={COMMAND_LINE.replace(' run', ' run --no-stream')}"]
    streamed = [f"depute={DEPUTE} --stream", f"depute run={COMMAND_LINE}"]
    streamed += [*(f"{driver} --stream" for driver in tuned), redel]
    panels = {
        "1,111 agents, whole replies": ([TREE], [*whole, floor, *tuned]),
        "1,111 agents, streamed": ([TREE], streamed),
        "One agent, 500 steps": ([LOOP], [whole[0], *tuned, redel, peer("smolagents")]),
    }
    plot({title: table(title, *rows, repeat) for title, rows in panels.items()}, args.plot)
    table("10% of replies are 429 or 500", [TREE], whole[:1], repeat, "--fault-rate=0.1")
    start_up([whole[0], *tuned, redel, peer("smolagents")], int(args.repeat))


if __name__ == "__main__":
    main()
