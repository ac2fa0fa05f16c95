"""A folder's lock."""

import os

from depute import UsageError
from depute.core.files import is_locked, lock_folder


def test_a_folder_that_is_deleted_while_it_is_being_locked_is_no_error(tmp_path, monkeypatch):
    (folder := tmp_path / "run").mkdir()
    mkdir = os.mkdir

    def deleted_meanwhile(path, *more):
        monkeypatch.setattr(os, "mkdir", mkdir)
        folder.rmdir()
        raise FileExistsError(path)

    monkeypatch.setattr(os, "mkdir", deleted_meanwhile)
    lock = lock_folder(folder, UsageError("busy"))
    assert is_locked(folder)
    lock.release()
