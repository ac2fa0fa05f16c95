import asyncio
import json
import re
import shutil
import sys
from dataclasses import replace

import pytest

from depute import Agent, DeputeError, Limits, Message, ModelError, Reply, UsageError
from depute.agents import Planner
from depute.evals import Dataset, Evaluation, Task
from depute.models import ScriptedModel, call
from depute.training import Command, export, load_training, train, train_sync
from tests.training.rules import read_checked, said, sources

STEPS = ["Open the red drawer.", "Count the spoons.", "So it is 7.", "Subtract the forks."]
TEST = [Task(f"x{n}", f"Unseen riddle {n} of mine", "7") for n in range(4)]


def needing(*counts):
    return [Task(f"t{n}", f"Needs {n}", "7", steps=STEPS) for n in counts]


def seen(request):
    text = "\n".join([request.instructions, *(message.content for message in request.messages)])
    return [step for step in STEPS if step in text]


def by_hints(request):
    question = request.messages[0].content
    return "7" if len(seen(request)) >= int(re.search(r"\d", question)[0]) else "0"


@pytest.fixture
def sample(tmp_path):
    async def sample(script, tasks, agent=None, **options):
        model = ScriptedModel(script)
        options = {"test": TEST, "export_only": True, "retries": 0} | options
        training = await train(agent or Agent(), tasks, out=tmp_path, model=model, **options)
        return training.rounds[0], read_checked(tmp_path / "round-1" / "train.jsonl"), model

    return sample


async def test_hints_grow_one_at_a_time_until_success_and_leave_no_trace(sample, tmp_path):
    first, rows, model = await sample(by_hints, needing(0, 2, 9))
    shown = {}
    for request in model.requests:
        shown.setdefault(request.messages[0].content, []).append(seen(request))
    safe = [STEPS[0], STEPS[1], STEPS[3]]
    assert shown == {f"Needs {n}": [safe[:k] for k in range(min(n, 3) + 1)] for n in (0, 2, 9)}
    assert [said(row) for row in rows] == [["Needs 0", "7"], ["Needs 2", "7"]]
    assert {row["messages"][0]["content"] for row in rows} == {model.requests[0].instructions}
    levels = [(each.questions, each.solved, each.examples) for each in first.levels]
    assert levels == [(3, 1, 1), (2, 0, 0), (2, 1, 1), (1, 0, 0)]
    assert [(s["run"], s["hints"]) for s in sources(tmp_path / first.file)] == [
        ("round-1/hints-0/runs/t0-0", 0),
        ("round-1/hints-2/runs/t2-0", 2),
    ]
    assert read_checked(export(tmp_path, out=tmp_path / "again" / "here").file) == rows


async def test_no_key_reaches_the_folder(sample, tmp_path):
    await sample(by_hints, needing(0), model_settings={"api_key": "sk-hush", "top_p": 0.5})
    texts = [file.read_text() for file in tmp_path.rglob("*.json*")]
    assert "sk-hush" not in "".join(texts) and "top_p" in "".join(texts)


async def test_hints_can_be_limited(sample):
    first, rows, _ = await sample(by_hints, needing(1, 2), max_hints=1)
    assert (len(first.levels), [said(row)[0] for row in rows]) == (2, ["Needs 1"])


async def test_a_planner_alone_sees_the_hints(sample):
    def script(request):
        if "You plan" in request.instructions:
            return "Look inside." if seen(request) else "Guess."
        assert not seen(request)
        return "7" if "Look inside." in request.messages[-1].content else "0"

    _, rows, model = await sample(script, needing(1), Agent(hooks=[Planner()]))
    model.assert_done()
    assert [said(row)[-1] for row in rows] == ["7", "Look inside."]
    assert said(rows[1])[:-1] == [message.content for message in model.requests[0].messages]


@pytest.mark.parametrize("task", ["Please OPEN the\nred drawer!", "Do as the hint says"])
async def test_examples_that_betray_a_hint_are_dropped_down_the_tree(sample, task):
    def script(request):
        asked, first = request.messages[0].content, len(request.messages) == 1
        if asked == "Needs 1" and seen(request) and first:
            return [call("delegate", task=task), call("delegate", task="clean")]
        return call("delegate", task="grandchild") if asked == task and first else str(7 - first)

    first, rows, _ = await sample(script, needing(1))
    assert [said(row)[0] for row in rows] == ["clean"]
    assert first.dropped == {"quotes or mentions a hint": 3}


