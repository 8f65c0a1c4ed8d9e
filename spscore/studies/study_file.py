"""A study's TOML file, read and checked."""

import difflib
import json
import re
import tomllib
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import msgspec

from spscore.data.source import stem
from spscore.errors import InputError, listed, quoted, require_at_least, require_choice
from spscore.models.cache import ExportError
from spscore.options.groups import RunningOptions, TableOptions
from spscore.options.verbs import TrainingOptions
from spscore.store.training import Recipe

SETTINGS = ("IID", "OOD", "ADV")
_FLAG = re.compile(r"--([a-z][a-z-]+)([ =](?:'[^']+=[^']+'|[^\s=]+=\S*[^\s.,]))?")
_OUT_OF_SCOPE = re.compile(r"--out-of-scope[ =]([^\n]*[^\n.])$", re.MULTILINE)
_EXAMPLES = {
    "models": "[[models]], in double brackets",
    "sets": "[[sets]], in double brackets",
    "methods": 'methods = ["mcd", "calib_c"]',
    "seeds": "seeds = [0, 1, 2]",
    "labels": 'labels = ["no", "yes"]',
    "out_of_scope": 'out_of_scope = ["other"]',
    "columns": 'columns = { text = "Body" }',
    "label_map": 'label_map = { 0 = "no" }',
}
_SAFE_NAME = re.compile(r"\w[\w .+()-]{0,79}")


