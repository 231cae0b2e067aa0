"""Outputs appear whole or not at all."""

import errno
import os
from pathlib import Path

import pytest

from metalith_core.errors import InputError
from metalith_core.files import refuse_existing, whole_file, whole_folder


def held(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_a_failed_write_leaves_what_was_there(tmp_path):
    (tmp_path / "result").write_text("old")
    with pytest.raises(RuntimeError), whole_file(tmp_path / "result") as scratch:
        scratch.write_text("half")
        raise RuntimeError
    with pytest.raises(RuntimeError), whole_folder(tmp_path / "folder") as scratch:
        (scratch / "part").write_text("half")
        raise RuntimeError
    assert held(tmp_path) == {"result": "old"}


def test_overwriting_a_folder_needs_leave_and_keeps_the_users_other_files(tmp_path):
    for name in ("result", "notes"):
        (tmp_path / name).write_text("old")
    with pytest.raises(InputError, match="--overwrite"), whole_folder(tmp_path):
        pass
    with whole_folder(tmp_path, overwrite=True) as scratch:
        (scratch / "result").write_text("new")
    assert held(tmp_path) == {"result": "new", "notes": "old"}


@pytest.mark.parametrize("failing", range(5))
@pytest.mark.parametrize("fault", [PermissionError, KeyboardInterrupt])
def test_overwriting_never_mixes_two_results_and_is_undone_if_it_stops(tmp_path, monkeypatch, failing, fault):
    for name in "ab":
        (tmp_path / name).write_text("old")
    rename, calls = Path.rename, iter(range(99))

    def watched(source, destination):
        assert len({path.read_text() for path in tmp_path.glob("[abc]")}) <= 1  # what a kill would leave
        if next(calls) == failing:
            raise fault
        return rename(source, destination)

    monkeypatch.setattr(Path, "rename", watched)
    with pytest.raises(fault), whole_folder(tmp_path, overwrite=True) as scratch:
        for name in "abc":
            (scratch / name).write_text("new")
    assert held(tmp_path) == {"a": "old", "b": "old"}


def test_a_killed_runs_scratch_blocks_nothing_and_goes_once_it_is_old(tmp_path):
    old, live = (tmp_path / "out" / f".partial-{digit * 8}-out" for digit in "01")
    for scratch in (old, live):
        scratch.mkdir(parents=True)
        (scratch / "part").touch()
    for path in (old / "part", old, live):
        os.utime(path, (0, 0))
    with whole_folder(tmp_path / "out") as scratch:
        (scratch / "result").touch()
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"result", live.name}


def test_a_failure_names_the_output_and_not_its_scratch(tmp_path):
    with pytest.raises(OSError) as raised, whole_folder(tmp_path / "out") as scratch:  # noqa: SIM117
        with whole_file(scratch / "cells.csv"):
            raise OSError(errno.ENOSPC, "No space left on device")
    assert raised.value.filename == str(tmp_path / "out" / "cells.csv")
    assert not held(tmp_path)


def test_a_place_that_cannot_be_written_is_refused_before_the_work(tmp_path):
    (tmp_path / "file").touch()
    refuse_existing(tmp_path / "new" / "out", overwrite=False)
    with pytest.raises(InputError, match="file is not a folder"):
        refuse_existing(tmp_path / "file" / "new" / "out", overwrite=True)
