"""Draws the table of bind rates in the performance page as an SVG, so that the two cannot differ.

Run as `python -m benchmarks.chart PAGE`.
"""

import re
import sys
from pathlib import Path

_ROW = re.compile(r"^\| ([\d,]+) \| (kube-scheduler|yk-shim|bare binder) \| ([\d,]+) \|", re.MULTILINE)
_COLOURS = {"kube-scheduler": "#8c959f", "yk-shim": "#0969da", "bare binder": "#d0d7de"}
_WIDTH, _LEFT, _LONGEST_BAR, _LINE = 640, 130, 440, 26


def draw(page: str) -> str:
    rows = [(nodes, who, int(rate.replace(",", ""))) for nodes, who, rate in _ROW.findall(page)]
    scale = _LONGEST_BAR / max(rate for _, _, rate in rows)
    parts, y, group = [], 8, ""
    for nodes, who, rate in rows:
        if nodes != group:
            group, y = nodes, y + _LINE + 6
            parts.append(f'<text x="16" y="{y - 8}" font-weight="bold">Pods bound a second on {nodes} nodes</text>')
        end = _LEFT + round(rate * scale)
        parts += (
            f'<text x="{_LEFT - 8}" y="{y + 15}" text-anchor="end">{who}</text>',
            f'<rect x="{_LEFT}" y="{y}" width="{end - _LEFT}" height="20" rx="2" fill="{_COLOURS[who]}"/>',
            f'<text x="{end + 6}" y="{y + 15}">{rate:,}</text>',
        )
        y += _LINE
    size = f'width="{_WIDTH}" height="{y + 10}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="14" fill="#1f2328">'
    return "\n".join([head, f'<rect {size} rx="6" fill="#ffffff"/>', *parts, "</svg>\n"])


if __name__ == "__main__":
    print(draw(Path(sys.argv[1]).read_text()), end="")
