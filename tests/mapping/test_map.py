import asyncio
import csv
import json
import random
import re
from datetime import date
from decimal import Decimal

import pytest
from openpyxl import Workbook, load_workbook
from pydantic import BaseModel

from depute import Agent, Invalid, Limits, ModelError, Throttle, UsageError, fork, replay, workflow
from depute.mapping import Map, MapSpec, MapSummary, Quoted
from depute.models import ScriptedModel, call
from depute.workflows.parts import size_of, split_text


class Echo(BaseModel):
    said: str
    size: int


def item_of(request):
    return re.search(r"<item>\n(.*)\n</item>", request.messages[0].content, re.S)[1]


def echo(request):
    if (text := item_of(request)).startswith("bad"):
        return ModelError("no such item")
    return json.dumps({"said": text, "size": len(text)})


@pytest.fixture
def model():
    return ScriptedModel(echo)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.jsonl"


def rows_in(path):
    return [json.loads(line) for line in path.read_text("utf-8").split("\n") if line]


async def rows_of(items, model, task="Echo it.", **options):
    rows = []
    await Map(items, task, **{"schema": Echo, **options}, on_row=rows.append).run(model=model)
    return rows


async def test_every_item_gets_a_row_in_order_and_a_failure_has_no_data(out):
    async def slowest_first(request):
        for _ in range(30 - 5 * len(item_of(request))):
            await asyncio.sleep(0)
        return echo(request)

    items = [{"id": "a", "text": "x"}, {"text": "bad"}, {"id": 7, "text": " "}, "long"]
    result = await Map(items, "Echo.", schema=Echo, out=out).run(model=ScriptedModel(slowest_first))
    assert (result.status, result.answer) == ("partial", MapSummary(4, 2, 2, 0))
    assert [list(row.values()) for row in rows_in(out)] == [
        ["a", "x", 1, "completed", ""],
        [2, None, None, "failed", "no such item"],
        [7, None, None, "failed", "item 3: it is empty"],
        [4, "long", 4, "completed", ""],
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "id,Note,Secret\n007,hello,x\nID,bye,y\n"),
        ("a.csv", "Tickets\n\nID;Note;Secret\r\n007;hello;x\r\nID;bye;y\r\n"),
        ("a.tsv", "\tid\tnote\tsecret\n0\t007\thello\tx\n1\tID\tbye\ty\n"),
        (
            "a.jsonl",
            '{"id":"007","note":"hello","secret":"x"}\n\n{"id":"ID","note":"bye","secret":"y"}',
        ),
        (
            "a.json",
            '{"data":[{"id":"007","note":"hello","secret":"x"},{"id":"ID","note":"bye","secret":"y"}]}',
        ),
    ],
)
async def test_the_model_sees_the_chosen_columns_of_any_dataset(model, tmp_path, name, content):
    (file := tmp_path / name).write_text(content)
    rows = await rows_of(file, model, columns=["Note"])
    assert [(row.id, row.answer.said) for row in rows] == [("007", "hello"), ("ID", "bye")]
    assert (await rows_of(file, model))[0].answer.said.lower() == "note: hello\nsecret: x"
    with pytest.raises(UsageError, match=r"(?i)has no column 'Body'; it has id, note, secret"):
        await rows_of(file, model, columns=["note", "Body"])


@pytest.mark.parametrize(
    ("name", "content", "seen"),
    [
        (
            "a.csv",
            "id,#,Price (€),नाम,,x\n1,5,2,क,note,y\n",
            "#: 5|Price (€): 2|नाम: क|column 5: note|x: y",
        ),
        ("a.jsonl", '{"_id":"m","id":1,"C++":"a","C#":"b"}\n', "_id: m|C++: a|C#: b"),
        ("a.json", '{"next":null,"tags":["t"],"items":[{"id":1,"a":"x","b":"y"}]}', "a: x|b: y"),
    ],
)
async def test_no_column_is_lost_or_renamed(model, tmp_path, name, content, seen):
    (file := tmp_path / name).write_text(content, "utf-8")
    (row,) = await rows_of(file, model)
    assert (row.id in (1, "1"), row.answer.said) == (True, seen.replace("|", "\n"))


