"""The ways in which one bundle can be used, and where each keeps what was fitted for it."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from spscore.errors import InputError
from spscore.store.hashes import record_hash
from spscore.store.records import decode_record, write_record

FORMAT_VERSION = 1
FOLDER = "variants"
RECORD = "variant.json"


@dataclass(frozen=True, kw_only=True)
class Variant:
    """What a run asks of a bundle besides the task that it was exported for. By default that is nothing."""

    task: str | None = None
    labels: tuple[str, ...] = ()
    prompt: str | None = None
    unit: str | None = None
    chat: bool | None = None
    stop: tuple[str, ...] = ()
    max_new_tokens: int | None = None

    @property
    def keywords(self) -> dict[str, object]:
        """The keywords of `score` that ask for it."""
        return {name: value for name, value in vars(self).items() if value or value is False}

    @property
    def flags(self) -> list[str]:
        """The same as flags. --labels is repeated if a label holds a comma."""
        labels = self.labels if any("," in label for label in self.labels) else (",".join(self.labels),)
        pairs = [
            ("task", self.task),
            *(("labels", one) for one in labels),
            ("prompt", self.prompt),
            ("unit", self.unit),
            ("max-new-tokens", self.max_new_tokens),
        ]
        chat = [] if self.chat is None else ["--chat" if self.chat else "--no-chat"]
        stops = ("--stop=" + text.replace("\\", "\\\\").replace("\n", "\\n") for text in self.stop)
        return [*(f"--{name}={value}" for name, value in pairs if value), *chat, *stops]

    @property
    def key(self) -> str:
        """A name that is part of the stored format."""
        prompting = [bool(self.chat), list(filter(None, self.stop)), self.max_new_tokens]
        return record_hash([self.task, self.labels, self.prompt, self.unit, *(prompting if any(prompting) else ())])

    def folder(self, bundle: Path) -> Path:
        """Return the folder of its threshold, calibrators and maps."""
        return bundle if self == OWN_TASK else bundle / FOLDER / self.key


OWN_TASK = Variant()


@dataclass(frozen=True)
class _Record:
    format_version: int
    variant: Variant


def write_variant(bundle: Path, variant: Variant) -> None:
    """Record what a variant's folder is for, since its name is only a hash."""
    if variant != OWN_TASK:
        write_record(variant.folder(bundle) / RECORD, _Record(FORMAT_VERSION, variant))


def stored_variants(bundle: Path) -> list[Variant]:
    """Return the variants that something was fitted for. A damaged record stops no run of another variant."""
    found = []
    for path in sorted((bundle / FOLDER).glob(f"*/{RECORD}")):
        with suppress(InputError):
            found.append(decode_record(path.read_bytes(), _Record, FORMAT_VERSION, path, "").variant)
    return found
