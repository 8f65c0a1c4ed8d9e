"""Reading the page that `spscore.report` wrote."""

from pathlib import Path
from xml.etree import ElementTree


def body(written):
    page = Path(written.out).read_text(encoding="utf-8")
    return ElementTree.fromstring(page[page.index("<body>") : page.index("</html>")])


def text(written):
    return "".join(body(written).itertext())


def table(written, *header):
    """Return the rows of the first table whose header starts with these names, each as a dict by column."""
    for element in body(written).iter("table"):
        names, *rows = (["".join(cell.itertext()) for cell in row] for row in element.iter("tr"))
        if tuple(names[: len(header)]) == header:
            return [dict(zip(names, row, strict=True)) for row in rows]
    raise AssertionError(f"the page has no table with the columns {header}")
