"""What confinement promises. Each attempt is small, so that a failure harms nothing."""

import asyncio
import ctypes
import json
import os
import select
import shutil
import signal
import socket
import stat
import subprocess
import sys
import time
import uuid
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import pytest

import depute
from depute import load_run, run, tool
from tests.sandbox.acting import coder, script, seen
from tests.support import need

FORKS = """
import os, time
made = 0
try:
    while made < 30:
        if not os.fork():
            time.sleep(60)
            os._exit(0)
        made += 1
except OSError:
    pass
print(made)
"""
PROGRAM = """
import json, os, sys
from depute import Agent, run_sync
from depute.models import ScriptedModel
from depute.sandbox import Code
settings, *cells = json.loads(sys.stdin.read())
def ready() -> None:
    print(os.getpid(), flush=True)
model = ScriptedModel([f"```python\\n{cell}\\n```" for cell in [*cells, "final_answer(0)"]])
agent = Agent(tools=[ready], delegation=False, acting=Code(**settings))
print(run_sync(agent, "Work.", model=model).history)
"""


def alive(marker):
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            found += [process] if marker.encode() in (process / "cmdline").read_bytes() else []
    return found


def wait_until_gone(marker):
    for _ in range(600):
        if not alive(marker):
            return True
        time.sleep(0.05)
    return False


def sleeper():
    """A marker, and code that leaves a process with that marker in a session of its own."""
    marker = f"120.{uuid.uuid4().int % 10**12}"
    return (
        marker,
        f"import subprocess\nsubprocess.Popen(['sleep', '{marker}'], start_new_session=True)",
    )


async def test_there_is_no_network():
    with socket.create_server(("127.0.0.1", 0)) as server:
        cell = f"import socket\nsocket.create_connection({server.getsockname()}, 2)"
        told = await seen(coder(), cell, "socket.if_nameindex()")
    assert "ConnectionRefusedError" in told[0] and told[1] == "[(1, 'lo')]"


async def test_the_hosts_environment_is_nowhere(monkeypatch):
    monkeypatch.setenv("SOME_KEY", "hush-hush")
    cell = "import glob, os\nprint(os.environ)\nfor f in glob.glob('/proc/*/environ'):\n"
    cell += "    try:\n        print(open(f).read())\n    except OSError:\n        pass"
    (told,) = await seen(coder(), cell)
    assert "HOME" in told and "hush" not in told


async def test_the_hosts_files_are_out_of_sight_and_the_rest_is_read_only(tmp_path, home):
    (secret := tmp_path / "secret.txt").write_text("hush")
    (shown := tmp_path / "shown.txt").write_text("shown")
    hidden = [str(path) for path in (secret, home, Path(__file__), Path("/etc/passwd"))]
    fixed = "['/', '/dev', '/usr/lib', '/proc/sys/kernel/hostname', 'shown.txt', *sys.path[1:-1]]"
    told = await seen(
        coder(files=[shown]),
        f"import os, sys\n[path for path in {hidden} if os.path.exists(path)]",
        f"[path for path in {fixed} if not os.statvfs(path).f_flag & os.ST_RDONLY]",
    )
    assert told == ["[]", "[]"]


async def test_links_and_odd_files_are_not_kept(tmp_path):
    (secret := tmp_path / "secret.txt").write_text("hush")
    cell = f"import os\nos.symlink({str(secret)!r}, 'a')\nos.symlink('/usr/lib', 'b')\n"
    cell += (
        "os.mkfifo('c')\nos.mkdir('d')\nopen('d/e', 'w').close()\nopen('..\\\\f', 'w').close()\n"
    )
    cell += "open('sparse', 'w').truncate(10**10)"
    result = await run(coder(), "Work.", model=script(cell, "final_answer(0)"))
    made = load_run(result.run_dir).root.results[0]
    assert list(made.files) == ["d/e"] and "1 more files are too large" in made.value


