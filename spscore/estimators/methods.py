"""What `--method` names: built-in methods, a dump's columns, and the user's own classes."""

import importlib.util
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from spscore.errors import InputError, listed, quoted, require_choice
from spscore.estimators.catalog import ESTIMATORS, estimators_named, method_name
from spscore.estimators.custom import custom_estimator, failure
from spscore.estimators.protocol import Estimator
from spscore.options.forms import MethodArgument, names
from spscore.store.dump import REFERENCE

GIVE_DUMPS = "Give each model's dump of the same rows: spscore eval A.parquet B.parquet --method {}"


@dataclass(frozen=True)
class Methods:
    names: tuple[str, ...]
    """The names as they were typed. A custom method is listed under its `name`."""
    custom: Mapping[str, Estimator]

    @property
    def is_computed_anew(self) -> bool:
        """Whether a dump's column cannot stand for one of the methods, since it depends on code or on other dumps."""
        builtins = filter(None, (ESTIMATORS.get(method_name(name)) for name in self.names))
        return bool(self.custom) or any(estimator.needs_other_dumps for estimator in builtins)

    def for_a_run(self) -> list[Estimator]:
        """Return the estimators, MaxProb first. Refuse those that one model's outputs are not enough for."""
        offered = [name for name, estimator in ESTIMATORS.items() if not estimator.needs_other_dumps]
        for name in (method_name(name) for name in self.names if name not in self.custom):
            if name in ESTIMATORS and name not in offered:
                raise InputError(f"{name} needs several models.\n{GIVE_DUMPS.format(name)}")
            require_choice("--method", name, [*offered, *self.custom])
        return estimators_named(self.names, self.custom)


def methods_given(method: MethodArgument, folder: Path = Path()) -> Methods:
    """Parse a `method` argument, and load the files that it names. Their paths are relative to `folder`."""
    typed, custom = [], dict[str, Estimator]()
    for item in _items(method):
        if not isinstance(item, str):
            source, found = getattr(item, "__name__", type(item).__name__), item
        elif item.endswith(".py") or ".py:" in item:
            source, found = item, _load(item, folder)
        else:
            typed.append(item)
            continue
        estimator = custom_estimator(found, source)
        if (name := method_name(estimator.name)) in (REFERENCE, *map(method_name, custom)):
            raise InputError(f'{source}: another method is called {name}.\nGive the class a name: name = "my_{name}"')
        custom[estimator.name] = estimator
        typed.append(estimator.name)
    return Methods(tuple(filter(None, typed)), custom)


def asked_methods(available: Sequence[str], typed: Sequence[str]) -> list[str]:
    """Return the methods that were named, as a dump spells them. If none was named, return all that it has."""
    return list(dict.fromkeys(name if name in available else method_name(name) for name in typed)) or list(available)


def _items(method: MethodArgument) -> Iterable[object]:
    if method is None or isinstance(method, str):
        return names(method)
    items = method if isinstance(method, Iterable) and not hasattr(method, "confidence") else [method]
    return (item.strip() if isinstance(item, str) else item for item in items)


def _load(source: str, folder: Path) -> object:
    file, _, name = source.rpartition(":") if ".py:" in source else (source, "", "")
    path = folder / Path(file).expanduser()
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    spec = importlib.util.spec_from_file_location(f"spscore_method_{path.stem}", path)
    assert spec is not None
    # Dataclasses look their module up by its name.
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    if (beside := str(path.absolute().parent)) not in sys.path:
        sys.path.append(beside)
    try:
        # Python's own loader would trust cached bytecode for a file that was edited within the same second.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except (Exception, SystemExit) as error:  # It is the user's code.
        raise failure(str(path), error) from error
    offered = [key for key, value in vars(module).items() if isinstance(value, type) and hasattr(value, "confidence")]
    if not hasattr(module, name):
        problem = f"has no {quoted(name)}" if name else "name the class too"
        choices = listed(f"{file}:{key}" for key in offered)
        hint = f"Its methods are: {choices}." if offered else f"A method is named as {file}:Class."
        raise InputError(f"{path}: {problem}.\n{hint}")
    return getattr(module, name)