async def test_a_folders_files_are_items_but_not_hidden_ones_or_the_output(model, tmp_path):
    (folder := tmp_path / "in" / "sub").mkdir(parents=True)
    for name, data in {
        "sub/b.txt": b"two",
        "a.md": b"one",
        ".x": b"no",
        "c.pdf": b"%PDF-1.4 x",
        "o.csv": b"old",
    }.items():
        (folder.parent / name).write_bytes(data)

    def job(rows):
        return Map(
            folder.parent, "Echo.", schema=Echo, out=folder.parent / "o.csv", on_row=rows.append
        )

    result = await job(rows := []).run(model=model)
    assert [(row.id, row.status) for row in rows] == [
        ("a.md", "completed"),
        ("c.pdf", "failed"),
        ("sub/b.txt", "completed"),
    ]
    (folder / "b.txt").write_text("changed")
    (folder.parent / "c.pdf").unlink()
    result = await job(rows := []).resume(result.run_dir, model=model)
    assert [row.answer.said for row in rows] == ["one", "changed"]
    assert (result.status, len(model.requests)) == ("completed", 3)


async def test_text_stays_text_in_spreadsheets(model, tmp_path):
    texts = ["=1+1", "007", "@x", "#N/A", "a\x07b _x0041_", "é\nü", "w" * 33_000]
    for name in ("out.csv", "out.xlsx"):
        await rows_of([{"id": "01", "text": text} for text in texts], model, out=tmp_path / name)
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["id", "said", "size", "status", "error"]
    assert [row[1] for row in rows] == ["'=1+1", "007", "'@x", *texts[3:]]
    cells = list(load_workbook(tmp_path / "out.xlsx").active.iter_rows(min_row=2))
    assert {tuple(cell.data_type for cell in row[:3]) for row in cells} == {("s", "s", "n")}
    assert [row[1].value for row in cells[:4]] == texts[:4] and cells[0][0].value == "01"
    assert "[cut: a cell cannot hold all 33,000" in cells[-1][1].value
    again = await rows_of(tmp_path / "out.xlsx", model, columns=["said"])
    assert [row.answer.said for row in again[:-1]] == texts[:-1]


async def test_a_json_schema_is_checked_and_its_fields_never_hide_the_status(out):
    schema = {
        "properties": {"status": {"$ref": "#/$defs/State"}},
        "$defs": {"State": {"enum": ["open", "shut"]}},
    }
    model = ScriptedModel(['{"status": "ajar"}', '{"status": "open"}'])
    await rows_of(["door"], model, schema=schema, out=out)
    assert rows_in(out) == [{"id": 1, "answer_status": "open", "status": "completed", "error": ""}]
    for wrong, problem in [({"type": "text"}, "not valid"), ({"total": "number"}, "any answer")]:
        with pytest.raises(UsageError, match=problem):
            await rows_of(["door"], model, schema=wrong)


async def test_the_output_can_be_read_while_the_run_is_unfinished(out):
    async def stall(request):
        if item_of(request) == "c":
            await asyncio.Event().wait()
        return echo(request)

    job = Map(list("abcd"), "Echo.", schema=Echo, out=out)
    async with job.run(model=ScriptedModel(stall)) as running:
        while not out.exists() or len(rows_in(out)) < 2:
            await asyncio.sleep(0)
        for _ in range(20):
            await asyncio.sleep(0)
    assert [row["status"] for row in rows_in(out)] == [*["completed"] * 2, "pending", "completed"]
    await job.resume(running.state.folder, model=(model := ScriptedModel(echo)))
    assert [row["said"] for row in rows_in(out)] == list("abcd") and len(model.requests) == 1


