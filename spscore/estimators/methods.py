"""What `--method` names: spscore's methods, a dump's, and the user's own."""

import importlib.util
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from spscore.arguments import names
from spscore.errors import InputError, listed, quoted
from spscore.estimators.catalog import ESTIMATORS, estimators_named, method_name
from spscore.estimators.custom import OwnDirect, OwnFitted, failure, own_method
from spscore.estimators.ensemble import HOW, Ensemble
from spscore.estimators.protocol import Estimator

MethodArgument = object
"""Names, as "a,b" or a list. Any may be "file.py:Class", or in a list or alone a class or an object."""


@dataclass(frozen=True)
class Methods:
    names: tuple[str, ...]
    """As they were typed, with the user's own by the names that they have."""
    own: Mapping[str, Estimator]

    def for_a_run(self) -> list[Estimator]:
        """As estimators of one model's outputs, MaxProb first."""
        estimators = estimators_named(self.names, self.own)
        if any(isinstance(estimator, Ensemble) for estimator in estimators):
            raise InputError(f"ensemble takes several models.\n{HOW}")
        return estimators


def methods_given(method: MethodArgument, folder: Path = Path()) -> Methods:
    """Files are found from `folder`."""
    typed, own = [], dict[str, Estimator]()
    for item in _items(method):
        if isinstance(item, str) and not _names_a_file(item):
            typed += [item.strip()] * bool(item.strip())
            continue
        if isinstance(item, str):
            source, found = item.strip(), _loaded(item.strip(), folder)
        else:
            source, found = getattr(item, "__name__", type(item).__name__), item
        estimator = own_method(found, source)
        _require_free_name(estimator, source, own)
        own[estimator.name] = estimator
        typed.append(estimator.name)
    return Methods(tuple(typed), own)


def _items(method: MethodArgument) -> Iterable[object]:
    if method is None or isinstance(method, str):
        return names(method)
    return method if isinstance(method, Iterable) and not hasattr(method, "confidence") else [method]


def _names_a_file(item: str) -> bool:
    return item.strip().endswith(".py") or ".py:" in item


def _loaded(source: str, folder: Path) -> object:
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
        choices = f"\nIts methods are: {listed(f'{file}:{key}' for key in offered)}." * bool(offered)
        raise InputError(f"{path}: {problem}.{choices or f' A method is named as {file}:Class.'}")
    return getattr(module, name)


def _require_free_name(estimator: OwnDirect | OwnFitted, source: str, own: Mapping[str, Estimator]) -> None:
    name = method_name(estimator.name)
    if name in (*ESTIMATORS, *map(method_name, own), "label_smoothing", "mcd_ensemble", "mcd_lite_ensemble"):
        raise InputError(f'{source}: another method is called {name}.\nGive the class its own: name = "my_{name}"')
