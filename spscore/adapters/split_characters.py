"""Where an answer starts among tokens that split its characters.

A token that holds a part of a character is written as escaped bytes or in a byte-level vocabulary's own letters, and
then its bytes are known. Or it is written as a blank or a replacement character, and then they are lost.
"""

import re
from collections.abc import Sequence
from functools import cache
from itertools import product, takewhile

ESCAPED_BYTES = re.compile(r"<0x[0-9A-F]{2}>|(?:bytes:)? ?(?:\\x[0-9a-f]{2})+")
_HEX_BYTE = re.compile(r"x([0-9A-Fa-f]{2})")
_SPACES = b" \t\r\n"
_LOST = b"\xff"
"""Stands for lost bytes. UTF-8 never uses it."""
_MOST_LOST_BYTES = 12
_MOST_PARTS = 4
"""A character has at most this many bytes, and so tokens."""
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_BYTE_OF_LETTER = {chr(byte): byte for byte in _PRINTABLE} | {
    chr(256 + number): byte for number, byte in enumerate(sorted(set(range(256)) - set(_PRINTABLE)))
}
"""The letters in which GPT-2's vocabulary, and every byte-level one since, writes bytes."""


def first_token(answer: str, tokens: Sequence[str], longest_stop: int) -> int | None:
    """Return the token at which the answer starts, or None if the tokens do not spell it or leave that open.

    The answer comes last, but for a stop string of at most `longest_stop` bytes.
    """
    text = _Text(_encoded(answer.replace("▁", "")).translate(None, _SPACES))
    readings = [list(map(_written_bytes, tokens))]
    if not all(tokens):
        # Some servers write a character with its last token, so their blank tokens have lost nothing.
        readings.insert(0, [piece if token else b"" for token, piece in zip(tokens, readings[0], strict=True)])
    if all(letter in _BYTE_OF_LETTER for token in tokens for letter in token):
        readings.append([bytes(map(_BYTE_OF_LETTER.__getitem__, token)).translate(None, _SPACES) for token in tokens])
    for stop, pieces, is_loose in product((0, longest_stop), readings, (False, True)):
        if starts := text.starts(pieces, stop, is_loose):
            return _only_start(starts, pieces, tokens, len(_encoded(answer[0])), is_loose)
    return None


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass").replace("\ufffd".encode(), _LOST)


def _written_bytes(token: str) -> bytes:
    def unescaped(match: re.Match[str]) -> str:
        return bytes.fromhex("".join(_HEX_BYTE.findall(match[0]))).decode("latin-1")

    written = _encoded(token.replace("▁", "")).decode("latin-1")
    return ESCAPED_BYTES.sub(unescaped, written).encode("latin-1").translate(None, _SPACES) if token else _LOST


def _only_start(
    starts: Sequence[int], pieces: Sequence[bytes], tokens: Sequence[str], first_character_bytes: int, is_loose: bool
) -> int | None:
    """Choose among the tokens from which the answer may be spelled, which differ in how many lost parts they take."""
    earliest, latest = min(starts), max(starts)
    before = [piece for piece in pieces[:latest] if piece]
    is_whole = not pieces[latest].startswith(_LOST)
    if not any(pieces[:earliest]) and not is_whole:
        return 0
    if is_whole:
        if set(before) <= {_LOST} and len(before) < _MOST_PARTS:
            return 0
        if any(pieces[start] != _LOST for start in starts if start != latest):
            return None
        blanks = len(list(takewhile(lambda token: not token, reversed(tokens[:latest]))))
        return latest - min(blanks, first_character_bytes - 1)
    # Two more lost parts are enough for a character of the reasoning.
    is_open = is_loose or latest - earliest > 1 or pieces[earliest - 1].endswith(_LOST)
    return None if is_open else earliest


class _Text:
    """An answer's bytes, matched from their end. A set of places is a number's bits, so a step moves them all."""

    def __init__(self, text: bytes) -> None:
        @cache
        def places_of(low: int, high: int) -> int:
            digits = b"0" * low + b"1" * (high - low + 1) + b"0" * (255 - high)
            return int(b"0" + text[::-1].translate(digits), 2)

        self._places_of, self._end = places_of, 1 << len(text)

    def starts(self, pieces: Sequence[bytes], longest_stop: int, is_loose: bool) -> list[int]:
        """Return each token from which the pieces spell the text."""
        starts, places, passed = [], 0, 0
        for number in reversed(range(len(pieces))):
            for byte in reversed(pieces[number]):
                if passed <= longest_stop:
                    places |= self._end
                is_lost = byte == _LOST[0]
                # An end token may be blank too.
                passed += not is_lost or bool(longest_stop)
                known = (places >> 1) & self._places_of(byte, byte)
                places = known | self._before_lost_bytes(places, is_loose) if is_lost else known
            if places & 1 and pieces[number]:
                starts.append(number)
            if not places and passed > longest_stop:
                break
        return starts

    def _before_lost_bytes(self, places: int, is_loose: bool) -> int:
        """Lost bytes are a part of one character. With `is_loose`, they may also be none, or several characters."""
        if is_loose:
            for _ in range(_MOST_LOST_BYTES):
                places |= (places >> 1) & self._places_of(0x80, 0xFF)
            return places
        inside = self._places_of(0x80, 0xBF)
        reached, ending_inside, starting_inside = 0, places, places
        for _ in range(_MOST_PARTS - 1):
            ending_inside, starting_inside = (ending_inside & inside) >> 1, (starting_inside >> 1) & inside
            reached |= ending_inside | starting_inside
        return reached
