"""Draws docs/performance.svg from the first table of docs/performance.md."""

from html import escape
from itertools import dropwhile, takewhile
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"
WIDTH, LEFT, LONGEST, ROW = 720, 250, 410, 26
COLOURS = {"decode": "#1f6fb2", "prefill": "#c8641b"}


def ratios() -> list[tuple[str, str, float]]:
    """The model, the phase and Weft's speed over wllama's."""
    lines = dropwhile(lambda line: not line.startswith("|"), (DOCS / "performance.md").read_text().splitlines())
    table = [line.replace("`", "").strip("| ").split(" | ") for line in takewhile(bool, lines)]
    return [(row[0], row[1].lower(), float(row[-1].rstrip("×"))) for row in table[2:]]


def main() -> None:
    rows = ratios()
    unit, bottom = LONGEST / max(row[2] for row in rows), 44 + ROW * len(rows)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 30}" font-family="sans-serif" font-size="14">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        '<text x="12" y="24" font-weight="bold">Weft’s speed over wllama’s, on lavapipe (a software adapter)</text>',
    ]
    for at, (model, phase, ratio) in enumerate(rows):
        y, length = 44 + ROW * at, round(unit * ratio)
        parts += [
            f'<text x="{LEFT - 8}" y="{y + 15}" text-anchor="end">{escape(model)}, {phase}</text>',
            f'<rect x="{LEFT}" y="{y}" width="{length}" height="20" fill="{COLOURS[phase]}"/>',
            f'<text x="{LEFT + length + 6}" y="{y + 15}">{ratio}×</text>',
        ]
    peer = round(LEFT + unit)
    parts += [
        f'<path d="M{peer} 38V{bottom}" stroke="#000" stroke-dasharray="4 3"/>',
        f'<text x="{peer}" y="{bottom + 16}" text-anchor="middle">wllama</text>',
    ]
    (DOCS / "performance.svg").write_text("\n".join([*parts, "</svg>\n"]))


if __name__ == "__main__":
    main()
