"""Limits on input, each well above what real datasets reach."""

from spscore.errors import InputError

MIB = 2**20
ROW_CHARACTERS = 16 * MIB
NESTING = 200
JSON_DOCUMENT_CHARACTERS = 1024 * MIB
UNPACKED_ALWAYS = 256 * MIB
UNPACKED_RATIO = 200

ROW_TOO_LONG = f"the row is longer than the limit of {ROW_CHARACTERS:,} characters."


def check_unpacked_size(name: str, unpacked: int, packed: int) -> None:
    if unpacked > max(UNPACKED_ALWAYS, UNPACKED_RATIO * packed):
        raise InputError(
            f"{name}: unpacks to more than the limit: {UNPACKED_ALWAYS // MIB} MiB, or {UNPACKED_RATIO} "
            "times its own size if that is more.\nIf it is what it should be, unpack it yourself first."
        )