class _Section(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class FileEntry(_Section, frozen=True, kw_only=True):
    file: str
    rows: int | None = None
    dropout_rows: int | None = None
    columns: dict[str, str | int] = {}
    label_map: dict[str, str | int] = {}
    offsets: str | None = None
    out_of_scope: tuple[str, ...] = ()
    encoding: str = TableOptions.encoding
    quoting: str = TableOptions.quoting
    sheet: str | None = None
    skip_bad_rows: bool = False


class SetEntry(FileEntry, frozen=True, kw_only=True):
    setting: str
    name: str = ""

    @property
    def title(self) -> str:
        return self.name or stem(self.file)


class ModelEntry(_Section, frozen=True, kw_only=True):
    """Either a `model` to use as it is, or a `base` to `train`."""

    name: str = ""
    model: str | None = None
    task: str | None = None
    labels: tuple[str, ...] = ()
    prompt: str | None = None
    dropout: float | None = None
    base: str | None = None
    train: str | FileEntry | None = None
    seeds: tuple[int, ...] = (Recipe.seed,)
    label_smoothing: float = Recipe.label_smoothing
    epochs: int = Recipe.epochs
    learning_rate: float = Recipe.learning_rate
    batch_size: int = Recipe.batch_size
    max_length: int | None = None
    heldout_share: float = TrainingOptions.heldout_share

    @property
    def title(self) -> str:
        return self.name or Path(self.model or self.base or "").name


class StudyEntries(_Section, frozen=True, kw_only=True):
    models: tuple[ModelEntry, ...]
    sets: tuple[SetEntry, ...]
    methods: tuple[str, ...]
    heldout: str | FileEntry | None = None
    data: str = "."
    ensemble: bool = False
    samples: int = RunningOptions.samples
    seed: int = RunningOptions.seed
    precision: str | None = RunningOptions.precision
    loss: str = "error"
    unit: str = "row"
    calib_t_base: str | None = None


@dataclass(frozen=True)
class KeyLocator:
    """Finds the line of a key in a TOML file, since tomllib keeps no line numbers."""

    path: Path
    lines: tuple[str, ...]

    def error(self, key: str, problem: str) -> InputError:
        """Return an error at the line of `key`, which is a path such as "sets[2].file"."""
        line = self._line_of(key)
        return InputError(f"{self.path}{f', line {line}' if line else ''}: {problem}")

    @contextmanager
    def at(self, key: str) -> Iterator[None]:
        """Add the entry's line to any error, and replace the flags in its message with the study file's keys."""
        try:
            yield
        except ExportError as error:
            raise self.error(key, str(error)) from error
        except InputError as error:
            raise self.error(key, _FLAG.sub(_as_key, _OUT_OF_SCOPE.sub(_as_list, str(error)))) from error

    def _line_of(self, key: str) -> int | None:
        found = None
        for name, index in re.findall(r"([^.\[\]]+)(?:\[(\d+)\])?", key):
            opens = re.compile(rf"""\s*(\[+\s*(\w+\.)*)?["']?{re.escape(name)}["']?\s*[=\].]""")
            matches = [n for n, line in enumerate(self.lines, 1) if n > (found or 0) and opens.match(line)]
            if not matches:
                break
            found = matches[min(int(index or 0), len(matches) - 1)]
        return found


def _as_list(flag: re.Match[str]) -> str:
    labels = flag[1].strip("'").split(",")
    return f"out_of_scope = {json.dumps(labels, ensure_ascii=False)}"


def _as_key(flag: re.Match[str]) -> str:
    key = {"method": "methods"}.get(flag[1], flag[1].replace("-", "_"))
    known = (*StudyEntries.__struct_fields__, *ModelEntry.__struct_fields__, *SetEntry.__struct_fields__)
    if key not in known or key in ("model", "data"):
        return flag[0]
    if key in ("columns", "label_map") and flag[2]:
        pairs = (pair.partition("=") for pair in flag[2][1:].strip("'").split(","))
        return f"{key} = {{ {', '.join(f'{quoted(a)} = {quoted(b)}' for a, _, b in pairs)} }}"
    return key + (flag[2] or "")


def read_study_file(path: Path) -> tuple[StudyEntries, KeyLocator]:
    try:
        place = KeyLocator(path, tuple(path.read_text("utf-8-sig").split("\n")))
        entries = msgspec.convert(tomllib.loads("\n".join(place.lines)), StudyEntries)
    except UnicodeError as error:
        raise InputError(f"{path}: is not UTF-8 text, which TOML must be.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        has_backslashes = re.search(r"hex value|Unescaped", str(error))
        hint = "\nPut a path with backslashes in single quotes." if has_backslashes else ""
        raise InputError(f"{path}: is not valid TOML: {error}.{hint}") from error
    except msgspec.ValidationError as error:
        raise _explained(str(error), place) from error
    if "label_smoothing" in entries.methods:
        raise place.error("methods", "label smoothing is a way to train.\nPut label_smoothing = 0.1 under [[models]].")
    _check_sets(entries, place)
    _check_models(entries, place)
    return entries, place


def _explained(message: str, place: KeyLocator) -> InputError:
    problem, _, where = message.partition(" - at `$.")
    where = where.removesuffix("`")
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        section = re.sub(r"\[\d+\]", "", where)
        kinds: dict[str, type[_Section]] = {"": StudyEntries, "models": ModelEntry, "sets": SetEntry}
        keys = kinds.get(section, FileEntry).__struct_fields__
        if close := difflib.get_close_matches(unknown[1].lower(), keys, 1):
            hint = f"Did you mean {close[0]}?"
        else:
            hint = f"The keys here are: {listed(keys, 20)}."
        if section and unknown[1] in StudyEntries.__struct_fields__ and f"{unknown[1]}s" not in keys:
            hint = "It belongs at the top of the file, above the first [section]."
        return place.error(f"{where}.{unknown[1]}", f"there is no key {quoted(unknown[1])} here.\n{hint}")
    if missing := re.fullmatch(r"Object missing required field `(.*)`", problem):
        return place.error(where, f"{missing[1]} is missing.")
    plain = problem.replace("`", "").replace(" | null", "").replace("object", "table")
    key = where.rpartition(".")[2]
    example = f"\nWrite it as {_EXAMPLES[key]}" if key in _EXAMPLES else ""
    return place.error(where, f"{key}: {plain[0].lower()}{plain[1:]}.{example}")


def _check_sets(entries: StudyEntries, place: KeyLocator) -> None:
    _check_names("sets", [entry.title for entry in entries.sets], place)
    for number, entry in enumerate(entries.sets):
        with place.at(f"sets[{number}].setting"):
            require_choice("setting", entry.setting.upper(), SETTINGS)
        _check_sizes(f"sets[{number}]", entry, place)
    _check_sizes("heldout", entries.heldout, place)


def _check_sizes(key: str, entry: str | FileEntry | None, place: KeyLocator) -> None:
    for name in ("rows", "dropout_rows") if isinstance(entry, FileEntry) else ():
        with place.at(f"{key}.{name}"):
            if not (name == "dropout_rows" and isinstance(entry, SetEntry) and entry.dropout_rows == 0):
                require_at_least(name, getattr(entry, name), 2)


def _check_models(entries: StudyEntries, place: KeyLocator) -> None:
    for number, entry in enumerate(entries.models):
        key = f"models[{number}]"
        if bool(entry.model) == bool(entry.base) or bool(entry.base) != bool(entry.train):
            raise place.error(key, "give either a model, or a base and a file to train it on (train).")
        given = [f.name for f in msgspec.structs.fields(entry) if getattr(entry, f.name) != f.default]
        for name in sorted(set(given) - {"name", "dropout", "task"}):
            if (name in ("model", "labels", "prompt")) != bool(entry.model):
                kind = "is trained here" if entry.model else "is used as it is"
                raise place.error(f"{key}.{name}", f"{name} is for a model that {kind}.")
        if not 0 <= (entry.dropout or 0) < 1:
            raise place.error(f"{key}.dropout", f"dropout is a rate from 0 to below 1, not {entry.dropout}.")
        if not entry.seeds or len(set(entry.seeds)) < len(entry.seeds):
            raise place.error(f"{key}.seeds", "seeds takes one number or more, each once.")
        _check_sizes(f"{key}.train", entry.train, place)
    _check_names("models", [entry.title for entry in entries.models], place)


def _check_names(section: str, names: list[str], place: KeyLocator) -> None:
    """Each name becomes the name of a file or a folder."""
    if not names:
        raise place.error(section, f"there are no [[{section}]].")
    for number, name in enumerate(names):
        if not _SAFE_NAME.fullmatch(unicodedata.normalize("NFC", name)):
            problem = f"{quoted(name)} cannot name a file.\nGive a name of letters, digits, spaces and . + - ( )."
            raise place.error(f"{section}[{number}]", problem)
        if name.casefold() in map(str.casefold, names[:number]):
            raise place.error(f"{section}[{number}]", f"two {section} are called {quoted(name)}.\nGive each a name.")
