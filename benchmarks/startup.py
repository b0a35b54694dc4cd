"""Start-up times beside scikit-learn's import: python benchmarks/startup.py"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

REPEATS = 4


def seconds(*arguments: object) -> float:
    """The fastest of several new processes, the first of which also fills the caches."""
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return min(times)


def main(folder: Path) -> None:
    generator = np.random.default_rng(0)
    table, out = folder / "table.csv", folder / "out"
    np.savetxt(table, generator.random((200, 4)) @ generator.random((4, 30)), delimiter=",")
    small = folder / "small.csv"
    np.savetxt(small, np.subtract.outer(range(6), range(6)) ** 2, delimiter=",")
    command = ["-m", "partwise"]
    cases = {
        "`import partwise`": (["-c", "import partwise"], 1 / 3),
        "`partwise --help`": ([*command, "--help"], 1 / 3),
        "`partwise fit`, 200 x 30 CSV": ([*command, "fit", table, "--rank", 4, "--out", out], 2),
        "`partwise transform`": (
            [*command, "transform", out / "model.npz", table, "--out", out],
            2,
        ),
        "`partwise exact`, 6 x 6": ([*command, "exact", small, "--out", folder / "exact"], 2),
    }
    yardstick = seconds("-c", "import sklearn.decomposition")
    print("| New process | Seconds | Ratio | Budget |\n|---|---:|---:|---:|")
    print(f"| `import sklearn.decomposition` | {yardstick:.2f} | 1 | |")
    for name, (arguments, budget) in cases.items():
        taken = seconds(*arguments)
        print(f"| {name} | {taken:.2f} | {taken / yardstick:.2f} | {budget:.2g} |")


if __name__ == "__main__":
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
