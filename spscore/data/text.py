"""Decoding a file's bytes into lines of text."""

import codecs
import io
import re
from collections.abc import Iterator
from functools import partial
from typing import TextIO

from spscore.data.limits import ROW_CHARACTERS, ROW_TOO_LONG
from spscore.data.source import Source
from spscore.errors import InputError

_UNDECODED = re.compile("[\udc80-\udcff]")


def open_text(source: Source, encoding: str) -> TextIO:
    # Undecodable bytes are let through and looked for afterwards, because the decoder knows no line numbers.
    encoding = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    return io.TextIOWrapper(source.open(), encoding, errors="surrogateescape", newline="")


def lines(source: Source, encoding: str) -> Iterator[str]:
    """Yield each line with its line end, which may be LF, CRLF or CR."""
    with open_text(source, encoding) as file:
        number = 0
        try:
            for number, line in enumerate(iter(partial(file.readline, ROW_CHARACTERS + 1), ""), 1):
                if number == 1 or not line.isascii():
                    _check_decoded(line, source, encoding, number)
                if len(line) > ROW_CHARACTERS:
                    raise InputError(f"{source.name}, line {number}: {ROW_TOO_LONG}")
                yield line
        except UnicodeError as error:
            raise _wrong_encoding(source, encoding, number + 1) from error


def read_checked(file: TextIO, source: Source, encoding: str, line: int, size: int, whole: bool) -> str:
    """Read the next line, or with `whole` the rest of the file, up to `size` characters."""
    try:
        text = file.read(size) if whole else file.readline(size)
    except UnicodeError as error:
        raise _wrong_encoding(source, encoding, line) from error
    _check_decoded(text, source, encoding, line)
    return text


def _check_decoded(text: str, source: Source, encoding: str, line: int) -> None:
    if not text.isascii() and (undecoded := _UNDECODED.search(text)):
        raise _wrong_encoding(source, encoding, line + text.count("\n", 0, undecoded.start()))
    # UTF-16 without a byte-order mark is valid UTF-8, with a NUL beside every letter.
    if line == 1 and "\0" in text[:4]:
        raise _wrong_encoding(source, encoding, line)


def _wrong_encoding(source: Source, encoding: str, line: int) -> InputError:
    return InputError(
        f"{source.name}, line {line}: is not {encoding.upper()} text.\n"
        "Name its encoding with --encoding, such as cp1252 (Excel on Windows) or utf-16."
    )
