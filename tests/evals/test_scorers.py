import json
import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from depute import ToolCall
from depute.evals import Task, load_dataset
from depute.evals.bfcl import mismatch, tool_specs
from depute.evals.intervals import interval, paired_interval, pass_at, sign_test
from depute.evals.scorers import scorer


def value(name, answer, truth, **fields):
    chosen = scorer(name)
    return float(chosen.function(Task("1", "Q", truth, **fields), chosen.extract(answer)).value)


@pytest.mark.parametrize(
    ("answer", "truth", "right"),
    [
        ("$1,234.0", "1234", True),
        ("17%", "17", True),
        ("17 km", "17", False),
        ("17.0001", "17", False),
        ("1000", "1,000", False),
        ("1, 0", "1,000", True),
        ("A; b ,$3", "a, B, 3", True),
        ("b, a", "a, b", False),
        ("St Louis, x", "St. Louis, x", False),
        ("Sea-gull.", "seagull", True),
        ("the seagull", "seagull", False),
        ("I thought FINAL ANSWER: 3\n**Final answer:** 4\nDone.", "4", True),
        (["a", 3], "a, 3", True),
    ],
)
def test_gaia_follows_the_official_rules(answer, truth, right):
    assert value("gaia", answer, truth) == right


@pytest.mark.parametrize(
    ("name", "answer", "truth", "score"),
    [
        ("exact", "The  Beatles!", "beatles", 1),
        ("exact", "Beatles band", "beatles", 0),
        ("exact", "-1.5", "15", 0),
        ("exact", "42.0", 42, 1),
        ("exact", "", "A", 0),
        ("exact", "A.", "a", 1),
        ("f1", "Jack Owens the singer", "Jack Owens", 0.8),
        ("f1", "yes it is", "yes", 0),
        ("f1", "", "x", 0),
        ("number", "3 + 4 makes $1,207.50.", "1207.5", 1),
        ("number", "It fell to \u22125", "-5", 1),
        ("number", "10-5", "5", 1),
        ("number", "-5", "5", 0),
        ("number", 0.1 + 0.2, "0.3", 1),
        ("number", "10000000000000001", "10000000000000000", 0),
        ("number", "FINAL ANSWER: 7\nThat took 2 steps.", 7, 1),
        ("number", "none", "0", 0),
        ("fanoutqa", "Chad: 1,200. Peru: 15.", {"Chad": 1200, "Peru": 5}, 0.75),
        ("fanoutqa", "Yes, it is.", True, 1),
        ("fanoutqa", "Chadwick", ["Chad"], 0),
    ],
)
def test_scores(name, answer, truth, score):
    assert value(name, answer, truth) == pytest.approx(score)


@pytest.mark.parametrize("name", ["gaia", "exact", "f1"])
def test_an_alias_is_right_too(name):
    assert value(name, "Dodgers", "LA team", aliases=["dodgers"]) == 1


@given(st.sampled_from(["gaia", "exact", "f1", "number", "fanoutqa"]), st.text(), st.text())
def test_any_text_gets_a_score_from_0_to_1(name, answer, truth):
    assert 0 <= value(name, answer, truth) <= 1


def test_number_agrees_with_gsm8ks_marks_on_model_solutions(shared):
    truths = {task.id: task.answer for task in load_dataset(shared / "gsm8k/test.jsonl")}
    rows = list(map(json.loads, (shared / "gsm8k/model_solutions.jsonl").read_bytes().splitlines()))
    same = sum(value("number", r["solution"], truths[r["id"]]) == r["is_correct"] for r in rows)
    assert same >= 0.995 * len(rows)


PLOT = {
    "name": "geo.plot",
    "parameters": {
        "type": "dict",
        "properties": {
            "city": {"type": "string"},
            "zoom": {"type": "integer"},
            "at": {"type": "tuple", "items": {"type": "float"}},
            "scale": {"type": "float"},
        },
        "required": ["city"],
    },
}
WANTED = {"geo.plot": {"city": ["New York"], "zoom": ["", 1], "at": ["", [1.5]], "scale": [2.0]}}


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({}, ""),
        ({"city": "new-york", "zoom": 1, "at": [1.5]}, ""),
        ({"city": "York"}, "city of"),
        ({"zoom": True}, "zoom of"),
        ({"zoom": "1"}, "zoom of"),
        ({"at": [1.5, 2.5]}, "at of"),
        ({"scale": None}, "lacks scale"),
        ({"colour": "red"}, "should not have colour"),
    ],
)
def test_bfcl_checks_each_argument(change, why):
    given = {k: v for k, v in ({"city": "New York", "scale": 2} | change).items() if v is not None}
    found = mismatch([ToolCall("geo_plot", json.dumps(given))], [WANTED], [PLOT])
    assert why in found if why else not found


def test_bfcl_wants_each_call_once_in_any_order():
    wanted = [{"geo.plot": {"city": [city]}} for city in "xy"]
    x, y = (ToolCall("geo_plot", json.dumps({"city": city})) for city in "xy")
    assert not mismatch([y, x], wanted, [PLOT])
    assert all(mismatch(calls, wanted, [PLOT]) for calls in ([x, x], [x], [x, y, y]))
    assert mismatch([x], [], [PLOT])
    assert "not a JSON object" in mismatch([ToolCall("geo_plot", "{")], wanted[:1], [PLOT])


def test_bfcl_accepts_the_public_answers_and_offers_valid_schemas(shared):
    from jsonschema import Draft202012Validator

    def choose(accepted):
        chosen = {k: [o for o in options if o != ""] for k, options in accepted.items()}
        return {name: build(options[0]) for name, options in chosen.items() if options}

    def build(option):
        if isinstance(option, list):
            return list(map(build, option))
        return choose(option) if isinstance(option, dict) else option

    tasks = load_dataset(shared / "bfcl/cases.jsonl")
    refused = 0
    for task in tasks:
        pairs = [pair for each in task.answer for pair in each.items()]
        calls = [ToolCall(name, json.dumps(choose(accepted))) for name, accepted in pairs]
        refused += bool(mismatch(calls, task.answer, task.tools))
    assert refused <= 0.02 * len(tasks)  # a few labels name arguments that the function lacks
    for spec in (spec for task in tasks[::4] for spec in tool_specs(task.tools)):
        Draft202012Validator.check_schema(spec.parameters)


def test_intervals_match_published_values():
    assert interval([1] * 81 + [0] * 182) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert interval([0] * 20) == pytest.approx((0, 0.1611), abs=1e-4)
    assert sign_test(9, 1) == pytest.approx(22 / 1024)
    assert sign_test(0, 0) == 1
    assert pass_at(2, 4, 1) == 0.5


@pytest.mark.parametrize(
    ("method", "values"),
    [
        (interval, [0, 0, 0, 1]),
        (interval, [0, 0, 0, 0.4, 0.67, 1]),
        (paired_interval, [-1, 0, 0, 0, 0, 0, 1, 1]),
        (paired_interval, [-0.5, 0, 0, 0, 0.3, 1]),
    ],
)
def test_intervals_hold_the_true_mean_about_95_times_in_100(method, values):
    draw, truth = random.Random(0), math.fsum(values) / len(values)
    bounds = [method(draw.choices(values, k=30)) for _ in range(2000)]
    assert 0.93 < sum(low <= truth <= high for low, high in bounds) / 2000 < 0.98
