"""An evaluation as one HTML file, which needs nothing else and runs nothing."""

import base64
import io
import itertools
from collections.abc import Iterable
from html import escape
from pathlib import Path

from rich.console import Console
from rich.table import Table

from darcnn_ros.io.files import write_file

_PAGE = """<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<title>{title}</title>
<style>
body {{ font-family: sans-serif; max-width: 80em; margin: 2em auto; padding: 0 1em }}
img {{ max-width: 100% }}
figure {{ margin: 1.5em 0 }}
</style>
<h1>{title}</h1>
<pre>{tables}</pre>
<p>The first picture of a camera shows whether its LiDAR lies on its image. The others are its worst
frames: the points by how far off the depth is (green within 10%, red too far, blue too near), and
then the depth.</p>
{figures}
</html>
"""


def write_page(
    folder: Path, title: str, tables: Iterable[Table], pictures: Iterable[tuple[str, bytes]]
) -> Path:
    """As `report.html`, or under the next free number if that is another scoring's."""
    text = io.StringIO()
    Console(file=text, width=140, force_terminal=False).print(*tables)
    figures = (
        f"<figure><figcaption>{escape(caption)}</figcaption>"
        f'<img alt="" src="data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"></figure>'
        for caption, jpeg in pictures
    )
    page = _PAGE.format(
        title=escape(title), tables=escape(text.getvalue()), figures="\n".join(figures)
    ).encode()
    numbered = (f"report-{number}.html" for number in itertools.count(2))
    paths = (folder / name for name in itertools.chain(["report.html"], numbered))
    path = next(path for path in paths if not path.exists() or path.read_bytes() == page)
    write_file(path, page)
    return path
