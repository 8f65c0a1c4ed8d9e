"""How an option is declared, and how the declaration gives its keyword, its check and its place in `help()`.

A group of options is a dataclass, and each of its fields is made by `option`. The command line makes its flags from
the same fields, so `label_map` is `--label-map`. A field that is not keyword-only is an argument of the command.
"""

import functools
import inspect
import re
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import MISSING, Field, dataclass, field, fields
from typing import Annotated, Any, Concatenate, ParamSpec, TypeVar, cast, dataclass_transform

from spscore.errors import InputError, quoted, require_choice
from spscore.options.forms import FORM_OF_TYPE, Form

Keywords = ParamSpec("Keywords")
Group = TypeVar("Group", bound="Options")
Owner = TypeVar("Owner")
Returned = TypeVar("Returned")

REQUIRED: Any = MISSING
_TYPE_NAMES = {int: "a whole number", float: "a number", str: "a text", bool: "True or False"}
_LIMIT_NAMES = {"ge": "from", "gt": "above", "le": "up to", "lt": "below"}


@dataclass(frozen=True)
class Option:
    """The arguments of `option`."""

    metavar: str | None
    help: str
    form: Form | None
    otherwise: str | None
    in_python: str
    panel: str | None
    choices: Sequence[str]
    limits: Mapping[str, Any]


def option(
    default: Any,
    metavar: str | None,
    help: str,
    form: Form | None = None,
    *,
    otherwise: str | None = None,
    in_python: str = "",
    panel: str | None = None,
    choices: Sequence[str] = (),
    **limits: float,
) -> Any:
    """Declare a field of a group of options.

    Args:
        default: Its value if it is not given, or `REQUIRED`.
        metavar: What stands for its value in the command's help.
        help: What it means. Another option is named by its keyword, in backticks.
        form: How its value is written. A field of a plain type needs none.
        otherwise: The default in words, where the value itself does not tell it.
        in_python: What `help()` adds about forms that only Python has.
        panel: The heading that it is listed under in the command's help.
        choices: The only values that it takes.
        limits: The bounds of a number, as `msgspec.Meta` takes them: `ge`, `gt`, `le` and `lt`.
    """
    declared = Option(metavar, help, form, otherwise, in_python, panel, choices, limits)
    return field(default=default, metadata={"option": declared})


@dataclass(frozen=True)
class Declared:
    """An option, as a field of some group."""

    field: Field[Any]
    option: Option

    @property
    def name(self) -> str:
        return self.field.name

    @property
    def flag(self) -> str:
        return flag_of(self.name)

    @property
    def form(self) -> Form:
        return self.option.form or FORM_OF_TYPE[self.field.type]

    @property
    def shown_default(self) -> str | None:
        default = self.field.default
        if self.option.otherwise or default is None or default is REQUIRED or default is False:
            return self.option.otherwise
        return ",".join(map(str, default)) if isinstance(default, tuple) else str(default)

    def checked(self, value: Any) -> Any:
        """Return the value that the option takes when it is given this one. None stands for its default."""
        if value is None:
            return None if self.field.default is REQUIRED else self.field.default
        if self.form.item is Any or value is self.field.default:
            return value
        if self.form.items:
            return tuple(map(self._checked_item, self.form.items(value)))
        return self._checked_item(value)

    def _checked_item(self, given: Any) -> Any:
        # Importing it with this module would delay `--help`.
        import msgspec

        # msgspec takes Python's numbers, and not NumPy's.
        value, limits = given.tolist() if hasattr(given, "tolist") else given, self.option.limits
        item = self.form.item
        wanted = Annotated[item, msgspec.Meta(**limits)] if limits else item
        try:
            # A share may be any real number or its text, and a switch may be 0 or 1.
            value = msgspec.convert(float(value) if item is float else value, wanted, strict=item is not bool)
        except (msgspec.ValidationError, ValueError, TypeError, OverflowError):
            bounds = " and ".join(f"{_LIMIT_NAMES[name]} {limit:,}" for name, limit in limits.items())
            takes = " ".join(filter(None, [_TYPE_NAMES[item], bounds]))
            shown = quoted(value) if isinstance(value, str) else repr(value)[:60]
            raise InputError(f"{self.flag} takes {takes}, not {shown}.\n{self.help}") from None
        if self.option.choices:
            require_choice(self.flag, value, self.option.choices)
        return self.form.check(value) if self.form.check else value

    @property
    def help(self) -> str:
        """What it means, with other options named by their flags."""
        return re.sub(r"`([a-z_]+)`", lambda match: flag_of(match[1]), self.option.help)


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def option_group(group: type[Owner]) -> type[Owner]:
    """Make a class a group of options.

    It gets no comparison or repr, since generating them would delay `--help`.

    As in any dataclass, the fields that come after `_: KW_ONLY` are keywords.
    """
    return dataclass(frozen=True, eq=False, repr=False)(group)


