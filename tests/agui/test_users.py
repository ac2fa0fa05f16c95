"""Users are kept apart, and each is held to a quota."""

import asyncio
import random

import pytest

from depute.agui import Quota, User
from depute.agui.users import Rates
from depute.journal.store import RunStore
from tests.agui.serving import bearer, read, refusal, replies, user_message

ROUTES = [("GET", "threads/t"), ("DELETE", "threads/t"), ("DELETE", "turns/t")]


async def test_a_request_without_a_user_is_refused(ann):
    await ann.run("hello")

    for route in [*ROUTES, ("GET", "threads"), ("POST", "")]:
        assert await refusal(ann.of("").request(*route)) == (401, "unauthorized")


@pytest.mark.parametrize("doing", ["pay", "wait"])
async def test_another_users_session_looks_like_none_at_all(ann, desk, doing):
    async def what_bob_learns(interrupts):
        bob, answers = ann.of("bob"), []
        asks = [bob.request(*route) for route in [*ROUTES, ("GET", "threads")]]
        for request in [*asks, bob.post(), bob.post(resume=replies(interrupts, True))]:
            async with request as response:
                answers.append((response.status, await response.text()))
        return answers

    before = await what_bob_learns([{"id": "none"}])
    turn = asyncio.create_task(ann.run(doing))
    interrupts = (await turn).interrupts if doing == "pay" else [{"id": "none"}]
    await (turn if doing == "pay" else desk.entered.wait())

    assert await what_bob_learns(interrupts) == before
    assert (await ann.of("bob").run("whoami")).results == ["deps of bob"]
    assert (await ann.of("bob").run(resume=replies(interrupts, True))).ending == "unknown_interrupt"
    assert len(await ann.of("bob").history()) == 4 and not desk.paid
    desk.gate.set()
    assert (await turn).ending == {"pay": "interrupt", "wait": "success"}[doing]


async def test_staff_approve_for_a_user_who_may_not(worker, desk):
    ann = await worker(bearer(may_approve=False))
    interrupts = (await ann.run("pay")).interrupts

    assert await refusal(ann.post(resume=replies(interrupts, True))) == (403, "forbidden")
    session = ann.sessions.get("t", user="ann")
    await session.resume({(await session.state()).approvals[0].id: True}, deps="staff")

    assert (await read(ann.request("GET", "threads/t"))).ending == "success"
    assert [deps for deps, _ in desk.paid] == ["staff"]


async def test_a_user_lists_and_deletes_sessions(ann, desk, tmp_path):
    await ann.run("hello", thread="a/b ?é")
    running = asyncio.create_task(ann.run("wait"))
    await desk.entered.wait()
    async with ann.request("GET", "threads") as response:
        assert sorted((await response.json())["threads"]) == ["a/b ?é", "t"]

    for path in ("threads/t", "threads/a%2Fb%20%3F%C3%A9"):
        async with ann.request("DELETE", path) as response:
            assert response.status == 204
        assert await refusal(ann.request("GET", path)) == (404, "not_found")

    assert (await running).ending in ("cancelled", "not_found")
    assert [path for path in (tmp_path / "runs").rglob("*") if path.is_file()] == []


async def test_deleting_while_other_requests_come_is_no_error(worker, tmp_path):
    identify, dice = bearer(quota=Quota(requests_per_minute=1000)), random.Random(0)
    workers = [await worker(identify), await worker(identify)]

    async def ask():
        for _ in range(15):
            ann, method = dice.choice(workers), dice.choice(["POST", "DELETE", "DELETE", "GET"])
            request = ann.post("hello") if method == "POST" else ann.request(method, "threads/t")
            async with request as response:
                assert response.status in (200, 204, 404, 409), await response.text()

    await asyncio.gather(*(ask() for _ in range(6)))
    await workers[0].sessions.get("t", user="ann").delete()

    assert [path for path in (tmp_path / "runs").rglob("*") if path.is_file()] == []


async def test_a_user_runs_only_so_many_sessions_at_once(worker, desk):
    ann = await worker(bearer(quota=Quota(running=2)), max_running=3)

    responses = await asyncio.gather(*(ann.post("wait", thread=name) for name in "abcde"))

    assert sorted(each.status for each in responses) == [200, 200, 429, 429, 429]
    async with ann.of("bob").post("wait") as allowed:
        assert allowed.status == 200
        assert await refusal(ann.of("eve").post("hello")) == (503, "overloaded")
    assert len(await ann.sessions.ids("ann")) == 2
    for each in responses:
        each.close()


