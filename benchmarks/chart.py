"""Draws the first table of docs/performance.md as the README's chart."""

import re
from html import escape
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"
WIDTH, LEFT, MAX_BAR_WIDTH, TOP, ROW_HEIGHT = 760, 130, 440, 48, 40
KDCI_COLOUR, PEER_COLOUR = "#1668c1", "#b4bac2"


def read_first_table() -> list[dict[str, str]]:
    lines = re.findall(r"(?:^\|.*\n)+", (DOCS / "performance.md").read_text(), re.MULTILINE)[0]
    header, _, *rows, _mean = (line.strip("| ").split(" | ") for line in lines.splitlines())
    return [dict(zip(header, row, strict=True)) for row in rows]


def draw_bar(y: int, fraction: float, colour: str, label: str) -> str:
    length = round(fraction * MAX_BAR_WIDTH)
    return (
        f'<rect x="{LEFT}" y="{y}" width="{length}" height="14" fill="{colour}"/>'
        f'<text x="{LEFT + length + 6}" y="{y + 11}">{escape(label)}</text>'
    )


def draw_chart(rows: list[dict[str, str]]) -> str:
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" '
        f'height="{TOP + ROW_HEIGHT * len(rows)}" font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="10" y="26" font-size="15">'
        "Time to list all frequent itemsets, as a share of the fastest peer's</text>",
    ]
    for index, row in enumerate(rows):
        y, label = (
            TOP + index * ROW_HEIGHT,
            f"kdci, {row['kdci, s']} s: {row['Ratio']} times faster",
        )
        parts += [
            f'<text x="{LEFT - 8}" y="{y + 19}" text-anchor="end">{escape(row["Dataset"])}</text>',
            draw_bar(y, 1 / float(row["Ratio"]), KDCI_COLOUR, label),
            draw_bar(y + 15, 1, PEER_COLOUR, f"{row['Fastest peer']}, {row['s']} s"),
        ]
    return "\n".join([*parts, "</svg>\n"])


if __name__ == "__main__":
    (DOCS / "images/speed.svg").write_text(draw_chart(read_first_table()))
