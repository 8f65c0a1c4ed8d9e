"""What every command gets: its groups of options, `--quiet`, and the spellings that Typer's parser lacks."""

import inspect
import re
from collections.abc import Callable
from typing import Any, get_args

import typer
from typer.core import TyperArgument, TyperCommand, TyperOption

from spscore.cli.help import PanelHelp
from spscore.cli.messages import exit_status_of, log_to_stderr
from spscore.cli.options import Quiet

FLAGS_OF_SEVERAL_VALUES = ("--ood", "--adv")


def add_command(app: typer.Typer, function: Callable[..., int]) -> None:
    """Register a function as a command. Each key of its `**options: Unpack[Group]` becomes an option.

    An option that the user did not give is not passed on. The Python API then applies its own default, or takes the
    setting from a stored threshold.
    """

    def run(**arguments: Any) -> int:
        quiet = arguments.pop("quiet")
        given = {name: value for name, value in arguments.items() if value not in (None, [])}
        # Failures are caught here, because Typer would give Ctrl-C no message.
        with log_to_stderr(quiet):
            return exit_status_of(lambda: function(**given))

    parameters = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is parameter.VAR_KEYWORD:
            group = get_args(parameter.annotation)[0]
            parameters += [_keyword(name, hint, None) for name, hint in group.__annotations__.items()]
        else:
            parameters.append(_keyword(parameter.name, parameter.annotation, parameter.default))
    parameters.append(_keyword("quiet", Quiet, False))
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    description, _, examples = inspect.cleandoc(function.__doc__ or "").partition("\n\nExamples:\n")
    app.command(function.__name__, cls=Command, help=description, epilog=examples)(run)


def _keyword(name: str, hint: Any, default: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=hint, default=default)


class Command(PanelHelp, TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        return super().parse_args(ctx, args if ctx.resilient_parsing else self._rewritten(ctx, args))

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
