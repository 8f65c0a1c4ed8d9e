"""The hashes that stored files hold. Changing one breaks every file already stored."""

import hashlib
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path

import msgspec

LARGE_FILE_BYTES = 2**25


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


def hash_in_background(path: Path) -> Callable[[], str]:
    """Begin `file_hash`, and return a function that waits for it. A large file is read once until it changes."""
    status = path.stat()
    if status.st_size < LARGE_FILE_BYTES:
        return partial(file_hash, path)
    version = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return _begun_hash(path.absolute(), version)


@lru_cache(maxsize=64)
def _begun_hash(path: Path, version: object) -> Callable[[], str]:
    digests: list[str] = []

    def read() -> None:
        # Each block's hash must win back the interpreter's lock from the main thread, so the blocks are large.
        digest, block = hashlib.sha256(), memoryview(bytearray(LARGE_FILE_BYTES))
        with suppress(OSError), path.open("rb", buffering=0) as file:
            while size := file.readinto(block):
                digest.update(block[:size])
            digests.append(digest.hexdigest())

    def waited() -> str:
        thread.join()
        # If the reading failed, it is done again here, where its error is reported.
        return digests[0] if digests else file_hash(path)

    thread = threading.Thread(target=read, daemon=True)
    thread.start()
    return waited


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