@pytest.mark.parametrize(
    ("cell", "told"),
    [
        ("import ctypes\nctypes.string_at(0)", "crashed (SIGSEGV)"),
        ("import os\nos._exit(3)", "exited with status 3"),
        ("exit(2)", "SystemExit: 2"),
        ("input()", "EOFError"),
        ("def f():\n    f()\nf()", "RecursionError"),
        ("import sys\nsys.stdout.close()", "(no output)"),
        ("import os\nos.close(1)\nos.close(2)", "(no output)"),
        ("import os\nos.write(4, b'not a message')", "was stopped"),
        ("import os\nos.write(1, b'\\xff\\0')\nraise ValueError('\\ud800')", "ValueError"),
        ("import os\nif os.fork():\n    os.wait()", "(no output)"),
        ("final_answer = print = 5", "(no output)"),
    ],
)
async def test_the_run_outlasts_code_that_breaks_its_interpreter(cell, told):
    first, second = (await seen(coder(), "x = 1", cell, "x"))[1:]
    assert told in first and second == "1"


def pidfd_open(pid):
    """By its number, since some builds of Python lack `os.pidfd_open`."""
    handle = ctypes.CDLL(None).syscall(434, pid, 0)
    assert handle >= 0
    return handle


async def test_processes_are_limited_and_can_be_used():
    pool = "import multiprocessing\ndef f(n):\n    return -n\n"
    pool += "with multiprocessing.Pool(2) as pool:\n    print(pool.map(f, [1, 2]))"
    told = await seen(coder(processes=10), pool, FORKS, "parallel_map(abs, [-1, -2])")
    assert told[0] == "[-1, -2]" and 0 < int(told[1]) <= 10 and told[2] == "[1, 2]"


async def test_the_model_sees_warnings_but_not_deprecations():
    cell = "import warnings\nwarnings.warn('old', DeprecationWarning)\nwarnings.warn('odd')"
    (told,) = await seen(coder(), cell)
    assert "UserWarning: odd" in told and "DeprecationWarning" not in told


async def test_memory_is_limited_for_all_processes_together():
    cell = "import os, time\nos.fork()\nos.fork()\nx = b'x' * 40_000_000\ntime.sleep(30)"
    assert "more than 100 MB of memory" in (await seen(coder(memory=100), cell))[0]


async def test_memory_and_rights_that_no_limit_counts_are_not_to_be_had():
    nested = "import ctypes\nctypes.CDLL(None).unshare(0x10000000)"
    in_memory = "import ctypes\nctypes.CDLL(None).memfd_create(b'x', 0)"
    assert await seen(coder(), in_memory, nested) == ["-1", "-1"]


async def test_the_number_of_files_is_limited(monkeypatch):
    agent = coder()
    monkeypatch.setattr("depute.sandbox.bubblewrap._MOST_FILES", 200)
    cell = "import time\nfor n in range(300):\n    open(f'/tmp/{n}', 'w').close()\ntime.sleep(30)"
    assert "more than 200 files" in (await seen(agent, cell))[0]


async def test_pandas_reads_an_attachment_and_plots_are_kept(tmp_path):
    need(all(map(find_spec, ["pandas", "matplotlib"])), "pandas or matplotlib is not installed")
    (table := tmp_path / "sales.csv").write_text("town,sold\nLyon,3\nGraz,4\n")
    plot = "import pandas, matplotlib.pyplot as plt\nt = pandas.read_csv('sales.csv')\n"
    plot += "plt.plot(t.sold)\nplt.show()"
    model = script(plot, "final_answer([t.sold.sum(), t.sold.values, t[:1]])")
    result = await run(coder(files=[table], show_plots=True, timeout=200), "Work.", model=model)
    assert result.answer == [7, [3, 4], [{"town": "Lyon", "sold": 3}]]
    shown = model.requests[1].messages[-1]
    assert shown.content.endswith("Files saved: plot-1.png")
    assert [image.media_type for image in shown.images] == ["image/png"]


