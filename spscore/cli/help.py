"""Help in panels.

Typer's own panels import Rich's Markdown and traceback renderers, and so take more than twice as long to show.
"""

from collections import defaultdict
from typing import Any

from typer.core import TyperCommand, TyperGroup, TyperOption

from spscore.cli.options import MEASURING, OUTPUT, READING, RUNNING

PANELS = ("Commands", "Arguments", "Options", READING, RUNNING, MEASURING, OUTPUT)
MAX_WIDTH = 120


class PanelHelp:
    def format_help(self, ctx: Any, formatter: Any) -> None:
        from rich.console import Console
        from rich.panel import Panel
        from rich.table import Table

        command, console = ctx.command, Console(markup=False, highlight=False, emoji=False)
        console.width = min(console.width, MAX_WIDTH)
        rows = _rows_by_panel(command, ctx)
        arguments = ["COMMAND"] if "Commands" in rows else [name for name, _ in rows["Arguments"]]
        console.print("Usage:", ctx.command_path, *arguments, "[OPTIONS]\n", style="bold")
        for paragraph in command.help.split("\n\n"):
            console.print(paragraph.replace("\n", " "), end="\n\n")
        for title in filter(rows.get, PANELS):
            table = Table.grid(padding=(0, 2))
            table.add_column(style="bold cyan", overflow="fold")
            table.add_column(overflow="fold")
            for row in rows[title]:
                table.add_row(*row)
            console.print(Panel(table, title=title, title_align="left", border_style="dim"))
        # The examples have no border and are not wrapped, so that they can be copied.
        console.print(f"\nExamples:\n{command.epilog}", soft_wrap=True, end="")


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
            rows[param.rich_help_panel or "Options"].append((f"{flags} {param.metavar or ''}", text))
        else:
            rows["Arguments"].append((param.metavar, param.help))
    return rows
