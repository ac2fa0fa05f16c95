"""Time the viewer in Chromium: a tree of 11,111 agents, a list of 1,000 runs, and a large map.

Run `python benchmarks/viewer.py`, or with `--map ROWS` the map alone. It needs the `browser` extra,
and Chromium on the PATH. Each line gives wall time, and the CPU time of the server and of the
page's main thread, which hold better on a loaded machine.
"""

import argparse
import asyncio
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import asynccontextmanager
from pathlib import Path

from playwright.async_api import async_playwright

from depute import Agent, Limits, run
from depute.journal.folders import runs_folder
from depute.mapping import Map
from depute.models import ScriptedModel
from depute.models.scripted import call
from depute.viewer import Viewer
from depute.viewer.catalogue import key_of

FLAGS = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]

DRAWN = "(name) => document.querySelector(`[role=img][aria-label^='${name}']`)"
LOADED = "() => document.querySelector('input[type=range]')?.max > 1000"

# From the slider's input to the frame after it.
STEP = """async (position) => {
  const slider = document.querySelector("input[type=range]");
  const began = performance.now();
  slider.value = position;
  slider.dispatchEvent(new Event("input"));
  await new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)));
  if (!document.querySelector("output").textContent.includes(position.toLocaleString("en")))
    throw new Error("the slider did not move");
  return performance.now() - began;
}"""


# From a scroll, a click on a heading or a typed word to the frame after it.
ACT = """async ([what, value]) => {
  const began = performance.now();
  if (what === "scroll") {
    const rows = document.querySelector(".rows");
    rows.scrollTop = value * rows.scrollHeight;
    rows.dispatchEvent(new Event("scroll"));
  } else if (what === "sort") {
    document.querySelector(`.heading .${value}`).click();
  } else {
    const box = document.querySelector("input[type=search]");
    box.value = value;
    box.dispatchEvent(new Event("input"));
  }
  await new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)));
  return performance.now() - began;
}"""


async def write_map(folder, rows):
    def reply(request):
        number = int(request.messages[0].content.rpartition("#")[2].split()[0])
        return json.dumps({"shop": f"Shop {number * 7919 % 10_007}", "total": number * 31 % 9973})

    schema = {"properties": {"shop": {"type": "string"}, "total": {"type": "integer"}}}
    items = (f"Receipt #{number} for three widgets, paid by card" for number in range(rows))
    job = Map(items, "Read the receipt.", schema=schema)
    result = await job.run(model=ScriptedModel(reply), run_dir=folder)
    assert result.status == "completed", result.error


async def measure_map(page, viewer, folder, rows):
    devtools = await page.context.new_cdp_session(page)
    await devtools.send("Performance.enable", {"timeDomain": "threadTicks"})
    await page.goto(f"{viewer.url}#/new")
    async with timed(f"all {rows:,} rows of a map", devtools):
        await page.evaluate(f"location.hash = '/map/{key_of(folder)}'")
        await page.get_by_text(f"{rows:,} of {rows:,} items").wait_for(timeout=300_000)
    acts = {
        "a jump of its scroll bar": [("scroll", step * 0.37 % 1) for step in range(1, 31)],
        "sorting it": [("sort", column) for column in ("f0", "f1", "item", "id")],
        "a letter in its filter": [("type", "shop 4217"[:end]) for end in range(1, 10)],
    }
    for name, steps in acts.items():
        async with timed(f"{name}, mean", devtools, len(steps)):
            times = [await page.evaluate(ACT, step) for step in steps]
        print(f"{'':4}in the page: median {statistics.median(times):.0f}, most {max(times):.0f} ms")
    assert await page.locator("button.map-row").count() < 50


async def time_map(browser, top, rows):
    await write_map(folder := (top / "maps" / "map").resolve(), rows)
    async with Viewer(runs=folder.parent) as viewer:
        page = await browser.new_page(viewport={"width": 1280, "height": 800})
        await measure_map(page, viewer, folder, rows)
        await page.close()