@pytest.mark.parametrize(("tool", "kept"), [("page", ["Needs 1"]), ("delegate", [])])
async def test_a_page_may_say_clue_but_a_child_may_not(sample, tool, kept):
    def page(task: str) -> str:
        return "Clue is a film."

    def script(request):
        if request.messages[0].content == "look":
            return "As the hint says."
        if len(request.messages) > 1:
            return "7"
        return call(tool, task="look") if seen(request) else "0"

    _, rows, _ = await sample(script, needing(1), Agent(tools=[page], root_tools=True))
    assert [said(row)[0] for row in rows] == kept


async def test_what_the_question_says_is_no_quotation(sample):
    task = Task("t", "Needs 1 hint. Open the red drawer now", "7", steps=STEPS)
    assert len((await sample(by_hints, [task]))[1]) == 1


async def test_no_example_holds_a_test_question(sample):
    script = {"Needs": [call("delegate", task="Solve: unseen riddle 2 of mine."), "7"], "": ["7"]}
    first, rows, _ = await sample(script, needing(0))
    assert (rows, first.dropped) == ([], {"holds a test question": 2})


async def test_a_seeded_split_keeps_twins_together_and_never_asks_the_test(tmp_path):
    tasks = [Task(f"t{n}", f"Sum {n // 2}{'?' * (n % 2)}", "7") for n in range(20)]
    asked = []
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        model = ScriptedModel(lambda request: "7")
        options = {"model": model, "export_only": True, "split_seed": seed}
        await train(Agent(), tasks, out=tmp_path / name, **options)
        asked.append({request.messages[0].content.rstrip("?") for request in model.requests})
        assert (len(model.requests), len(asked[-1])) == (16, 8)
    assert asked[0] == asked[1] != asked[2]


@pytest.mark.parametrize(
    ("tasks", "options", "message"),
    [
        (needing(0), {"test": [Task("x", " NEEDS  0?", "7")]}, "overlap"),
        (Dataset(needing(0), kind="gaia"), {}, "keepers ask"),
        (needing(0), {"test": [Task("x", "Withheld")]}, "no answer"),
        (needing(0), {"test": [Task("x", "Name?", "Bo")], "scorer": "number"}, "not a number"),
        (needing(0), {"export_only": False}, "cannot be trained on this machine"),
        (needing(0), {"export_only": False, "trainer": Command("no-such-program")}, "no such"),
        (needing(0), {"export_only": False, "trainer": str, "test": None}, "left to test on"),
        (needing(0), {"test": TEST * 2}, "have the id"),
        ([replace(TEST[0], benchmark="gaia"), *needing(0)], {}, "keepers ask"),
        *(
            ([Task("a", one, "7")], {"test": [Task("b", other, "7")]}, "overlap")
            for one, other in [
                ("COVID-19 and/or flu", "COVID 19 and or flu"),
                ("What's $1,000 in the U.S.?", "Whats $1000 in the US"),
                ("Spider-Man", "Spiderman"),
            ]
        ),
        (needing(0), {"test": None, "test_share": 1}, "share"),
    ],
)
async def test_what_would_fail_later_is_refused_before_any_request(
    sample, tmp_path, tasks, options, message
):
    with pytest.raises(UsageError, match=message):
        await sample([], tasks, **options)
    assert not list(tmp_path.iterdir())


async def test_questions_that_differ_in_an_operator_do_not_overlap(sample):
    tasks, test = [Task("a", "What is 0 + 7?", "7")], [Task("b", "What is 0 * 7?", "0")]
    assert len((await sample(by_hints, tasks, test=test))[1]) == 1


async def test_a_silent_server_is_an_error_and_the_same_call_goes_on(sample):
    with pytest.raises(DeputeError, match=r"did not reply in 2 of 2 attempts.*refused"):
        await sample(lambda request: ModelError("refused"), needing(0, 1))
    assert len((await sample(by_hints, needing(0, 1)))[1]) == 2


class School:
    """Stands for a service whose Nth model gets `scores[N]` of the test's tasks right."""

    def __init__(self, folder, scores):
        self.folder, self.scores = folder, scores
        self.requests, self.files = [], []
        self.before_request = lambda: None

    def options_for(self, spec, changes):
        def reply(request):
            self.before_request()
            number, question = int(spec[-1]), request.messages[0].content
            self.requests.append((number, question, len(seen(request))))
            if question.startswith("Needs"):
                return f"FINAL ANSWER: {by_hints(request)}" + "." * number
            return "7" if int(re.search(r"\d", question)[0]) < self.scores[number] else "0"

        return {"model": ScriptedModel(reply, name=spec)}

    def fit(self, file):
        self.files.append(read_checked(file))
        return f"openai:m{len(self.files)}"

    def train(self, agent=None, **options):
        usual = {"model": "openai:m0", "trainer": self.fit, "test": TEST, "parallel": 1}
        options = usual | {"options_for": self.options_for} | options
        return train(agent or Agent(), needing(0, 1), out=self.folder, **options)


