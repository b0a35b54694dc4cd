"""The page that holds the blocks."""

from pathlib import Path
from typing import Self

from markupsafe import Markup

from partwise import __version__
from partwise.report.text import Block, join, tag

_TEMPLATES = Path(__file__).with_name("templates")


class Page:
    """A report: a title, opening blocks, then sections."""

    def __init__(self, title: str, subtitle: str = "") -> None:
        self.title = title
        self.subtitle = subtitle
        self._opening: list[Block] = []
        self._sections: list[tuple[str, Markup]] = []

    def add(self, *blocks: Block) -> Self:
        """Put blocks above the first section, as suits key figures and warnings."""
        self._opening += blocks
        return self

    def section(self, heading: str, *blocks: Block) -> Self:
        self._sections.append((heading, join(blocks)))
        return self

    def html(self) -> str:
        links, sections = [], []
        for number, (heading, body) in enumerate(self._sections, 1):
            links.append(tag("a", heading, href=f"#section-{number}"))
            sections.append(tag("section", tag("h2", heading) + body, id=f"section-{number}"))
        page = _template("page.html").format(
            name=": ".join(filter(None, [self.title, self.subtitle])),
            style=_template("page.css"),
            header=join([tag("h1", self.title), self.subtitle, tag("nav", join(links))]),
            main=join([*self._opening, *sections]),
            version=__version__,
        )
        return str(page)

    def save(self, path: str | Path) -> None:
        # A file name that is not valid Unicode must not cost the user the report.
        Path(path).write_text(self.html(), encoding="utf-8", errors="backslashreplace")


def _template(name: str) -> Markup:
    return Markup((_TEMPLATES / name).read_text("utf-8"))
