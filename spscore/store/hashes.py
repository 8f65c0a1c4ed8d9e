"""The hashes that stored files hold. Changing one breaks every file already stored."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec


def text_hash(texts: Iterable[str]) -> int:
    """Return a signed 64-bit hash of a sequence of texts."""
    digest = hashlib.blake2b(digest_size=8)
    for text in texts:
        encoded = text.encode()
        digest.update(len(encoded).to_bytes(8, "little") + encoded)
    return int.from_bytes(digest.digest(), "little", signed=True)


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def model_hash(file_hashes: Mapping[str, str]) -> str:
    listing = "".join(f"{digest}  {name}\n" for name, digest in sorted(file_hashes.items()))
    return hashlib.sha256(listing.encode()).hexdigest()


def add_to_data_hash(data_hash: str, row_hashes: Iterable[int]) -> str:
    """The data hash is a sum of row hashes, so it does not depend on order or on how rows are split."""
    return f"{(int(data_hash, 16) + sum(row_hashes)) % 2**64:016x}"


def source_hash(source: str) -> str:
    """Return the hash of a checkpoint's files if `source` is a folder, or an empty text for a hub id."""
    files = [path for path in Path(source).glob("*") if path.is_file() and path.suffix != ".md"]
    return model_hash({path.name: file_hash(path) for path in files}) if files else ""


def record_hash(record: object) -> str:
    """Return a short hash of anything that can be written as JSON."""
    return hashlib.sha256(msgspec.json.encode(record)).hexdigest()[:16]
