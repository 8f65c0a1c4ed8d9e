"""The ways in which one bundle can be used, and the settings that a run's numbers hold under."""

from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from spscore.errors import InputError, listed, quoted, shell_words
from spscore.options.forms import PathLike
from spscore.options.groups import DEFAULT_SAMPLES
from spscore.store.bundle import Bundle, bundle_folder, read_manifest
from spscore.store.hashes import record_hash
from spscore.store.records import decode_record, write_record

VARIANT_FORMAT_VERSION = 1
FOLDER = "variants"
RECORD = "variant.json"
THRESHOLD = "threshold.json"

_OF_VARIANT = ("task", "model_labels", "prompt", "unit", "chat", "stop", "max_new_tokens")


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

    @property
    def unordered(self) -> "Variant":
        """The variant with its labels sorted, unless the prompt lists them, so that the model reads their order."""
        if any(field in (self.prompt or "") for field in ("{labels}", "{choices}")):
            return self
        return replace(self, labels=tuple(sorted(self.labels)))

    def folder(self, bundle: Path) -> Path:
        """Return the folder of its threshold, calibrators and maps. The labels' other orders share it."""
        if self == OWN_TASK:
            return bundle
        own = bundle / FOLDER / self.key
        if not self.labels or (own / THRESHOLD).exists():
            return own
        alike = [bundle / FOLDER / one.key for one in stored_variants(bundle) if one.unordered == self.unordered]
        return min(alike, key=lambda folder: (not (folder / THRESHOLD).exists(), folder != own), default=own)


OWN_TASK = Variant()


@dataclass(frozen=True)
class _Record:
    format_version: int
    variant: Variant


def write_variant(bundle: Path, variant: Variant) -> None:
    """Record what a variant's folder is for, since its name is only a hash."""
    if variant != OWN_TASK and (folder := variant.folder(bundle)).name == variant.key:
        write_record(folder / RECORD, _Record(VARIANT_FORMAT_VERSION, variant))


def stored_variants(bundle: Path) -> list[Variant]:
    """Return the variants that something was fitted for. A damaged record stops no run of another variant."""
    found = []
    for path in sorted((bundle / FOLDER).glob(f"*/{RECORD}")):
        with suppress(InputError):
            found.append(decode_record(path.read_bytes(), _Record, VARIANT_FORMAT_VERSION, path, "").variant)
    return found


@dataclass(frozen=True, kw_only=True)
class Conditions:
    """Scores that were made elsewhere have only their `labels` and their `unit`. Nothing else is known of them."""

    model_hash: str | None = None
    labels: tuple[str, ...]
    precision: str | None = None
    max_length: int | None = None
    predict: str = "plain"
    samples: int | None = None
    seed: int | None = None
    empty_answer: bool = False
    task: str | None = None
    """The run's task, if it is not the bundle's own."""
    model_labels: tuple[str, ...] | None = None
    """The bundle's own labels, if `labels` came from --labels."""
    prompt: str | None = None
    unit: str | None = None
    """What a row of the dump is, such as "entity". It is None if a row is a whole example."""
    chat: bool | None = None
    stop: tuple[str, ...] | None = None
    max_new_tokens: int | None = None
    word_tokens: str | None = None
    """Whether a tagger's words have the tokens of a "text" or those of each "alone". None if they are the same."""

    @property
    def variant(self) -> Variant:
        labels = () if self.model_labels is None else self.labels
        return Variant(
            task=self.task,
            labels=labels,
            prompt=self.prompt,
            unit=self.unit,
            chat=self.chat,
            stop=self.stop or (),
            max_new_tokens=self.max_new_tokens,
        )

    def in_order_of(self, variant: Variant) -> "Conditions":
        """Return these conditions with the labels in the variant's order, if they differ from it in nothing else."""
        if not variant.labels or self.variant.unordered != variant.unordered:
            return self
        return replace(self, labels=variant.labels)

    def for_method(self, uses_samples: bool) -> "Conditions":
        """Return these conditions without the sampling settings, if those cannot affect the method."""
        return self if uses_samples or self.predict == "ensemble" else replace(self, samples=None, seed=None)

    @property
    def flags(self) -> list[str]:
        """The flags that give these settings, leaving out those that are at a default that never changes."""
        usual = {"precision": "fp32", "predict": "plain", "samples": DEFAULT_SAMPLES, "seed": 0, "word_tokens": "text"}
        return self.variant.flags + [
            f"--{name.replace('_', '-')}={value}" for name, value in self.settings.items() if value != usual.get(name)
        ]

    def flags_in_place_of(self, now: "Conditions") -> str:
        """Return the flags that turn the settings `now` into these. A default is named too, as it was overridden."""
        changed = {name: value for name, value in self.settings.items() if value != now.settings.get(name)}
        return " ".join(f"--{name.replace('_', '-')}={value}" for name, value in changed.items())

    @property
    def settings(self) -> dict[str, object]:
        """The conditions that a user chooses besides the variant, by their keywords."""
        names = ("precision", "max_length", "predict", "samples", "seed", "word_tokens")
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    def holds_for(self, bundle: Bundle) -> bool:
        """Return whether any run of `bundle` could be under these conditions."""
        if self.precision is None or self.max_length is None:
            return False
        manifest = bundle.manifest
        model = (self.model_hash, self.labels if self.model_labels is None else self.model_labels, self.empty_answer)
        return (
            model == (bundle.hash_for(self.precision), manifest.labels, manifest.empty_answer)
            and self.max_length <= manifest.max_length
        )

    def differences(self, now: "Conditions") -> str:
        """Describe how these conditions differ from `now`. The text is empty if they hold under `now`.

        Conditions that have no sampling settings hold under any.
        """
        now = now.for_method(self.samples is not None)
        if now == self:
            return ""
        # Each precision has its own hash, so across precisions a different hash does not mean a different model.
        theirs = asdict(now if now.precision == self.precision else replace(now, model_hash=self.model_hash))
        note = " (tf32 needs CUDA)" if self.precision == "tf32" and now.precision == "fp32" else ""
        described = "; ".join(
            f"{name.replace('_', ' ')} {_shown(name, value)}, not {_shown(name, theirs[name])}"
            for name, value in asdict(self).items()
            if value != theirs[name]
        )
        return described + note


def _shown(name: str, value: object) -> str:
    if name in _OF_VARIANT and not isinstance(value, tuple):
        return "the default" if value is None else quoted(value, 200)
    if isinstance(value, tuple):
        return f"({listed(value, 5)})"
    return "unknown" if value is None else str(value)[:12]


def calibrate_command(model: PathLike, conditions: Conditions, method: str | None = None, target: str = "") -> str:
    """Return the command that calibrates `model` for runs under `conditions`, for a message to advise."""
    flags = [] if Path(model) == bundle_folder(None) else [f"--model={model}"]
    flags += conditions.flags
    with suppress(InputError, ValueError):
        flags.remove(f"--max-length={read_manifest(Path(model)).max_length}")
    parts = ["spscore calibrate HELDOUT", method and f"--method {method}", target, shell_words(flags)]
    return " ".join(filter(None, parts))
