"""Rows as text: a Markdown table that also reads well in a terminal."""

from statistics import median

HEADINGS = ["Case", "statekernel", "Against", "Theirs", "Ratio", "Floor", "Result"]


def number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def with_unit(value, unit):
    return number(value) + (unit if unit[0] in "/%" else f" {unit}")


def summary(samples, unit):
    spread = f" ({number(min(samples))} to {number(max(samples))})" if len(samples) > 1 else ""
    return with_unit(median(samples), unit) + spread


def cells(row):
    floor = ""
    if bound := row.at_least or row.at_most:
        sign = "≥" if row.at_least else "≤"
        floor = f"{sign} {bound:g}x" if row.theirs else f"{sign} {with_unit(bound, row.unit)}"
    compared = [summary(row.theirs, row.unit), f"{row.value:.2f}x"] if row.theirs else ["", ""]
    result = ("met" if row.met else "missed") if floor else ""
    return [row.label, summary(row.ours, row.unit), row.against, *compared, floor, result]


def grid(headings, lines):
    widths = [max(map(len, column)) for column in zip(headings, *lines, strict=True)]
    lines = [headings, ["-" * width for width in widths], *lines]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def table(rows):
    return grid(HEADINGS, [cells(row) for row in rows])
