"""Values as text, and text as markup."""

import math
from base64 import b64encode
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Protocol
from unicodedata import east_asian_width

import numpy as np
from markupsafe import Markup, escape


class HasMarkup(Protocol):
    def __html__(self) -> str: ...


Block = HasMarkup | str | None
"""A piece of a page. A plain string is a paragraph, and None is nothing."""


def number(value: object) -> str:
    """`value` for reading: four significant digits, grouped thousands, yes or no."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{int(value):,}"
    if isinstance(value, Real):
        real = float(value) + 0.0  # Adding zero turns -0.0 into 0.0.
        if math.isnan(real):
            return "n/a"
        return f"{real:,.0f}" if 1e3 <= abs(real) < 1e9 else f"{real:.4g}"
    return "none" if value is None else str(value)


def counted(count: int, noun: str) -> str:
    """Such as "1 sample" or "2,000 samples"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shorten(label: object, length: int) -> str:
    text = str(label)
    return text if len(text) <= length else text[: length - 1] + "…"


def text_width(text: str) -> float:
    """About how many pixels `text` takes on an axis."""
    return sum(12 if east_asian_width(letter) in "WF" else 6.6 for letter in text)


def tag(name: str, content: object = "", **attributes: object) -> Markup:
    """An element, with content and attributes escaped. `text_anchor` is written `text-anchor`."""
    written = "".join(
        f' {key.rstrip("_").replace("_", "-")}="{_attribute(value)}"'
        for key, value in attributes.items()
        if value is not None
    )
    return Markup(f"<{name}{written}>{escape(content)}</{name}>")


def _attribute(value: object) -> str:
    return f"{value:.1f}" if isinstance(value, float) else escape(value)


def join(blocks: Iterable[Block]) -> Markup:
    return Markup("\n").join(
        block if hasattr(block, "__html__") else tag("p", block) for block in blocks if block
    )


def data_uri(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{b64encode(content).decode()}"
