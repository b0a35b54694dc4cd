"""How values are placed along an axis, and where its ticks go."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from partwise.report.text import shorten

LONGEST_LABEL = 26
MOST_DECADES = 12
FLAT = 1e-12  # A relative range that rounding alone could make.
SECONDS = {"Y": 31_556_952, "M": 2_629_746, "D": 86_400, "h": 3600, "m": 60, "s": 1}

Ticks = list[tuple[float, str]]


@dataclass(frozen=True)
class Scale:
    """A linear axis from `low` to `high`."""

    low: float
    high: float
    whole: bool = False

    def fraction(self, values: ArrayLike) -> NDArray:
        """How far along the axis each value lies."""
        return (np.asarray(values, float) - self.low) / (self.high - self.low)

    def ticks(self, most: int) -> Ticks:
        low, high = sorted((self.low, self.high))
        step = max(_round_up((high - low) / most), 1 if self.whole else 0)
        values = np.arange(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1) * step
        largest = max(abs(low), abs(high))
        digits = max(math.floor(math.log10(largest)) - math.floor(math.log10(step)) + 1, 1)
        style = ",.0f" if step >= 1 and largest < 1e7 else f".{digits}g"
        return [(value, format(value + 0.0, style)) for value in values]


class LogScale(Scale):
    def fraction(self, values: ArrayLike) -> NDArray:
        logs = np.log(np.maximum(np.asarray(values, float), self.low))
        return (logs - math.log(self.low)) / (math.log(self.high) - math.log(self.low))

    def ticks(self, most: int) -> Ticks:
        first, last = math.log10(self.low), math.log10(self.high)
        if last - first < 1:
            return super().ticks(most)
        leading = (1, 2, 5) if last - first < min(most / 2, 2.5) else (1,)
        powers = range(math.floor(first), math.ceil(last) + 1, math.ceil((last - first) / most))
        values = [digit * 10.0**power for power in powers for digit in leading]
        return [(value, f"{value:g}") for value in values if self.low <= value <= self.high]


class TimeScale(Scale):
    """Seconds since 1970."""

    def ticks(self, most: int) -> Ticks:
        span = self.high - self.low
        unit = next((unit for unit, length in SECONDS.items() if span >= 2 * length), "s")
        ends = np.array([self.low, self.high]).astype("datetime64[s]").astype(f"datetime64[{unit}]")
        step = math.ceil(span / SECONDS[unit] / max(most * 2 // 3, 1))
        one = np.timedelta64(1, unit)  # type: ignore[call-overload]
        times = np.arange(ends[0] + one, ends[1] + one, step * one)
        texts = np.datetime_as_string(
            times, "m" if unit == "h" else "auto" if unit == "s" else None
        )
        return [
            (at, text.replace("T", " ")) for at, text in zip(numeric(times), texts, strict=True)
        ]


@dataclass(frozen=True)
class LabelScale(Scale):
    """One label at each of 0, 1, 2 and so on."""

    labels: Sequence[object] = ()

    def ticks(self, most: int) -> Ticks:
        places = range(0, len(self.labels), math.ceil(len(self.labels) / most) or 1)
        return [(place, shorten(self.labels[place], LONGEST_LABEL)) for place in places]


def numeric(values: ArrayLike) -> NDArray:
    """Numbers as floats, times as seconds, and labels as their positions."""
    array = np.asarray(values)
    if array.dtype.kind == "M":
        return (array - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    return array.astype(float) if array.dtype.kind in "biuf" else np.arange(float(len(array)))


def label_scale(labels: Sequence[object], *, downward: bool = False) -> LabelScale:
    ends = (-0.5, max(len(labels), 1) - 0.5)
    return LabelScale(*(ends[::-1] if downward else ends), labels=labels)


def scale_for(*arrays: ArrayLike, log: bool = False, margin: float = 0.04) -> Scale:
    """An axis that covers all of `arrays`, of the kind that suits the first."""
    first = np.asarray(arrays[0])
    if first.dtype.kind in "USO":
        return label_scale(first.tolist())
    values = np.concatenate([numeric(array).ravel() for array in arrays])
    values = values[np.isfinite(values)]
    if log and (values > 0).any():
        high = values.max()
        low = max(values[values > 0].min(), high / 10**MOST_DECADES)
        room = (high / low) ** margin if high / low > 1 + FLAT else 2
        return LogScale(low / room, high * room)
    smallest, largest = (values.min(), values.max()) if values.size else (0.0, 1.0)
    low, high = _widen(smallest, largest, margin)
    if first.dtype.kind == "M":
        return TimeScale(low, high)
    return Scale(0.0 if smallest == 0 else low, high, whole=first.dtype.kind in "iu")


def _widen(low: float, high: float, margin: float) -> tuple[float, float]:
    flat = high - low <= FLAT * abs(high)
    room = (abs(high) / 10 or 1.0) if flat else margin * (high - low)
    return low - room, high + room


def _round_up(step: float) -> float:
    power = 10.0 ** math.floor(math.log10(step))
    return power * next(digit for digit in (1, 2, 5, 10) if digit * power >= step * (1 - 1e-9))