async def test_rounds_build_on_each_other_and_stop_at_the_best(tmp_path):
    school = School(tmp_path, [1, 2, 4, 3, 4])
    training = await school.train(Agent(model="openai:m0"), model=None, rounds=9)
    assert [each.sampled_with for each in training.rounds] == [f"openai:m{n}" for n in range(3)]
    assert [len(rows) for rows in school.files] == [2, 4, 6]
    assert training.baseline.score == 0.25
    assert [each.test.gain for each in training.rounds] == [0.25, 0.75, 0.5]
    assert (training.best, training.best_model, training.status) == (2, "openai:m2", "finished")
    assert load_training(tmp_path) == training


async def test_the_base_model_stays_the_best_if_no_round_beats_it(tmp_path):
    training = await School(tmp_path, [2, 2, 1, 4]).train(rounds=3, patience=2)
    assert (len(training.rounds), training.best, training.best_model) == (2, 0, "openai:m0")


@pytest.mark.parametrize("crash_at", [1, 2, 4, 8, 12, 16])
async def test_a_stop_at_any_stage_repeats_nothing(tmp_path, crash_at):
    whole, school = School(tmp_path / "whole", [1, 2, 3]), School(tmp_path / "cut", [1, 2, 3])
    expected = await whole.train(rounds=2)
    work = asyncio.create_task(school.train(rounds=2))

    def crash():
        if len(school.requests) == crash_at and not work.done():
            work.cancel()
            raise ModelError("in flight", retryable=True)

    school.before_request = crash
    with pytest.raises(asyncio.CancelledError):
        await work
    assert load_training(school.folder).status == "running"
    assert replace(await school.train(rounds=2), created=0) == replace(expected, created=0)
    assert (school.requests, school.files) == (whole.requests, whole.files)


async def test_an_export_and_a_failed_trainer_go_on_to_more_rounds(tmp_path):
    school = School(tmp_path, [1, 2, 3])
    await school.train(export_only=True)
    for trainer, why in ((lambda file: 1 / 0, "ZeroDivision"), (lambda file: None, "no model's")):
        with pytest.raises(DeputeError, match=why):
            await school.train(trainer=trainer)
        assert why in load_training(tmp_path).error
    assert not (await school.train()).error
    assert (await school.train(rounds=2)).best == 2
    assert len(school.requests) == len(set(school.requests))
    for change, named in (({"per_task": 3}, "per_task was 16"), ({"trainer": str}, "the trainer")):
        with pytest.raises(UsageError, match=named):
            await school.train(**change)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"answer_format": "Be brief."}, "answer_format"),
        ({"agent": Agent(instructions="Other.")}, "agent"),
        ({"limits": Limits(steps=3)}, "limits"),
        ({"test": [replace(task, aliases=["0"]) for task in TEST]}, "the digest of the test"),
    ],
)
async def test_a_change_that_would_pass_for_learning_is_refused(tmp_path, change, named):
    school = School(tmp_path, [1, 1, 1])
    await school.train()
    with pytest.raises(UsageError, match=f"{named} was"):
        await school.train(rounds=2, patience=2, **change)


async def test_an_outage_in_the_baseline_is_no_gain(tmp_path):
    school = School(tmp_path, [4, 4])

    def fail_from(count):
        def fail():
            if len(school.requests) >= count:
                raise ModelError("down")

        school.before_request = fail

    fail_from(4)  # three requests sample, and one task of the baseline is answered
    with pytest.raises(DeputeError, match="did not reply in 3 of 4 attempts: down"):
        await school.train()
    fail_from(10)
    training = await school.train()
    assert (training.baseline.score, training.baseline.failed, training.best) == (1, 0, 0)
    assert training.rounds[0].test.failed == 1


async def test_the_base_model_judges_every_stage_with_the_tests_decoding(tmp_path):
    judges = set()

    def options_for(spec, changes):
        def reply(request):
            if not request.output:
                return "7"
            judges.add((spec, *changes))
            return json.dumps({"reason": "", "verdict": "right"})

        return {"model": ScriptedModel(reply, name=spec)}

    await School(tmp_path, []).train(options_for=options_for, scorer="judge", sample_temperature=1)
    assert judges == {("openai:m0",)}