@option_group
class Options:
    """The base of every group. Its values are checked as soon as it is made."""

    given: frozenset[str] = field(default=frozenset(), init=False, repr=False, compare=False)
    """The keywords that the user gave, as opposed to those that are at their defaults."""

    def __post_init__(self) -> None:
        for one in self.declared():
            object.__setattr__(self, one.name, one.checked(getattr(self, one.name)))

    @classmethod
    @functools.cache
    def declared(cls) -> list[Declared]:
        """Return the group's options: its own, and then those of the groups that it includes."""
        own = inspect.get_annotations(cls)
        ordered = sorted(fields(cls), key=lambda one: one.name not in own)
        return [Declared(one, one.metadata["option"]) for one in ordered if "option" in one.metadata]

    def values_for(self, group: type["Options"]) -> dict[str, Any]:
        """Return the values of the options that `group` has too."""
        return {one.name: getattr(self, one.name) for one in fields(group) if one.init and hasattr(self, one.name)}


def flag_of(keyword: str) -> str:
    return "--" + keyword.replace("_", "-")


def takes(group: Callable[Keywords, Group]) -> Callable[[Callable[[Group], Returned]], Callable[Keywords, Returned]]:
    """Turn a function of a group into one that takes the group's options as keywords, and documents them."""

    def decorate(function: Callable[[Group], Returned]) -> Callable[Keywords, Returned]:
        spelled_out = _spelled_out(function, cast(type[Options], group))
        spelled_out.__doc__ = with_arguments(function.__doc__, cast(type[Options], group))
        return spelled_out

    return decorate


def method_takes(
    group: Callable[Keywords, Group],
) -> Callable[[Callable[[Owner, Group], None]], Callable[Concatenate[Owner, Keywords], None]]:
    """Do as `takes` does for an `__init__`, whose options `with_arguments` documents in its class."""
    return lambda method: _spelled_out(method, cast(type[Options], group))


def _spelled_out(function: Callable[..., Returned], group: type[Options]) -> Callable[..., Returned]:
    own = inspect.signature(function)
    *leading, _ = own.parameters.values()
    signature = own.replace(parameters=[*leading, *map(_parameter, group.declared())])

    @functools.wraps(function)
    def call(*positional: Any, **keywords: Any) -> Returned:
        arguments = signature.bind(*positional, **keywords).arguments
        passed_on = [arguments.pop(parameter.name) for parameter in leading]
        options = group(**arguments)
        object.__setattr__(options, "given", frozenset(name for name, value in arguments.items() if value is not None))
        return function(*passed_on, options)

    call.__signature__ = signature  # type: ignore[attr-defined]
    return call


def _parameter(declared: Declared) -> inspect.Parameter:
    one = declared.field
    kind = inspect.Parameter.KEYWORD_ONLY if one.kw_only else inspect.Parameter.POSITIONAL_OR_KEYWORD
    default = inspect.Parameter.empty if one.default is REQUIRED else one.default
    return inspect.Parameter(one.name, kind, default=default, annotation=one.type)


def with_arguments(docstring: str | None, group: type[Options]) -> str:
    """Put an "Args" section for the group before the docstring's first section."""
    text = inspect.cleandoc(docstring or "")
    start = section.start() if (section := re.search(r"^\w+:$", text, re.MULTILINE)) else len(text)
    return "\n".join([f"{text[:start]}Args:", *_described(group), "", text[start:]])


def _described(group: type[Options]) -> Iterator[str]:
    for one in group.declared():
        default = f"The default is {one.shown_default}." if one.shown_default else ""
        text = " ".join(filter(None, [f"{one.name}:", one.option.help, one.option.in_python, default]))
        yield textwrap.fill(text, 112, initial_indent=" " * 4, subsequent_indent=" " * 8, break_on_hyphens=False)
