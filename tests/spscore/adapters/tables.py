"""Making small tables, and following the advice that is printed about them."""

import csv
import re
import shlex
from pathlib import Path

_FLAG = re.compile(r"--(?:columns|label-map|out-of-scope)[ =](?:'[^']*'|\"'\"|[^\s'])+")


def table(header, *rows, times=1, name="scores.csv"):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header.split(","), *rows * times])
    return Path(name)


def advised(text, after=""):
    """The first flag that the text gives after the words `after`, as a shell would read it."""
    return shlex.split(_FLAG.search(text, text.index(after))[0])
