"""Help in panels. Typer's own panels import most of Rich, and so take about twice as long to show."""

import sys
import textwrap
from collections import defaultdict
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

from spscore.cli.messages import discard
from spscore.options.groups import CASCADE, MEASURING, OUTPUT, READING, RUNNING, TASK

COMMON, OTHER = "Common options", "Options"
PANELS = ("Commands", "Arguments", COMMON, OTHER, READING, TASK, RUNNING, CASCADE, MEASURING, OUTPUT)
COMMON_OPTIONS = {
    "export": "out task labels",
    "score": "model method out keep precision limit verbose as_json columns",
    "sample": "budget target_risk out",
    "calibrate": "target_risk target_coverage model method gold as_json columns",
    "eval": "method threshold by gold out verbose as_json columns",
    "compare": "method threshold out as_json",
    "check": "baseline update tolerance max_risk fail_on_drift as_json",
    "report": "out model threshold by",
    "finetune": "out epochs learning_rate",
}
"""The keywords that each command's help lists first, in this order."""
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
            "\n".join(
                _panel("Other options" if title == OTHER and rows[COMMON] else title, rows[title], width)
                for title in PANELS
                if rows[title]
            ),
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
    common = COMMON_OPTIONS.get(command.name or "", "").split()
    for param in sorted(params, key=lambda one: common.index(one.name) if one.name in common else len(common)):
        if isinstance(param, TyperOption):
            flags = ", ".join([*sorted(param.opts, key=len), *param.secondary_opts])
            default = f" Default: {param.show_default}." if isinstance(param.show_default, str) else ""
            text = f"{param.help}{default}{' Required.' if param.required else ''}"
            panel = COMMON if param.name in common else param.rich_help_panel or OTHER
            rows[panel].append((f"{flags} {param.metavar or ''}".strip(), text))
        else:
            rows["Arguments"].append((param.metavar, param.help))
    return rows