async def test_resuming_an_interrupted_turn_counts_as_running_one(worker):
    before = await worker()
    for name in "ab":
        await before.sessions.get(name, user="ann").send("wait")
    await before.sessions.aclose()
    ann = await worker(bearer(quota=Quota(running=1)))

    async with ann.request("GET", "threads/a") as one, ann.request("GET", "threads/a") as again:
        assert one.status == again.status == 200
        for request in (ann.request("GET", "threads/b"), ann.post(thread="b")):
            assert await refusal(request) == (429, "too_many_running")


def test_a_user_of_the_wrong_types_is_the_applications_error():
    with pytest.raises(TypeError, match="id must be a str, not NoneType"):
        User(None)
    with pytest.raises(TypeError, match="must be Limits, not dict"):
        User("ann", limits={"calls": 3})


async def test_a_user_past_their_rate_is_told_when_to_return(worker):
    ann = await worker(bearer(quota=Quota(requests_per_minute=1)))
    await ann.run("hello")

    async with ann.post("hello") as response:
        assert response.status == 429 and 0 < int(response.headers["Retry-After"]) <= 60
        assert "1 requests a minute" in (await response.json())["message"]
    assert (await ann.of("bob").run("hello")).ending == "success"


async def test_a_rate_allows_a_minutes_worth_at_once_and_then_refills(clock):
    rates, user = Rates(), User("ann", quota=Quota(requests_per_minute=30))

    assert [bool(rates.wait(user)) for _ in range(32)] == [False] * 30 + [True] * 2
    await asyncio.sleep(rates.wait(user))
    assert [bool(rates.wait(user)) for _ in range(2)] == [False, True]


async def test_a_large_body_is_refused_with_or_without_a_length(worker):
    ann = await worker(bearer(quota=Quota(body_bytes=1000)))

    async def chunks():
        for _ in range(3):
            yield b" " * 400

    assert await refusal(ann.post("x" * 1000)) == (413, "too_large")
    chunked = ann.request("POST", data=chunks(), headers={"Content-Type": "application/json"})
    assert await refusal(chunked) == (413, "too_large")


async def test_a_bad_request_is_told_its_fault_and_stores_nothing(ann, tmp_path):
    def picture(**source):
        return {"messages": [user_message([{"type": "image", "source": source}])]}

    for body, words in [
        ({"threadId": None}, "threadId"),
        ({"threadId": "x" * 201}, "1 to 200"),
        ({"threadId": ".."}, "cannot be"),
        ({"messages": [{"id": "1", "role": "User", "content": "hello"}]}, "messages.0.role"),
        ({"messages": [{"id": "1", "content": "hello"}]}, "messages.0.role"),
        ({"messages": "hello"}, "messages"),
        ({"messages": [{"role": "user", "content": "hello"}]}, "messages.0.id"),
        ({"messages": [user_message(" \n")]}, "empty"),
        ({"resume": [{"status": "resolved"}]}, "resume.0"),
        (picture(type="url", value="https://pictures.invalid/a.png"), "pictures as data"),
        (picture(type="data", value="aGk=", mimeType="image/png"), "a whole PNG"),
        (picture(type="data", value="é", mimeType="image/png"), "base64"),
    ]:
        async with ann.post("hello", **body) as response:
            assert (response.status, words in await response.text()) == (400, True), body
    as_json = {"Content-Type": "application/json"}
    for data in (b"", b"[]", b"{", b"\xff", b"[" * 100_000):
        assert await refusal(ann.request("POST", data=data, headers=as_json)) == (
            400,
            "bad_request",
        )
    assert await refusal(ann.request("POST", data="{}")) == (415, "bad_request")
    assert not (tmp_path / "runs").exists()


async def test_deleting_what_another_worker_is_just_deleting_is_no_error(worker, monkeypatch):
    ann, was_locked = await worker(bearer()), [True]
    monkeypatch.setattr(RunStore, "is_live", lambda store: bool(was_locked and was_locked.pop()))
    async with ann.request("DELETE", "threads/t") as response:
        assert (response.status, was_locked) == (404, [])
