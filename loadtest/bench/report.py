"""The results as tables, for a terminal and as Markdown."""

from statistics import median
from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from loadtest.bench.meter import HARNESS, PARTS
from loadtest.bench.results import Figure, Results, RowResult

_COLOURS = {"met": "green", "missed": "red", "failed": "bold red"}


class Table(NamedTuple):
    title: str
    header: list[str]
    lines: list[list[str]]
    notes: list[str]


def number(value: float) -> str:
    decimals = 0 if abs(value) >= 100 or value == 0 else 1 if abs(value) >= 10 else 2
    return f"{value:,.{decimals}f}"


def tables(results: Results) -> list[Table]:
    found = [_row_table(name, result) for name, result in results.items()]
    if cpu := [line for name, result in results.items() for line in _cpu_lines(name, result)]:
        header = ["Row", "Work", *PARTS, "Total", "Range"]
        note = "Medians. The total leaves out the harness, which includes the webhook receiver."
        found.append(Table("CPU per fire, in µs", header, cpu, [note]))
    setups: dict[tuple[str, ...], list[str]] = {}
    for name, result in results.items():
        setup = (result.at[:10], result.commit, result.machine, result.options)
        setups.setdefault(setup, []).append(name)
    lines = [[", ".join(names), *setup] for setup, names in setups.items()]
    return [*found, Table("Set-up", ["Rows", "Date", "Commit", "Machine", "Options"], lines, [])]


def _row_table(name: str, result: RowResult) -> Table:
    sheet = result.sheet
    lines = [_line(label, figure, result) for label, figure in sheet.figures.items()]
    runs = f"{result.runs} run{'s' * (result.runs != 1)}"
    fires = f": {sheet.fires:,} fires, {sheet.missing:,} missing, {sheet.repeated:,} repeated"
    notes = [f"{runs}{fires if sheet.fires else ''}.", *sheet.notes]
    if result.failure:
        notes.insert(0, f"FAILED: {result.failure}.")
    scaled = "" if result.scale == 1 else f" (at scale {result.scale:g})"
    header = ["Figure", "Target", "Median", "Range", "Verdict"]
    return Table(f"{name}: {result.title}{scaled}", header, lines, notes)


def _line(label: str, figure: Figure, result: RowResult) -> list[str]:
    wanted = verdict = ""
    if target := figure.target:
        wanted = f"{target.side} {target.bound:,g}"
        verdict = (
            "failed" if result.failure else "met" if target.is_met(figure.median) else "missed"
        )
    return [label, wanted, f"{number(figure.median)} {figure.unit}", _range(figure.values), verdict]


def _range(values: list[float]) -> str:
    return f"{number(min(values))} to {number(max(values))}" if len(values) > 1 else ""


def _cpu_lines(name: str, result: RowResult) -> list[list[str]]:
    lines = []
    for work, parts in result.sheet.cpu.items():
        counted = [values for part, values in parts.items() if part != HARNESS]
        totals = [sum(run) for run in zip(*counted, strict=True)]
        medians = [number(median(values)) for values in (*(parts[p] for p in PARTS), totals)]
        lines.append([name, work, *medians, _range(totals)])
    return lines


def markdown(results: Results) -> str:
    blocks = []
    for title, header, lines, notes in tables(results):
        rows = [header, ["---"] * len(header), *lines]
        grid = "\n".join(f"| {' | '.join(cells)} |" for cells in rows)
        blocks += [f"### {title}", grid, " ".join(notes)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def show(results: Results) -> None:
    console = Console(markup=False, highlight=False)
    if not console.is_terminal:
        console.width = 160
    for title, header, lines, notes in tables(results):
        table = RichTable(*header, box=box.SIMPLE_HEAD, show_edge=False)
        for cells in lines:
            table.add_row(*(Text(cell, _COLOURS.get(cell, "")) for cell in cells))
        console.print(Text(f"\n{title}", "bold"), table, *notes, sep="\n")