async def test_reuse_pays_only_for_requests_that_changed(model):
    async def paid(items, task="Echo.", schema=Echo, name="scripted", **settings):
        now = ScriptedModel(echo, name=name)
        now.settings = settings
        result = await Map(items, task, schema=schema).run(model=now, reuse=first.run_dir)
        assert result.model_calls == len(now.requests)
        return [item_of(request) for request in now.requests]

    class Other(Echo):
        note: str = ""

    first = await Map(["a", "b", "bad"], "Echo.", schema=Echo).run(model=model)
    assert await paid(["new", "b", "a", "a", "bad"]) == ["new", "a", "bad"]
    for change in ({"task": "Repeat."}, {"schema": Other}, {"name": "other"}, {"temperature": 1}):
        assert await paid(["a"], **change) == ["a"]


async def test_retry_failed_redoes_only_failures(model, out):
    job = Map(["a", "bad", "c"], "Echo.", schema=Echo, out=out)
    folder = (await job.run(model=model)).run_dir
    fixed = ScriptedModel(['{"said": "good", "size": 4}'])
    assert (await job.resume(folder, model=fixed)).status == "partial" and not fixed.requests
    assert (await job.resume(folder, model=fixed, retry_failed=True)).status == "completed"
    assert [row["said"] for row in rows_in(out)] == ["a", "good", "c"]


async def test_the_default_limit_fits_and_one_that_cannot_is_refused_at_once(model, tmp_path):
    job = Map([f"{n}" for n in range(1100)], "Echo.", schema=Echo)
    for limits, flag in [(Limits(calls=1000), "--max-calls"), (Limits(tokens=900), "--max-tokens")]:
        with pytest.raises(UsageError, match=f"1,100 items need at least .* raise {flag}"):
            job.run(model=model, limits=limits)
    assert not model.requests
    assert (await job.run(model=model)).answer.completed == 1100
    tight = Map(list("abcde"), "Echo.", schema=Echo).run(model=model, limits=Limits(calls=6))
    assert (await tight).status == "completed"


async def test_a_dry_run_estimates_the_whole_job_and_writes_nothing(model, out):
    model.price = lambda usage: usage.tokens / 1000
    job = Map([f"{n} " + "word " * (n % 7) for n in range(60)], "Echo.", schema=Echo, out=out)
    estimate = await job.dry_run(model=model, throttle=Throttle(requests_per_minute=60_000))
    assert (len(model.requests), len(estimate.rows), out.exists()) == (3, 3, False)
    result = await job.run(model=model)
    assert estimate.calls == result.model_calls and estimate.seconds >= 0.06
    assert estimate.input_tokens == pytest.approx(result.usage.input, rel=0.05)
    assert estimate.cost == pytest.approx(result.usage.cost, rel=0.1)


async def test_an_item_uses_tools_and_delegates_and_may_be_a_workflow():
    def look(key: str) -> str:
        return key.upper()

    @workflow
    async def shout(ctx, text: str) -> str:
        return text.upper()

    model = ScriptedModel(
        {
            "<item>": [call("delegate", task="Find k"), "Done"],
            "Find k": [call("look", key="k"), "K"],
        }
    )
    (row,) = await rows_of(["x"], model, schema=None, agent=Agent(tools=[look]))
    assert row.fields == {"answer": "Done"}
    model.assert_done()
    assert (await rows_of(["x"], model, schema=None, agent=shout))[0].answer == "X"


async def test_a_workflow_gets_a_row_as_its_typed_input_and_a_bad_row_fails_alone(model, tmp_path):
    @workflow
    async def twice(ctx, row: Echo) -> str:
        return row.said * row.size

    (file := tmp_path / "rows.csv").write_text("id,Said,Size,note\na,x,2,\nb,y,many,\nc,7,3,z\n")
    first, second, third = await rows_of(file, model, schema=None, agent=twice)
    assert (first.answer, second.status, third.answer) == ("xx", "failed", "777")
    assert "many" in second.error