async def test_the_total_holds_over_all_stages_and_can_be_raised(tmp_path):
    school = School(tmp_path, [1, 2])
    for calls in (2, 5, 5, 9):
        with pytest.raises(DeputeError, match="total limit"):
            await school.train(total=Limits(calls=calls))
        assert len(school.requests) <= calls
    assert (await school.train(total=Limits(calls=20))).best == 1
    assert len(school.requests) == 11


async def test_a_benchmark_as_the_test_has_its_own_scorer(tmp_path):
    await School(tmp_path, [1, 2]).train(test=Dataset(TEST, kind="gaia"))
    scorers = [Evaluation(tmp_path / n).manifest["scorer"] for n in ("round-1/hints-0", "baseline")]
    assert scorers == ["exact", "gaia"]


async def test_a_task_that_cannot_start_stops_no_training_also_in_a_notebook(tmp_path):
    def agent(task):
        if task.id == "t9":
            raise UsageError("no agent for this one")
        return Agent()

    options = {"model": ScriptedModel(by_hints), "test": TEST, "export_only": True}
    assert train_sync(agent, needing(0, 9), out=tmp_path, **options).rounds[0].solved == 1


async def test_with_no_right_attempt_nothing_is_trained(tmp_path):
    school = School(tmp_path, [0])
    with pytest.raises(DeputeError, match="no attempt gave an example"):
        await school.train(scorer=lambda task, answer: False)
    assert not school.files


async def test_starter_examples_are_labelled_and_come_before_the_baseline(tmp_path):
    turns = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    (file := tmp_path / "starter.jsonl").write_text(json.dumps({"messages": turns}))
    school = School(tmp_path / "out", [0, 1, 3])
    training = await school.train(starter=file)
    assert [len(rows) for rows in school.files] == [1, 3]
    assert (training.baseline.score, training.rounds[0].test.gain) == (0.25, 0.5)
    kinds = [each["kind"] for each in sources(school.folder / training.rounds[0].file)]
    assert kinds == ["starter", "turn", "turn"]
    with pytest.raises(UsageError, match="does not go with --export-only"):
        await School(tmp_path / "other", [0]).train(starter=file, export_only=True)
    empty = [turns[0], {"role": "assistant"}]
    for bad, why in ((turns[:1], "last message"), (empty, "no `content`"), ("Hi", "chat format")):
        file.write_text(json.dumps({"messages": bad}))
        with pytest.raises(UsageError, match=f"line 1: .*{why}"):
            await school.train(starter=file)


async def test_a_command_gets_its_words_unread_by_any_shell(tmp_path):
    program = "import sys; open(sys.argv[1] + '/got', 'w').write(repr(sys.argv[2:]))"
    words = [sys.executable, "-c", f"{program}; print('busy\\nopenai:m1')", "{folder}", "{base}"]
    school = School(tmp_path / "a b; $HOME", [1, 2])
    with pytest.raises(DeputeError, match="exited with status 4"):
        await school.train(trainer=Command([sys.executable, "-c", "exit(4)"]))
    assert (await school.train(trainer=Command(words))).best_model == "openai:m1"
    got = (school.folder / "round-1" / "adapter" / "got").read_text()
    assert got == repr(["openai:m0", str(school.folder / "round-1" / "train.jsonl")])


async def test_a_right_answer_that_was_cut_off_is_named_as_the_cause(tmp_path):
    model = ScriptedModel(lambda request: Reply(Message("assistant", "7"), finish="length"))
    cause = r"cut off at the output limit \(1\); raise --max-output"
    with pytest.raises(DeputeError, match=cause):
        await train(Agent(), needing(0), out=tmp_path / "t", model=model, test=TEST, trainer=str)
    record = load_training(tmp_path / "t")
    assert record.status == "stopped" and re.search(cause, record.error)
    assert sum(record.rounds[0].dropped.values()) == 1
    with pytest.raises(UsageError, match=cause):
        export(tmp_path / "t", out=tmp_path / "out")


async def test_a_copy_of_a_training_names_its_own_adapter(tmp_path):
    await School(tmp_path / "a", [1, 2]).train()
    record, adapter = tmp_path / "a" / "training.json", tmp_path / "a" / "round-1" / "adapter"
    record.write_text(record.read_text().replace('"openai:m1"', json.dumps(f"local:{adapter}")))
    (adapter / "weights").touch()
    copy = load_training(shutil.copytree(tmp_path / "a", tmp_path / "b"))
    own = tmp_path / "b" / "round-1" / "adapter"
    assert copy.best_model == copy.rounds[0].model == f"local:{own}"


def test_a_trainer_that_is_not_executable_is_told_from_one_that_is_missing(tmp_path):
    (script := tmp_path / "tune.sh").touch()
    with pytest.raises(UsageError, match="not executable"):
        Command([script]).check("local")
