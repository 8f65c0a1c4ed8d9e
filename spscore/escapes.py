"""Users' text, written so that it stays text in Markdown, LaTeX and a spreadsheet."""

import re

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?")
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}


def for_markdown(text: str) -> str:
    """Markdown reads a character reference as that character and nothing more."""
    return re.sub(r"[\\`*\[\]<>&|~@#$!]|\b_|_\b|:(?=\S)|\.(?=[a-zA-Z]{2,}/)", lambda match: f"&#{ord(match[0])};", text)


def for_latex(text: str) -> str:
    return re.sub(r"[\\~^&%$#_{}]", lambda match: _LATEX.get(match[0], "\\" + match[0]), text)


def for_spreadsheet(text: str) -> str:
    return "'" + text if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
