import subprocess
import sys
import warnings

import pytest

from partwise import __version__
from partwise.cli import commands, main
from partwise.cli.commands import compile as compile_command


def python(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def loaded_by(*arguments):
    """The modules that a command loads in a new process."""
    code = (
        "import atexit, sys; atexit.register(lambda: print(*sys.modules));"
        "from partwise.cli import main; sys.exit(main())"
    )
    return set(python(code, *arguments).splitlines()[-1].split())


def test_help_loads_no_numpy():
    assert "numpy" not in loaded_by("--help")


def test_a_fit_loads_no_slow_library(tmp_path):
    (tmp_path / "x.csv").write_text("a,b,c\n1,2,3\n2,4,6\n5,1,1\n")
    loaded = loaded_by("fit", tmp_path / "x.csv", "--rank", 2, "--out", tmp_path / "out")
    assert "numba" in loaded
    assert not loaded & {"sklearn", "pandas", "dask", "torch", "scipy.stats", "scipy.optimize"}


def test_the_package_runs_as_a_module():
    command = [sys.executable, "-m", "partwise", "--version"]
    assert subprocess.check_output(command, text=True).split() == ["partwise", __version__]


@pytest.mark.parametrize("name", commands.SUMMARIES)
def test_every_command_explains_itself(name, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([name, "--help"])
    assert capsys.readouterr().out.startswith(f"usage: partwise {name}")


@pytest.mark.parametrize("rank", ["0", "2.5", "8:2", "two", "1:2:3"])
def test_a_bad_option_gets_one_line(rank, partwise_cli):
    run = partwise_cli("fit", "x.csv", "--rank", rank, fails=True)
    assert (run.status, run.stderr.count("\n")) == (2, 1)
    assert "--rank" in run.stderr
    assert repr(rank) in run.stderr


@pytest.mark.parametrize(
    ("problem", "status", "line"),
    [
        (KeyboardInterrupt(), 130, "interrupted"),
        (OSError(28, "No space left", "W.csv"), 1, "error: W.csv: No space left"),
        (MemoryError("Unable to\nallocate"), 1, "error: out of memory. Unable to allocate"),
    ],
)
def test_what_goes_wrong_is_one_line(problem, status, line, monkeypatch, capsys):
    def fail():
        raise problem

    monkeypatch.setattr(compile_command, "compile_kernels", fail)
    assert main(["compile"]) == status
    assert capsys.readouterr().err == f"partwise: {line}\n"


def test_each_warning_is_printed_once(monkeypatch, capsys):
    def warn():
        for text in ["first", "second", "first"]:
            warnings.warn(text, stacklevel=1)

    monkeypatch.setattr(compile_command, "compile_kernels", warn)
    assert main(["compile"]) == 0
    assert capsys.readouterr().err == "partwise: warning: first\npartwise: warning: second\n"


def test_a_dense_fit_does_not_import_sparse_matrices(tmp_path):
    (tmp_path / "x.csv").write_text("a,b\n1,2\n3,5\n")
    code = "import sys; from partwise.cli import main; main(); print('scipy.sparse' in sys.modules)"
    command = [sys.executable, "-c", code, "fit", "x.csv", "--rank", "1"]
    # The first run may compile kernels, for which Numba imports more.
    runs = [subprocess.run(command, cwd=tmp_path, capture_output=True, text=True) for _ in range(2)]
    assert runs[1].stdout.endswith("False\n")
