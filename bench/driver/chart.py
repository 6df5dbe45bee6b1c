"""An SVG bar chart of the results: a pair of bars for each row, scaled to the longer one."""

from html import escape

from .report import number
from .rows import Result

WIDTH, BARS_AT, LONGEST_BAR, ROW_HEIGHT, MARGIN = 720, 260, 320, 44, 12


def text(x: float, y: float, words: str, fill: str = "#1f2328") -> str:
    return f'<text x="{x:.0f}" y="{y + 12}" fill="{fill}">{escape(words)}</text>'


def bar(y: int, name: str, value: float, longest: float, fill: str) -> str:
    width = max(1, LONGEST_BAR * value / longest)
    shape = f'<rect x="{BARS_AT}" y="{y}" width="{width:.0f}" height="14" fill="{fill}"/>'
    return shape + text(BARS_AT + width + 6, y, f"{name} {number(value)}")


def pair(y: int, result: Result) -> str:
    row, longest = result.row, max(result.ours, result.theirs)
    return (
        text(MARGIN, y, f"{row.name}: {row.figure}")
        + text(MARGIN, y + 16, "more is better" if row.more_is_better else "less is better", "#656d76")
        + bar(y, "Retoma", result.ours, longest, "#0969da")
        + bar(y + 16, result.peer.name, result.theirs, longest, "#afb8c1")
    )


def chart(results: list[Result]) -> str:
    size = f'width="{WIDTH}" height="{MARGIN + ROW_HEIGHT * len(results)}"'
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">',
        "<title>Retoma beside its peers</title>",
        f'<rect {size} fill="#fff"/>',
        *(pair(MARGIN + ROW_HEIGHT * index, result) for index, result in enumerate(results)),
        "</svg>\n",
    ]
    return "\n".join(lines)
