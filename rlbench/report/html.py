"""Fills a page's template, and packs its charts and their library into it."""

import base64
import functools
import gzip
import json
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path
from typing import Any

import jinja2

from rlbench.report.chart import COLOURS, Chart, as_json

TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
)


class Page:
    def __init__(self) -> None:
        self.charts: list[Chart] = []
        self.explorers: list[dict[str, Any]] = []
        self._library = ThreadPoolExecutor(1).submit(_library)  # compressing releases the GIL

    def figure(self, chart: Chart) -> dict[str, Any]:
        self.charts.append(chart)
        return {"number": len(self.charts) - 1, "name": chart.name, "caption": chart.caption}

    def explorer(self, data: dict[str, Any]) -> int:
        self.explorers.append(data)
        return len(self.explorers) - 1

    def render(self, template: str, **values: Any) -> str:
        data = {"charts": self.charts, "explorers": self.explorers, "colours": COLOURS}
        packed = _packed(json.dumps(data, default=as_json, separators=(",", ":")).encode())
        return TEMPLATES.get_template(template).render(
            data=packed, library=self._library.result(), **values
        )


def _packed(contents: bytes) -> str:
    return base64.b64encode(gzip.compress(contents, 1, mtime=0)).decode()


@functools.cache
def _library() -> str:
    """Plotly.js, from its Python package."""
    file = metadata.distribution("plotly").locate_file("plotly/package_data/plotly.min.js")
    return _packed(Path(str(file)).read_bytes())


def embed(svg: bytes) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
