"""A resume that is itself stopped takes nothing from the output."""

import asyncio
import csv
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest
from openpyxl import load_workbook

from depute import Agent, Throttle
from depute.mapping import Map
from depute.models import ScriptedModel
from depute.viewer.tables import MapTable
from tests.mapping.test_map import Echo, echo, item_of, rows_in


def said_in(path):
    if path.suffix == ".jsonl":
        rows = [list(row.values()) for row in rows_in(path)]
    elif path.suffix == ".csv":
        rows = list(csv.reader(path.read_text("utf-8-sig").splitlines()))[1:]
    else:
        rows = list(load_workbook(path).active.values)[1:]
    return [row[1] or row[3] for row in rows]


@asynccontextmanager
async def stuck_at(text, job, folder, **options):
    """A resume, one item at a time, which never gets that item's answer."""
    reached = asyncio.Event()

    async def reply(request):
        if item_of(request) == text:
            reached.set()
            await asyncio.Event().wait()
        return echo(request)

    async with job.resume(folder, model=ScriptedModel(reply), throttle=Throttle(1), **options):
        await reached.wait()
        yield


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv", "out.xlsx"])
async def test_finished_rows_stay_while_a_resume_runs_and_after_it_stops(tmp_path, clock, name):
    out, rows = tmp_path / name, []

    def job(*items):
        return Map(items, "Echo.", schema=Echo, out=out, on_row=rows.append)

    folder = (await job("a", "b", "bad", "c").run(model=ScriptedModel(echo))).run_dir
    for _ in range(2):
        before = out.read_bytes()
        async with stuck_at("new", job("a", "new", "c", "edited b", "bad"), folder):
            await asyncio.sleep(5)
            assert out.read_bytes() == before  # which is what a kill would leave
        assert said_in(out) == ["a", "pending", "c", "pending", "failed"]
        assert (rows[-3].id, rows[-3].answer) == (3, Echo(said="c", size=1))
    (table := MapTable(folder)).catch_up()
    assert table.items()[2]["cells"] == ["c", "1"]


async def test_the_output_grows_again_once_a_resume_has_caught_up(tmp_path, clock):
    out = tmp_path / "out.jsonl"
    first = await Map(["a", "b"], "Echo.", schema=Echo, out=out).run(model=ScriptedModel(echo))
    async with stuck_at("d", Map(list("abcd"), "Echo.", schema=Echo, out=out), first.run_dir):
        await asyncio.sleep(5)
        assert said_in(out) == ["a", "b", "c"]


async def test_no_row_is_kept_for_a_file_or_an_agent_that_has_changed(tmp_path):
    (files := tmp_path / "files").mkdir()
    for name in "abcd":
        (files / f"{name}.txt").write_text(name)
    job = Map(files, "Echo.", schema=Echo, out=(out := tmp_path / "out.jsonl"))
    folder = (await job.run(model=ScriptedModel(echo))).run_dir
    for name in "bc":
        (files / f"{name}.txt").write_text(f"new {name}")
    async with stuck_at("new b", job, folder):
        pass
    assert said_in(out) == ["a", "pending", "pending", "d"]
    async with stuck_at("new b", replace(job, agent=Agent(instructions="Be brief.")), folder):
        pass
    assert said_in(out) == ["a", "pending", "pending", "pending"]