async def write_tree(folder, width, depth):
    def reply(request):
        task = request.messages[0].content
        if len(request.messages) > 1 or task.count(".") >= depth:
            return f"The answer to {task}"
        return [call("delegate", task=f"{task}.{part}") for part in range(width)]

    agent, limits = Agent(model=ScriptedModel(reply)), Limits(calls=100_000)
    result = await run(agent, "Part 1", run_dir=folder, title=folder.name, limits=limits)
    assert result.status == "completed", result.error


@asynccontextmanager
async def timed(name, devtools, times=1):
    async def now():
        metrics = (await devtools.send("Performance.getMetrics"))["metrics"]
        page = next(each["value"] for each in metrics if each["name"] == "ThreadTime")
        return time.perf_counter(), time.process_time(), page

    before = await now()
    yield
    wall, server, page = (1000 * (b - a) / times for a, b in zip(before, await now(), strict=True))
    print(f"{name:44} wall {wall:6.0f} ms   server {server:6.0f} ms   page {page:5.0f} ms")


def route(name):
    return f"/run/{key_of(runs_folder().resolve() / name)}"


async def measure(page, viewer):
    devtools = await page.context.new_cdp_session(page)
    await devtools.send("Performance.enable", {"timeDomain": "threadTicks"})
    await page.goto(f"{viewer.url}#/new")
    async with timed("list of 1,000 runs, never seen before", devtools):
        await page.evaluate("location.hash = '/runs'")
        await page.get_by_text("1,000 runs").wait_for()
    await page.goto(f"{viewer.url}#/new")
    async with timed("list of 1,000 runs, seen before", devtools):
        await page.evaluate("location.hash = '/runs'")
        await page.get_by_text("1,000 runs").wait_for()
    async with timed("whole history of 11,111 agents", devtools):
        await page.evaluate(f"location.hash = '{route('large')}'")
        await page.wait_for_function(LOADED)
    events = int(await page.get_by_label("Position").get_attribute("max"))
    positions = [events * share // 20 + step for share in range(1, 20) for step in (0, 1)]
    for view in ("Tree", "Timeline"):
        await page.get_by_role("tab", name=view).click()
        async with timed(f"a step of {events:,} events, {view}, mean", devtools, len(positions)):
            steps = [await page.evaluate(STEP, position) for position in positions]
        print(f"{'':4}in the page: median {statistics.median(steps):.0f}, most {max(steps):.0f} ms")


async def first_screen(browser, name, agents):
    """Seconds from asking a new viewer for a run's address to its tree on the screen."""
    serve = [sys.executable, "-m", "depute", "serve", "--no-open"]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            url = server.stdout.readline().decode().strip()
            page = await browser.new_page(viewport={"width": 1280, "height": 800})
            began = time.perf_counter()
            await page.goto(f"{url}#{route(name)}")
            await page.wait_for_function(DRAWN, arg=f"A tree of {agents:,} agents")
            seconds = time.perf_counter() - began
            await page.close()
        finally:
            server.terminate()
    return seconds


async def main(top, rows):
    os.environ["DEPUTE_HOME"] = str(top)
    async with async_playwright() as playwright:
        chromium = shutil.which("chromium")
        browser = await playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        await time_map(browser, top, rows or 100_000)
        if rows:
            return
        await write_tree(top / "runs" / "small", width=10, depth=1)
        await write_tree(top / "runs" / "large", width=10, depth=4)
        small, large = [
            statistics.median([await first_screen(browser, *tree) for _ in range(3)])
            for tree in (("small", 11), ("large", 11_111))
        ]
        print(f"first screen, 11,111 against 11: {large:.2f} s, {small:.2f} s, {large / small:.2f}")
        await write_tree(top / "runs" / "0", width=3, depth=1)
        for copy in range(1, 998):
            shutil.copytree(top / "runs" / "0", top / "runs" / str(copy))
        async with Viewer() as viewer:
            await measure(await browser.new_page(viewport={"width": 1280, "height": 800}), viewer)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--map", type=int, metavar="ROWS")
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch), parser.parse_args().map))
