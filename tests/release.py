"""Check what users install: that it resolves to wheels, and works outside this checkout.

`make release-check` runs this. It downloads packages and a model, so it is not among the tests.
"""

import argparse
import csv
import os
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from itertools import product
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
UV = [sys.executable, "-m", "uv", "--quiet"]
PYTHONS = ("3.11", "3.14", "3.15")
PLATFORMS = (
    *("x86_64-manylinux_2_28", "aarch64-manylinux_2_28"),
    *("x86_64-apple-darwin", "aarch64-apple-darwin", "x86_64-pc-windows-msvc"),
)


def output_of(*command, **options):
    done = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options)
    return done.stdout


def check_wheels_exist():
    """For what `make demo` and `make test` install."""
    for platform in PLATFORMS:
        for python, extras in product(PYTHONS, ("local,docs", "dev")):
            output_of(
                *(*UV, "pip", "compile", ROOT / "pyproject.toml", f"--extra={extras}"),
                *("--only-binary=:all:", "--no-binary=depute"),
                *(f"--python-platform={platform}", f"--python-version={python}"),
                env=os.environ | {"MACOSX_DEPLOYMENT_TARGET": "13.0"},
            )
        print(f"{platform}: wheels alone")


def check_install(address, folder, model):
    output_of(*UV, "venv", f"--python={sys.executable}", folder / "venv")
    output_of(
        *UV, "pip", "install", f"--python={folder / 'venv'}", f"depute[local,docs] @ {address}"
    )
    shutil.copytree(ROOT / "examples", folder / "examples")
    command = folder / "venv" / ("Scripts" if os.name == "nt" else "bin") / "depute"
    options = {"cwd": folder, "env": os.environ | {"DEPUTE_MODEL": model}}

    question = (folder / "examples/demo/question.txt").read_text("utf-8").strip()
    demo = ("run", question, "--docs=examples/demo/docs", "--run-dir=runs/demo")
    print("demo:", output_of(command, *demo, **options).strip())

    (folder / "items.csv").write_text("text\nI live in Lyon.\nGreetings from Graz!\n")
    city = '{"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}'
    (folder / "city.json").write_text(city)
    mapping = ("map", "items.csv", "Which city?", "--schema=city.json", "--out=cities.csv")
    output_of(command, *mapping, **options)
    with (folder / "cities.csv").open(encoding="utf-8-sig") as file:
        cities = [row["city"] for row in csv.DictReader(file)]
    assert len(cities) == 2 and all(cities), cities
    print("map:", cities)
    check_viewer(command, options)


def check_viewer(command, options):
    serve = [command, "serve", "--runs=runs", "--port=0"]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True, **options) as server:
        try:
            link = next(word for word in server.stdout.readline().split() if "://" in word)
            address, _, token = link.partition("?")

            def get(path):
                with urllib.request.urlopen(f"{address}{path}?{token}") as response:
                    return response.read()

            for file in (ROOT / "src/depute/viewer/static").iterdir():
                assert get(file.name.removesuffix("index.html")) == file.read_bytes(), file.name
            assert b"Korrin Lighthouse" in get("api/runs")
            print("viewer: serves its page, and lists the demo's run")
        finally:
            server.terminate()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="local", help="for the demo and the map")
    model = parser.parse_args().model
    check_wheels_exist()
    with tempfile.TemporaryDirectory() as scratch:
        output_of(*UV, "build", "--wheel", f"--out-dir={scratch}", ROOT)
        (wheel,) = Path(scratch).glob("*.whl")
        commit = output_of("git", "rev-parse", "HEAD", cwd=ROOT).strip()
        addresses = {"wheel": wheel.as_uri(), "git": f"git+{ROOT.as_uri()}@{commit}"}
        for name, address in addresses.items():
            print(f"From {name}:")
            (folder := Path(scratch) / name).mkdir()
            check_install(address, folder, model)