async def test_nothing_outlives_a_run_that_ends():
    marker, cell = sleeper()
    await seen(coder(), cell)
    assert wait_until_gone(marker)


async def test_cancelling_ends_the_code_and_its_calls():
    marker, cell = sleeper()
    begun, ended = asyncio.Event(), []

    async def stall() -> None:
        begun.set()
        try:
            await asyncio.Event().wait()
        finally:
            ended.append(True)

    async with run(coder(tools=[stall]), "Work.", model=script(f"{cell}\nstall()")) as started:
        await begun.wait()
        assert alive(marker)
    assert (await started).status == "cancelled" and ended and wait_until_gone(marker)


@pytest.fixture(params=["this user", "an ordinary user"])
def python(request, tmp_path):
    """The command for Python. The kernel's limits treat root and others differently."""
    coder()
    if request.param == "this user":
        return [sys.executable]
    if os.getuid():
        pytest.skip("this user is an ordinary one")
    need(shutil.which("setpriv"), "setpriv is not installed")
    # The other user must be able to reach Python, which may lie in root's home.
    needed = [Path(sys.base_prefix), Path(sys.prefix), Path(depute.__file__).parents[1]]
    closed = {p for path in needed for p in path.parents if not p.stat().st_mode & stat.S_IXOTH}
    view = ["bwrap", "--die-with-parent", "--dev-bind", "/", "/", "--chdir", "/"]
    view += ["--perms", "1777", "--tmpfs", "/tmp", "--setenv", "DEPUTE_HOME", "/tmp/home"]
    for folder in sorted(closed):
        view += ["--tmpfs", folder]
    for path in needed:
        view += ["--dir", path.parent, "--ro-bind", path, path]
    user = ["--reuid=54321", "--regid=54321", "--clear-groups"]
    return [*view, "setpriv", *user, sys.executable]


def test_limits_hold_and_nothing_survives_kill_9(python):
    marker, cell = sleeper()
    checks = f"{cell}\n{FORKS}\nassert 0 < made <= 10\n"
    checks += (
        "try:\n    b'x' * 300_000_000\nexcept MemoryError:\n    ready()\n    sum(range(10**10))"
    )
    settings = {"engine": "bubblewrap", "processes": 10, "memory": 200}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*python, "-c", PROGRAM], **pipes) as host:
        try:
            host.stdin.write(json.dumps([settings, checks]))
            host.stdin.close()
            process = int(host.stdout.readline())
            assert alive(marker)
            os.kill(process, signal.SIGKILL)
        finally:
            host.kill()
    assert wait_until_gone(marker)


async def test_code_cannot_pass_a_call_off_as_an_earlier_one():
    calls = []

    @tool(max_calls=1, safe_to_repeat=True)
    def once(n: int) -> None:
        calls.append(n)

    cell = "once(1)\nhost = final_answer.__self__\n"
    cell += "host.numbering.next = 0\nhost.numbers_used.clear()\nonce(2)"
    assert "was stopped" in (await seen(coder(tools=[once]), cell))[0] and calls == [1]


@pytest.mark.parametrize("settings", [{"engine": "monty"}, {"unconfined": True}])
def test_the_other_interpreters_end_with_kill_9_too(settings):
    coder(), coder("monty")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    busy = "ready()\nfor n in range(10**9):\n    pass"
    with subprocess.Popen([sys.executable, "-c", PROGRAM], **pipes) as host:
        host.stdin.write(json.dumps([settings, busy]))
        host.stdin.close()
        host.stdout.readline()
        lists = Path(f"/proc/{host.pid}/task").glob("*/children")
        children = [pidfd_open(int(pid)) for each in lists for pid in each.read_text().split()]
        time.sleep(0.2)  # for the loop to begin
        host.kill()
    assert children
    for child in children:
        assert select.select([child], [], [], 15)[0]
        os.close(child)
