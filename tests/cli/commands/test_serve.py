import asyncio
import base64
import json
import sys

import aiohttp
import pytest
from yarl import URL

from depute import load_run
from depute.cli import main
from depute.journal import list_runs

SERVE = "import sys; from depute.cli import main; sys.exit(main(['serve', *sys.argv[1:]]))"


async def test_serve_chats_by_its_flags_and_forks_only_what_this_user_began(server, project):
    runs = project / "runs"
    own = ["run", "lookup abc", *server.flags, "--tools", "tools.py", "--max-depth", "0"]
    assert await asyncio.to_thread(main, [*own, "--run-dir", str(runs / "own")]) == 0
    first, *rest = (runs / "own" / "journal.jsonl").read_text().splitlines(keepends=True)
    (project / "other.py").write_text("open('imported', 'w')")
    (runs / "foreign").mkdir()
    foreign = first.replace("tools.py", "other.py").replace("lookup abc", "Foreign")
    (runs / "foreign" / "journal.jsonl").write_text("".join([foreign, *rest]))

    command = (sys.executable, "-c", SERVE, "--runs", "runs", *server.flags)
    serving = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
    try:
        url = URL((await serving.stdout.readline()).decode().strip())
        async with aiohttp.ClientSession(url.origin()) as session:

            async def ask(path, body=None):
                method = "POST" if body else "GET"
                async with session.request(
                    method, f"/api/{path}", params=url.query, json=body
                ) as r:
                    return await r.json()

            async def answer(started):
                async with session.ws_connect(
                    f"/api/runs/{started['key']}/follow", params=url.query
                ) as updates:
                    while (head := (await updates.receive_json())["head"])["here"]:
                        for each in head["approvals"]:  # a fork asks before it repeats a tool
                            yes = {"id": each["id"], "approved": True}
                            await ask(f"runs/{started['key']}/decide", yes)
                return load_run(next(r.folder for r in list_runs(runs) if r.id == head["id"]))

            keys = {run["title"]: run["key"] for run in (await ask("runs"))["runs"]}
            edit = {"at": "root:0", "replace": "lookup xyz"}
            forked = await answer(await ask(f"runs/{keys['lookup abc']}/fork", edit))
            assert forked.root.outcome.answer == "XYZ"
            assert "from elsewhere" in (await ask(f"runs/{keys['Foreign']}/fork", edit))["error"]
            files = [["note.txt", base64.b64encode(b"attached words").decode()]]
            chat = await answer(await ask("runs", {"text": "Hello", "files": files}))
            assert "attached words" in chat.root.outcome.answer
            assert "note.txt" in json.dumps(chat.entry["flags"]["files"])
    finally:
        serving.terminate()
    assert await serving.wait() == 0
    assert not (project / "imported").exists()


@pytest.mark.parametrize(
    "flags", [["--port", "99999"], ["--tools", "no.py"], ["--runs", "tools.py"]]
)
def test_serve_refuses_bad_flags_in_one_line(project, capsys, flags):
    assert main(["serve", *flags]) == 2
    out, err = capsys.readouterr()
    assert (out, len(err.splitlines())) == ("", 1)
