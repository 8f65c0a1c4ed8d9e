"""What every command gets: its groups of options, `--quiet`, and the spellings that Typer's parser lacks."""

import inspect
import re
from collections.abc import Callable
from typing import Annotated, Any, Literal

import typer
from typer.core import TyperArgument, TyperCommand, TyperOption

from spscore.cli.help import PanelHelp
from spscore.cli.messages import exit_status_of, log_to_stderr
from spscore.cli.startup import prepare
from spscore.options import forms
from spscore.options.declaration import REQUIRED, Declared, Options
from spscore.options.groups import OUTPUT

FLAGS_OF_SEVERAL_VALUES = ("--ood", "--adv")


Json = Annotated[bool, typer.Option("--json", help="Print JSON, one object per line.", rich_help_panel=OUTPUT)]
Verbose = Annotated[
    bool,
    typer.Option("--verbose", "-v", help="Also print the other measures and the signature.", rich_help_panel=OUTPUT),
]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Print no progress or notes.", rich_help_panel=OUTPUT)]


def add_command(app: typer.Typer, function: Callable[..., int], group: type[Options]) -> None:
    """Register a function as a command, with a flag for each of the group's options.

    An option that the user did not give is not passed on. The Python API then applies its own default, or takes the
    setting from a stored threshold. The command has `--json` and `--verbose` if the function takes them.
    """

    def run(**arguments: Any) -> int:
        quiet = arguments.pop("quiet")
        given = {name: value for name, value in arguments.items() if value not in (None, [])}
        with log_to_stderr(quiet):
            return function(**given)

    parameters = list(map(_parameter, group.declared()))
    switches = {"verbose": Verbose, "as_json": Json}
    own = inspect.signature(function).parameters
    parameters += [_keyword(name, hint, False) for name, hint in switches.items() if name in own]
    run.__signature__ = inspect.Signature([*parameters, _keyword("quiet", Quiet, False)])  # type: ignore[attr-defined]
    description, _, examples = inspect.cleandoc(function.__doc__ or "").partition("\n\nExamples:\n")
    app.command(function.__name__, cls=Command, help=description, epilog=examples)(run)


def _parameter(declared: Declared) -> inspect.Parameter:
    option, form = declared.option, declared.form
    if declared.field.kw_only:
        spelled = typer.Option(
            *([declared.flag] if form is forms.SWITCH else []),
            metavar=option.metavar,
            help=declared.help,
            show_default=declared.shown_default or False,
            rich_help_panel=option.panel,
            callback=_converting(form.from_typed) if form.from_typed else None,
            autocompletion=_completion(declared),
        )
    else:
        spelled = typer.Argument(metavar=option.metavar, help=declared.help)
    literal: Any = Literal
    typed = literal[tuple(option.choices)] if option.choices and form.typed is str else form.typed
    default = inspect.Parameter.empty if declared.field.default is REQUIRED else None
    return _keyword(declared.name, Annotated[typed, spelled], default)


def _keyword(name: str, hint: Any, default: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=hint, default=default)


def _converting(convert: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def converted(value: Any) -> Any:
        try:
            return None if value is None else convert(value)
        except ValueError as error:
            raise typer.BadParameter(str(error)) from error

    return converted


def _completion(declared: Declared) -> Callable[[str], list[str]] | None:
    form = declared.form
    offers = list(form.offers or declared.option.choices)

    def values(incomplete: str) -> list[str]:
        return offers

    def methods(incomplete: str) -> list[str]:
        from spscore.estimators.catalog import ESTIMATORS

        earlier, has_dumps = incomplete[: incomplete.rfind(",") + 1], form is forms.METHODS_OF_DUMPS
        return [earlier + name for name, one in ESTIMATORS.items() if has_dumps or not one.needs_other_dumps]

    return methods if form in (forms.METHODS, forms.METHODS_OF_DUMPS) else values if offers else None


class Command(PanelHelp, TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        return super().parse_args(ctx, args if ctx.resilient_parsing else self._rewritten(ctx, args))

    def invoke(self, ctx: Any) -> Any:
        """`ctx.obj` says whether the command has the process to itself."""
        invoke = super().invoke

        def run() -> Any:
            if ctx.obj:
                prepare(str(self.name), ctx.params)
            return invoke(ctx)

        # Failures are caught here, because Typer would give Ctrl-C no message.
        return exit_status_of(run)

    def _rewritten(self, ctx: Any, args: list[str]) -> list[str]:
        """Spell `--ood A B` as `--ood A --ood B`, and refuse two slips that Typer would read as file names.

        They are a missing value, as in `--out --json`, and a value too many, as in `FILE --heldout A B`.
        """
        with_value = [param for param in self.params if isinstance(param, TyperOption) and not param.is_flag]
        takes_a_value = {flag for option in with_value for flag in option.opts}
        known = {flag for param in self.params for flag in (*param.opts, *param.secondary_opts)}
        takes_a_list = any(isinstance(param, TyperArgument) and param.nargs < 0 for param in self.params)
        end = args.index("--") if "--" in args else len(args)
        options: list[str] = []
        arguments: list[str] = []
        flag = previous = ""
        list_has_ended = False
        for word in args[:end]:
            if _is_flag(word):
                if previous in takes_a_value:
                    ctx.fail(f"{previous} needs a value, but {word} follows it.")
                options.append(flag := word)
                list_has_ended = takes_a_list and bool(arguments)
            elif previous in takes_a_value:
                options.append(word)
            elif flag in FLAGS_OF_SEVERAL_VALUES:
                options += [flag, word]
            elif list_has_ended and flag.partition("=")[0] in known:
                ctx.fail(f"{word} is not expected after {flag}. Name the files together, and give a flag one value.")
            else:
                arguments.append(word)
            previous = word
        if previous in takes_a_value:
            ctx.fail(f"{previous} needs a value.")
        return [*options, "--", *arguments, *args[end + 1 :]]


def _is_flag(word: str) -> bool:
    """`-`, `-1` and `-a b` are values, while `-q`, `--json` and `--sheet=a b` are flags."""
    return re.fullmatch(r"-[-a-zA-Z][^ =]*(=.*)?", word, re.DOTALL) is not None
