"""Which hyphens beside a word are minus signs, as in 10-pi, and which only join words, as in 10-year."""

import re

_LETTER = r"[^\W\d_]"
_WORD = re.compile(rf"{_LETTER}{{2}}")
_SYMBOL = (
    r"(?i:pi|tau|theta|phi|psi|rho|mu|sigma|lambda|epsilon|inf|infty|infinity|sqrt|cbrt|exp|ln|log|abs"
    r"|(?:arc)?(?:sin|cos|tan|cot|sec|csc)h?)"
)
_PRODUCT = r"(?!by|my)[abcdkmnpqr]?[xyz]{1,3}|abc?|ac|ad|bc|bd|cd|mn|pq|uv"
_TERM = re.compile(rf"\d*+(?:(?:{_SYMBOL}[xyz]*|{_PRODUCT}|{_LETTER})\d*)?")
_LATER_TERM = re.compile(r"\d*+(?:alpha|beta|gamma|delta|omega)")
"""These often start a name, such as omega-3."""
_HYPHENATED = re.compile(r"\b\w++(?:-\w++)++\(?")
_FORMULA = re.compile(r"[=^]|[\w)] ?[+*] ?[\w(]")


def spaced(text: str, joiners: re.Pattern[str]) -> str:
    """Put a space for each of the `joiners`, unless it is a minus beside a word. In a formula, any such hyphen is."""
    if "-" not in text:
        return joiners.sub(" ", text)
    is_formula = _FORMULA.search(text)
    with_words = (found for found in _HYPHENATED.finditer(text) if _WORD.search(found[0]))
    differences = (found for found in with_words if is_formula or _is_difference(found))
    kept = {place for found in differences for place in range(*found.span()) if text[place] == "-"}
    return joiners.sub(lambda joiner: joiner[0] if joiner.start() in kept else " ", text)


def _is_difference(hyphenated: re.Match[str]) -> bool:
    """Return whether hyphens join terms, as in 10-pi or 1-erf(x), and not the parts of a word such as 10-year."""
    first, *later = hyphenated[0].split("-")
    return bool(_TERM.fullmatch(first)) and all(
        _TERM.fullmatch(part) or _LATER_TERM.fullmatch(part) or part.endswith("(") for part in later
    )
