import argparse
import json
import pickle
from dataclasses import fields

import pytest

from depute import UsageError
from depute.cli.flags import add_shared_flags
from depute.cli.provenance import without_keys
from depute.cli.setup import Setup


def parsed(*words):
    parser = argparse.ArgumentParser()
    add_shared_flags(parser)
    return parser.parse_args(words)


def test_a_setup_has_a_field_for_every_shared_flag():
    assert set(vars(parsed())) == {field.name for field in fields(Setup)}


def test_a_setup_survives_json_and_pickle(project):
    words = ["--tools", "tools.py", "--max-depth", "0", "--temperature", "0", "--max-cost", "0.1"]
    setup = Setup.from_args(parsed(*words, "--agent", "désk:first", "--allow-host", "a"))
    assert Setup.from_entry(json.loads(json.dumps(setup.to_entry()))) == setup
    assert pickle.loads(pickle.dumps(setup)) == setup


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format": 2}, "newer"), ({"flags": {"tools": 3}}, "damaged")],
)
def test_an_entry_that_cannot_be_used_says_why(project, change, message):
    with pytest.raises(UsageError, match=message):
        Setup.from_entry(Setup(tools=("/a.py",)).to_entry() | change)


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        ("https://me:p@ss@host:8/v1", "https://host:8/v1"),
        ("https://host/v1?api-version=2&Api-Key=x&access_token=y", "https://host/v1?api-version=2"),
        ("https://host/sk-abc123/v1", "https://host/KEY/v1"),
        (f"https://host/v1?k={'a1' * 16}#secret", "https://host/v1?k=KEY"),
        ("http://[::1]:8000/v1/", "http://[::1]:8000/v1/"),
    ],
)
def test_an_address_loses_its_keys_and_nothing_else(given, kept):
    assert without_keys(given) == kept
