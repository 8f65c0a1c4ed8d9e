"""Help in panels. Typer's own panels import most of Rich, and so take about twice as long to show."""

import sys
import textwrap
from collections import defaultdict
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from spscore.cli.messages import discard
from spscore.options.groups import CASCADE, MEASURING, OUTPUT, READING, RUNNING, TASK

PANELS = ("Commands", "Arguments", "Options", TASK, READING, RUNNING, CASCADE, MEASURING, OUTPUT)
ASCII_BORDERS = str.maketrans("╭╮╰╯─│", "++++-|")


class PanelHelp:
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Help and completion scripts are printed while parsing. If nobody reads them, Typer would exit with 1."""
        try:
            return super().parse_args(ctx, args)  # type: ignore[misc, no-any-return]
        except BrokenPipeError:
            discard(sys.stdout)
            raise typer.Exit from None

    def format_help(self, ctx: Any, formatter: Any) -> None:
        width = min(max(typer.get_terminal_size().columns, 60), 120)
        rows = _rows_by_panel(ctx.command, ctx)
        arguments = ["COMMAND"] if "Commands" in rows else [name for name, _ in rows["Arguments"]]
        sections = [
            " ".join(["Usage:", ctx.command_path, *arguments, "[OPTIONS]"]),
            *(textwrap.fill(paragraph, width) for paragraph in ctx.command.help.split("\n\n")),
            "\n".join(_panel(title, rows[title], width) for title in PANELS if rows[title]),
            # The examples have no border and are not wrapped, so that they can be copied.
            f"Examples:\n{ctx.command.epilog}",
        ]
        text = "\n\n".join(sections)
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        formatter.write(text if "utf" in encoding.lower() else text.translate(ASCII_BORDERS))


def _panel(title: str, rows: list[tuple[str, str]], width: int) -> str:
    name_width = max(len(name) for name, _ in rows)
    text_width = width - name_width - len("│ " + "  " + " │")
    lines = [f"╭─ {title} ".ljust(width - 1, "─") + "╮"]
    for name, text in rows:
        for number, line in enumerate(textwrap.wrap(text, text_width, break_on_hyphens=False)):
            left = (name if number == 0 else "").ljust(name_width)
            lines.append(f"│ {typer.style(left, bold=True)}  {line.ljust(text_width)} │")
    return "\n".join([*lines, "╰".ljust(width - 1, "─") + "╯"])


def _rows_by_panel(command: TyperCommand | TyperGroup, ctx: Any) -> dict[str, list[tuple[str, str]]]:
    rows = defaultdict(list)
    for name, subcommand in getattr(command, "commands", {}).items():
        rows["Commands"].append((name, subcommand.help.partition("\n")[0]))
    params: list[Any] = command.get_params(ctx)
    for param in params:
        if isinstance(param, TyperOption):
            flags = ", ".join([*sorted(param.opts, key=len), *param.secondary_opts])
            default = f" Default: {param.show_default}." if isinstance(param.show_default, str) else ""
            text = f"{param.help}{default}{' Required.' if param.required else ''}"
            rows[param.rich_help_panel or "Options"].append((f"{flags} {param.metavar or ''}".strip(), text))
        else:
            rows["Arguments"].append((param.metavar, param.help))
    return rows
