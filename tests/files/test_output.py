"""Results replace partwise's own earlier files, all at once, and nothing else."""

import csv
import errno
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from partwise.errors import InputError
from partwise.files import output_folder, write_matrix, write_table, writing


def run(folder, files, **options):
    with output_folder(folder, **options) as out:
        for name, text in files.items():
            out.write_text(name, text)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".partwise.json")
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


FIRST, SECOND = {"H.csv": "1", "W.csv": "1", "maps/a.txt": "1"}, {"H.csv": "2", "W.csv": "2"}


@pytest.fixture
def folder(tmp_path):
    run(tmp_path / "out", FIRST)
    return tmp_path / "out"


def test_a_rerun_replaces_its_own_files_and_no_others(folder):
    (folder / "notes.txt").write_text("mine")
    run(folder, SECOND)
    assert contents(folder) == {**SECOND, "notes.txt": "mine"}
    assert not (folder / "maps").exists()


def test_a_file_of_the_user_is_never_replaced(folder):
    (folder / "report.html").write_text("mine")
    with pytest.raises(InputError, match="not written by partwise"):
        run(folder, {**SECOND, "report.html": "2"})
    with (
        pytest.raises(InputError, match="report"),
        output_folder(folder, writes=["report.html"]),
    ):
        pytest.fail("the work began")
    assert contents(folder) == {**FIRST, "report.html": "mine"}


def test_an_edited_result_is_kept(folder):
    for name in ("W.csv", "maps/a.txt"):
        (folder / name).write_text("edited")
    run(folder, SECOND)
    assert contents(folder) == {**SECOND, "W.edited-1.csv": "edited", "maps/a.txt": "edited"}


def test_an_input_is_neither_replaced_nor_cleared_away(folder, tmp_path):
    (tmp_path / "link.csv").symlink_to(folder / "W.csv")
    with pytest.raises(InputError, match="would replace an input"):
        run(folder, SECOND, inputs=[tmp_path / "link.csv"])
    run(folder, {"W.csv": "2"}, inputs=[folder / "H.csv", None])
    assert contents(folder) == {**FIRST, "W.csv": "2"}


def test_a_failed_run_leaves_no_trace(folder, tmp_path):
    for target in (folder, tmp_path / "new" / "out"):
        with pytest.raises(KeyboardInterrupt), output_folder(target) as out:
            out.write_text("W.csv", "2")
            raise KeyboardInterrupt
    assert contents(folder) == FIRST
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(("owner", "name", "calls"), [(os, "fsync", 4), (Path, "replace", 9)])
def test_a_failure_at_any_step_leaves_the_earlier_results(folder, monkeypatch, owner, name, calls):
    real = getattr(owner, name)
    for failing in range(calls):
        made = iter(range(99))

        def fail_once(*arguments, failing=failing, made=made):
            if next(made) == failing:
                raise OSError(errno.ENOSPC, "No space left on device")
            return real(*arguments)

        with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
            patch.setattr(owner, name, fail_once)
            run(folder, SECOND)
        assert contents(folder) == FIRST
    run(folder, SECOND)
    assert contents(folder) == SECOND


KILLED = """
import os, pathlib, sys
from partwise.files import output_folder

real = pathlib.Path.replace
def replace(source, target):
    if source.name == "W.csv" and source.parent.name == "new":
        os._exit(9)
    return real(source, target)

pathlib.Path.replace = replace
with output_folder(sys.argv[1]) as out:
    out.write_text("H.csv", "killed")
    out.write_text("W.csv", "killed")
    if sys.argv[2] == "writing":
        os._exit(9)
"""


@pytest.mark.parametrize("moment", ["writing", "swapping"])
def test_the_earlier_results_outlive_a_kill(folder, moment):
    assert subprocess.run([sys.executable, "-c", KILLED, folder, moment]).returncode == 9
    if moment == "writing":
        assert contents(folder).items() >= FIRST.items()
    with pytest.raises(ZeroDivisionError), output_folder(folder):
        raise ZeroDivisionError
    assert contents(folder) == FIRST


def test_nothing_outside_the_folder_is_touched(folder, tmp_path):
    with pytest.raises(InputError, match="leaves"):
        run(folder, {"../escape.txt": "x"})
    with pytest.raises(InputError, match="is a file"):
        run(folder / "W.csv", SECOND)
    assert list(tmp_path.iterdir()) == [folder]


def test_labels_cannot_run_in_a_spreadsheet_and_numbers_stay_numbers(tmp_path):
    labels = ["=1+1", "+cmd", "-x", "@SUM(A1)", " =2", "-3.5", "+1e3", "a;=b", 'say "é",\nthen']
    safe = ["'=1+1", "'+cmd", "'-x", "'@SUM(A1)", "' =2", *labels[5:]]
    write_matrix(tmp_path / "m.csv", np.eye(9), labels, labels)
    write_table(tmp_path / "t.csv", {"=name": labels, "n": np.arange(9)})
    for name, header in (("m.csv", ["", *safe]), ("t.csv", ["'=name", "n"])):
        with (tmp_path / name).open(encoding="utf-8-sig", newline="") as file:
            first, *rows = csv.reader(file)
        assert (first, [row[0] for row in rows]) == (header, safe)
    assert (tmp_path / "m.csv").read_bytes().startswith(b"\xef\xbb\xbf")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_numbers_are_written_exactly(tmp_path, monkeypatch, dtype):
    monkeypatch.setattr(writing, "_CELLS_AT_ONCE", 7)
    values = np.random.default_rng(0).lognormal(0, 9, (3, 5)).astype(dtype).T
    values[1, 2] = np.nan
    write_matrix(tmp_path / "m.csv", values)
    frame = pd.read_csv(tmp_path / "m.csv", index_col=0, float_precision="round_trip")
    assert_array_equal(frame.to_numpy(dtype), values)
    assert frame.index.tolist() == [1, 2, 3, 4, 5]


def test_a_full_disk_is_told_with_the_folder(tmp_path):
    with (
        pytest.raises(OSError, match=r"No space.*nothing in .*out was changed"),
        output_folder(tmp_path / "out"),
    ):
        raise OSError("No space left on device (os error 28)")


def test_a_relative_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with output_folder("out") as out:
        out.write_text("a.txt", "a")
    assert (tmp_path / "out/a.txt").read_text() == "a"
