import asyncio
import os
import time
from functools import partial

import pytest

from depute.documents import Unreadable, attach, convert, read
from depute.documents.reading import convert_async
from depute.documents.workers import Errand
from tests.documents.samples import need_docs, picture

# An HTML parser takes time that grows with the square of the depth: minutes, for this.
ENDLESS = b"<div>" * 1_000_000


def test_a_page_that_spins_the_converter_is_given_up_and_the_next_is_read():
    need_docs()
    with pytest.raises(Unreadable, match="took over 1 s"):
        convert(ENDLESS, "deep.html", timeout=1)
    assert convert(b"<p>Fine</p>", "next.html").text == "Fine"


async def test_other_work_goes_on_during_a_conversion_and_cancelling_frees_its_worker():
    need_docs()
    stuck = [asyncio.create_task(convert_async(ENDLESS, "d.html", timeout=9999)) for _ in range(5)]
    await asyncio.sleep(0.3)
    assert (await convert_async(b"Fine", "a.txt")).text == "Fine"
    assert not any(task.done() for task in stuck)
    for task in stuck:
        task.cancel()
    pages = await asyncio.gather(*(convert_async(b"<p>%d" % n, "p.html") for n in range(9)))
    assert [page.text for page in pages] == list("012345678")


def test_a_reader_that_crashes_takes_only_its_worker_with_it():
    with pytest.raises(Unreadable, match="crashed"):
        Errand(partial(os._exit, 9), "a.pdf", 60).result.result()
    assert Errand(partial(max, 1, 2), "a.pdf", 60).result.result() == 2


def test_leaving_an_errand_ends_it():
    with Errand(partial(time.sleep, 9999), "a.pdf", 9999) as errand:
        time.sleep(0.1)
    assert isinstance(errand.result.exception(), Unreadable)


def test_a_missing_file_a_folder_and_a_huge_file_are_refused(tmp_path):
    with (tmp_path / "huge.txt").open("wb") as huge:
        huge.truncate(10**8 + 1)
    for name, why in [("gone.txt", "no such file"), ("", "folder"), ("huge.txt", "over 100 MB")]:
        with pytest.raises(Unreadable, match=why):
            read(tmp_path / name)


def test_attachments_follow_the_task_and_pictures_are_parts(tmp_path):
    need_docs()
    (tmp_path / "n.md").write_text("```\ncode\n```")
    (tmp_path / "p.png").write_bytes(picture())
    message = attach("Look.", [tmp_path / "n.md", tmp_path / "p.png"])
    assert message.content.startswith("Look.\n\nAttached file n.md:\n````\n```\ncode\n```\n````")
    assert [image.media_type for image in message.images] == ["image/png"]
    assert attach("Look.", []).content == "Look."


def test_only_long_attachments_are_cut_and_at_a_lines_end(tmp_path):
    (tmp_path / "long.txt").write_text("123456789\n" * 100)
    (tmp_path / "short.txt").write_text("all of it")
    text = attach("Look.", [tmp_path / "long.txt", tmp_path / "short.txt"], limit=104).content
    assert "123456789\n```\n[Cut: these are the first 89 of 1,000 characters.]" in text
    assert text.endswith("all of it\n```")


def test_an_unreadable_attachment_is_an_error_or_on_request_a_note(tmp_path):
    (tmp_path / "a.db").write_bytes(b"SQLite format 3\0" + bytes(range(256)))
    with pytest.raises(Unreadable):
        attach("Look.", [tmp_path / "a.db"])
    assert "[Not shown:" in attach("Look.", [tmp_path / "a.db"], strict=False).content
    with pytest.raises(Unreadable, match="no such file"):
        attach("Look.", [tmp_path / "gone"], strict=False)
