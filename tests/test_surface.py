"""What is public stays public. `make reference` adds to the list, and never takes from it."""

from importlib.util import find_spec

from tests.reference import DOCS, description, field_rows, pages, public_names
from tests.support import need
from tests.surface import PROMISED, commands, is_ours, surface

need(all(map(find_spec, ["kani", "langchain_core", "mcp", "opentelemetry"])), "an extra is missing")


def test_no_public_name_argument_field_flag_or_route_has_gone():
    assert not set(PROMISED.read_text().splitlines()) - surface()


def test_whatever_is_public_is_on_the_list():
    assert not surface() - set(PROMISED.read_text().splitlines()), "run `make reference`"


def test_the_reference_says_what_the_code_does():
    written = [DOCS / "reference.md", *(DOCS / "reference").iterdir()]
    wanted = pages()
    assert set(written) == set(wanted), "run `make reference`"
    assert not [p.name for p in written if p.read_text("utf-8") != wanted[p]], (
        "run `make reference`"
    )


def test_every_field_in_the_reference_has_a_description():
    kinds = {
        path: kind for path, kind in public_names() if isinstance(kind, type) and is_ours(kind)
    }
    rows = [(path, *row) for path, kind in kinds.items() for row in field_rows(kind, {})]
    assert rows and [(path, name) for path, name, *_, text in rows if not text] == []


def test_every_public_name_and_flag_has_a_description():
    assert [path for path, thing in public_names() if not description(path, thing)] == []
    assert [(n, a.dest) for n, actions in commands().items() for a in actions if not a.help] == []
