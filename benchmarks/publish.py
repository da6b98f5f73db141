"""Writes a whole run into docs/performance.md, between its markers, and draws the chart."""

import os
import platform
import re
import subprocess
from html import escape
from math import log
from pathlib import Path
from statistics import median

import apsw

import statekernel as sk
from benchmarks import report, tools

BEGIN, END = "<!-- benchmarks:begin -->", "<!-- benchmarks:end -->"
WIDTH, LEFT, RIGHT, TOP, STEP = 980, 550, 920, 50, 24


def setting():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    disk = tools.output("df", "--output=fstype", tools.PEERS).split()[-1]
    frozen = tools.output(tools.peers_python(), "-m", "pip", "freeze").splitlines()
    installed = {name.replace("_", "-"): v for name, _, v in (x.partition("==") for x in frozen)}
    sqlite = "import sqlite3; print(sqlite3.sqlite_version, end='')"
    wrk = subprocess.run([tools.program("wrk"), "-v"], capture_output=True, text=True)  # Exits 1.
    versions = {
        "Python": platform.python_version(),
        "statekernel": sk.__version__,
        "SQLite": f"{apsw.sqlite_lib_version()} "
        f"({tools.output(tools.peers_python(), '-c', sqlite)} for the Python peers)",
        **{name: installed[name] for name in tools.LIBRARIES},
        "etcd": tools.output(tools.program("etcd"), "--version").split()[2],
        "wrk": wrk.stdout.split()[1],
    }
    return (
        f"Hardware: {os.cpu_count()} cores of {model[1] if model else platform.machine()}, "
        f"{memory:.0f} GiB, {disk}, {platform.system()} {platform.release().split('-')[0]}.\n"
        f"Versions: {', '.join(f'{name} {version}' for name, version in versions.items())}."
    )


def speed(row):
    """The row's ratio, turned so that more is better."""
    return row.value if row.unit == "/s" else 1 / row.value


def table(rows):
    """The medians and their ratios. Floors are for those who work on the project."""

    def cells(row):
        ours = report.with_unit(median(row.ours), row.unit)
        if not row.theirs:
            return [row.label, ours, "", "", ""]
        theirs = report.with_unit(median(row.theirs), row.unit)
        return [row.label, ours, row.against, theirs, f"{row.value:.2f}x"]

    return report.grid(report.HEADINGS[:5], [*map(cells, rows)])


def chart(rows):
    """The rows against other programs, on a background of its own so that it reads on any page."""
    timed = [row for row in rows if row.unit in ("/s", "s", "ms", "us")]
    rows = [row for row in timed if row.theirs and not row.against.startswith("ours")]
    values = [1, *map(speed, rows)]
    low, high, height = min(values) / 2, max(values), TOP + STEP * len(rows) + 10

    def x(value):
        return round(LEFT + (RIGHT - LEFT) * log(value / low) / log(high / low))

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" role="img">',
        "<style>svg{font:12px sans-serif;color:#222}.page{fill:#fff}text{fill:currentColor}"
        "path{stroke:currentColor}"
        "@media(prefers-color-scheme:dark){svg{color:#ddd}.page{fill:#14171c}}</style>",
        f'<rect class="page" width="{WIDTH}" height="{height}"/>',
        '<text x="10" y="20">How many times as fast statekernel is, on a log scale. '
        "Orange is slower.</text>",
        f'<text x="{x(1)}" y="{TOP - 8}" text-anchor="middle">1x</text>',
    ]
    for index, row in enumerate(rows):
        times, y = speed(row), TOP + STEP * index
        label = escape(f"{row.label} / {row.against}")
        left, right = sorted([x(1), x(times)])
        colour = "#3d8bd9" if times >= 1 else "#e08a1e"
        parts += [
            f'<text x="{LEFT - 8}" y="{y + 13}" text-anchor="end">{label}</text>',
            f'<rect x="{left}" y="{y + 2}" width="{right - left}" height="14" fill="{colour}"/>',
            f'<text x="{right + 6}" y="{y + 13}">{report.number(times)}x</text>',
        ]
    parts.append(f'<path d="M{x(1)} {TOP - 4}V{height - 8}" stroke-dasharray="2 4"/></svg>\n')
    return "\n".join(parts)


def publish(rows, docs):
    page = docs / "performance.md"
    text = page.read_text() if page.exists() else f"# Performance\n\n{BEGIN}\n{END}\n"
    before, after = text[: text.index(BEGIN)], text[text.index(END) :]
    picture = "![The ratios of the table, as bars](performance.svg)"
    page.write_text("\n\n".join([before + BEGIN, table(rows), setting(), picture, after]))
    (docs / "performance.svg").write_text(chart(rows))