def test_an_attachment_that_no_item_would_get_is_refused(tmp_path):
    (file := tmp_path / "flow.py").write_text(
        "import depute\n@depute.workflow\nasync def same(ctx, text: str): return text\n"
    )
    with pytest.raises(UsageError, match="no --file"):
        MapSpec(items=str(tmp_path), prompt="Go.", agent=f"{file}:same", files=[file]).build()


async def test_a_workbooks_cover_sheet_is_passed_over_and_named(model, tmp_path, caplog):
    book = Workbook()
    book.active.title = "Read me"
    for line in ("Exported from the shop", "In March"):
        book.active.append([line])
    sheet = book.create_sheet("Tickets")
    for row in (["id", "text"], ["a", "x"], ["b", "y"]):
        sheet.append(row)
    book.save(file := tmp_path / "book.xlsx")
    assert [row.id for row in await rows_of(file, model)] == ["a", "b"]
    assert "not 'Read me'" in caplog.text


async def test_a_run_kept_among_the_items_is_no_item(model, tmp_path):
    (tmp_path / "a.txt").write_text("x")
    await Map(tmp_path, "Echo it.", schema=Echo).run(model=model, run_dir=tmp_path / "job")
    result = await Map(tmp_path, "Echo it.", schema=Echo).resume(tmp_path / "job", model=model)
    assert (result.answer.items, len(model.requests)) == (1, 1)


async def test_a_map_replays_and_its_fork_leaves_the_output_alone(model, out):
    job = Map(["a", "b"], "Echo.", schema=Echo, out=out)
    folder = (await job.run(model=model)).run_dir
    await replay(job.workflow(), folder)
    other = ScriptedModel(lambda request: '{"said": "new", "size": 0}')
    forked = await fork(job.workflow(), folder, "root:item", model=other)
    assert [row["said"] for row in rows_in(out)] == ["a", "b"]
    assert [row["said"] for row in rows_in(out.with_stem(f"out-{forked.run}"))] == ["new", "new"]


RECEIPT = "ACME  Hardware Ltd\n3 March 2026\nNails 2.00\nTotal 1,234.50\nCash 2,000.00\nTax 2.00"
RIGHT = {
    "shop": "ACME Hardware Ltd",
    "day_quote": "3 March 2026",
    "day": "2026-03-03",
    "total_quote": "Total 1,234.50",
    "total": 1234.5,
}


class Receipt(BaseModel):
    shop: Quoted[str]
    day: Quoted[date]
    total: Quoted[Decimal]
    tip: Quoted[float] | None = None


@pytest.mark.parametrize(
    "slip",
    [{}, {"shop": "Acme Hardware Ltd."}, {"shop": "ACME Hardwore Ltd"}, {"total_quote": "Sum"}],
)
async def test_code_repairs_and_locates_quotes(slip, out):
    model = ScriptedModel([json.dumps(RIGHT | slip)])
    (row,) = await rows_of([RECEIPT], model, schema=Receipt, out=out, with_quotes=True)
    assert row.answer == Receipt(shop=RIGHT["shop"], day=date(2026, 3, 3), total=Decimal("1234.5"))
    assert all(RECEIPT[quote.start : quote.end] == quote.text for quote in row.quotes.values())
    (written,) = rows_in(out)
    assert (written["total_quote"], written["total_line"], written["tip_quote"]) == (
        "Total 1,234.50",
        4,
        None,
    )


@pytest.mark.parametrize(
    "wrong", [{"shop": "Echo it"}, {"total": 999}, {"day_quote": "8 March 2026"}, {"tip": 2}]
)
async def test_the_model_repairs_what_code_cannot_or_the_item_fails(wrong):
    bad = json.dumps(RIGHT | wrong)
    (row,) = await rows_of([RECEIPT], ScriptedModel([bad, json.dumps(RIGHT)]), schema=Receipt)
    assert row.status == "completed" and row.answer.total == Decimal("1234.5")
    (row,) = await rows_of([RECEIPT], ScriptedModel([bad] * 4), schema=Receipt)
    assert (row.status, row.answer, row.fields) == ("failed", None, {})


