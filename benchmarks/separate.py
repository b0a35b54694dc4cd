"""Separation of a synthesised song: python benchmarks/separate.py [MINUTES]

MINUTES is the length of the long recording whose memory is measured (default 5; try 60).
"""

import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import psutil
import soundfile
from scipy.ndimage import median_filter
from scipy.signal import istft, stft

from partwise.applications.separate import separate, separation_gain
from partwise.applications.separate.demo import drum_kit, wind

RATE = 44100
SECONDS = 40
HIGH = [(76, 1), (79, 1.5), (81, 1), (74, 1.5), (83, 1), (78, 2)]
LOW = [(50, 1.5), (53, 1), (48, 2), (55, 1), (51, 1.5), (46, 1)]


def band(seconds: float, seed: int) -> list[np.ndarray]:
    """Drums, a reed and a flute, in stereo."""
    reed = wind(LOW, tuple(1 / np.arange(1, 25)), seconds, RATE)
    flute = wind(HIGH, (1, 0.2, 0.05), seconds, RATE)
    return [np.c_[sound, 0.8 * sound] for sound in (drum_kit(seconds, RATE, seed), reed, flute)]


def median_split(mixture: np.ndarray) -> list[np.ndarray]:
    """The usual harmonic-percussive split by median filters, in SciPy."""
    transform = stft(mixture.T, nperseg=4096, noverlap=3072)[2]
    magnitudes = np.abs(transform).mean(axis=0)
    struck, held = (median_filter(magnitudes, size) ** 2 for size in ((31, 1), (1, 17)))
    drums = istft(transform * struck / (struck + held + 1e-30), noverlap=3072)[1].T[: len(mixture)]
    return [drums, mixture - drums]


def timed(job: Callable) -> tuple:
    start = time.perf_counter()
    return job(), time.perf_counter() - start


def speed() -> None:
    drums, reed, flute = sources = band(SECONDS, 0)
    mixture, examples = sum(sources), dict(zip("abc", band(8, 1), strict=True))

    def ours(**options: object) -> Callable:
        separate(mixture[:RATE], RATE, **options)  # loads the kernels
        return lambda: separate(mixture, RATE, **options).values()

    print(f"{SECONDS} s of synthesised stereo at {RATE:,} Hz.\n")
    print("| Method | Seconds | Times real time | SI-SDR gain (dB) |\n|---|--:|--:|--:|")
    for name, job, truth in [
        ("SciPy median filters", partial(median_split, mixture), [drums, reed + flute]),
        ("`--drums`", ours(drums=True), [drums, reed + flute]),
        ("`--rank 3`", ours(rank=3), sources),
        ("three `--source`", ours(sources=examples), sources),
        ("`--components 16`", ours(components=16), None),
    ]:
        found, seconds = timed(job)
        gain = f"{separation_gain(found, truth):.1f}" if truth else ""
        print(f"| {name} | {seconds:.2f} | {SECONDS / seconds:.0f} | {gain} |", flush=True)


def peak_memory(*command: object) -> float:
    """The most resident memory of a command, in MB."""
    process, peak = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL), 0
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.01)
    if process.returncode:
        raise SystemExit(process.returncode)
    return peak / 1e6


def memory(longest: int) -> None:
    minute = sum(band(60, 0)) / 2
    print("\nThe whole command `partwise separate FILE --drums`, report included.\n")
    print("| Minutes | Seconds | Times real time | Peak memory (MB) |\n|--:|--:|--:|--:|")
    for minutes in (1, longest):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "song.wav"
            with soundfile.SoundFile(path, "w", RATE, 2) as file:
                for _ in range(minutes):
                    file.write(minute)
            command = "-m", "partwise", "separate", path, "--drums", "--out", Path(folder) / "out"
            peak, seconds = timed(partial(peak_memory, sys.executable, *command))
        print(f"| {minutes} | {seconds:.1f} | {60 * minutes / seconds:.0f} | {peak:.0f} |")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "the separation is doubtful")
    speed()
    memory(int(sys.argv[1]) if sys.argv[1:] else 5)
