"""Numbers and Markdown tables."""


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def table_line(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def table_head(*titles: str) -> str:
    return f"{table_line(*titles)}\n|{'---|' * len(titles)}"