async def test_a_number_on_several_lines_is_found_by_its_name_and_a_misread_one_is_named():
    class Bill(BaseModel):
        total: Quoted[float]

    bill = "No. 77\n1 x Rice 45.00\nNET TOTAL 45.00\nCASH 45.00"
    replies = [
        {"total_quote": "NET TOTAL 45.00", "total": 4500},
        {"total_quote": "No. 77", "total": 45},
    ]
    model = ScriptedModel(list(map(json.dumps, replies)))
    (row,) = await rows_of([bill], model, schema=Bill)
    assert (row.answer.total, row.quotes["total"].text) == (45, "NET TOTAL 45.00")
    assert 'shows 45.00. Give "total": 45.00, or' in model.requests[1].messages[-1].content


@pytest.mark.parametrize(
    ("mistake", "shown"),
    [
        ({"day": "3 September 2026"}, 'The item has: "3 SEP 2026".'),
        ({"total_quote": "Thank you", "total": 54.6}, "such as:\nSUBTOTAL 53.60\n"),
    ],
)
async def test_feedback_on_a_quote_shows_what_the_item_has_and_not_the_mistake(mistake, shown):
    class Bill(BaseModel):
        day: Quoted[str]
        total: Quoted[float]

    right = {"day": "3 SEP 2026", "total_quote": "SUBTOTAL 53.60", "total": 53.6}
    model = ScriptedModel([json.dumps(right | mistake), json.dumps(right)])
    bill = "3 SEP 2026 18:13\nSUBTOTAL 53.60\nCASH 100.00\nThank you"
    (row,) = await rows_of([bill], model, schema=Bill)
    feedback = model.requests[1].messages[-1].content
    assert shown in feedback and not any(str(each) in feedback for each in mistake.values())
    assert row.answer == Bill(day="3 SEP 2026", total=53.6)


async def test_an_agents_own_validator_gets_its_own_type():
    def small(ctx, receipt):
        if receipt.total > 1500:
            raise Invalid("That is the cash.")
        return receipt

    cash = RIGHT | {"total": 2000, "total_quote": "Cash 2,000.00"}
    model = ScriptedModel([json.dumps(cash), json.dumps(RIGHT)])
    agent = Agent(output=Receipt, validators=[small])
    assert (await rows_of([RECEIPT], model, schema=None, agent=agent))[0].quotes["total"].line == 4


async def test_a_long_item_is_read_whole_in_parts_and_merged():
    class Log(BaseModel):
        owner: Quoted[str]
        codes: list[int]

    def read(request):
        text = request.messages[0].content
        assert len(text) < 3 * 1500
        owner = "Ada King" if "Ada King" in text else None
        codes = [int(code) for code in re.findall(r"code (\d+)", text)]
        return json.dumps({"owner": owner, "codes": codes})

    lines = [f"code {n} was seen{'.' * 200}" for n in range(900)]
    lines.insert(850, "Owner: Ada King")
    model = ScriptedModel(read, context_window=1500)
    (row,) = await rows_of(["\n".join(lines)], model, schema=Log)
    assert row.answer == Log(owner="Ada King", codes=list(range(900)))
    assert row.quotes["owner"].line == 851 and row.parts > 100


async def test_an_agents_own_validator_checks_a_merged_answer_too():
    def not_empty(ctx, echo):
        if not echo.said:
            raise Invalid("Say something.")

    model = ScriptedModel(lambda request: '{"said": "", "size": 0}', context_window=1500)
    (row,) = await rows_of(["word " * 900], model, agent=Agent(validators=[not_empty]))
    assert row.status == "failed" and "Say something." in row.error


@pytest.mark.parametrize("seed", range(20))
def test_splitting_loses_nothing(seed):
    chance = random.Random(seed)
    text = "".join(chance.choices(["a", "é", "語", "😀", " ", "\n", "\n\n", "x" * 50], k=300))
    parts = split_text(text, room := chance.randint(8, 200))
    assert "".join(parts) == text and max(map(size_of, parts)) <= room
