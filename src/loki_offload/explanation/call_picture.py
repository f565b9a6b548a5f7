"""The call tree as inline SVG, with callers to the left of their callees."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from html import escape

from loki_offload.explanation.report import CallNode

_CHARACTER, _PADDING, _HEIGHT, _ROW, _GAP = 8, 14, 30, 42, 64


def call_picture(nodes: Sequence[CallNode], link: Callable[[str, int], str]) -> str:
    """`link` gives the address of a source line on the page, or "" if it is not there."""
    columns = _columns(nodes)
    tallest = max(map(len, columns), default=0)
    boxes: dict[str, tuple[float, float, float]] = {}
    left = 1.0
    for column in columns:
        width: float = max(len(_label(node)) for node in column) * _CHARACTER + 2 * _PADDING
        for row, node in enumerate(column):
            boxes[node.name] = left, 2 + (row + (tallest - len(column)) / 2) * _ROW, width
        left += width + _GAP
    parts = [
        '<defs><marker id="arrow" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="6" markerHeight="6" orient="auto">'
        '<path d="M0 0L8 4L0 8z"/></marker></defs>'
    ]
    for node in nodes:
        x, y, width = boxes[node.name]
        for end_x, end_y, _ in (boxes[name] for name in node.callees):
            start, middle = x + width, _HEIGHT / 2
            bend = f"{start + _GAP / 2:g} {y + middle:g} {end_x - _GAP / 2:g} {end_y + middle:g}"
            parts.append(f'<path class="call" d="M{start:g} {y + middle:g}C{bend} {end_x:g} {end_y + middle:g}"/>')
    for node in nodes:
        x, y, width = boxes[node.name]
        role = node.role if node.role in ("driver", "kernel") else "other"
        box = (
            f'<g class="{role}"><title>{escape(node.name)}</title>'
            f'<rect x="{x:g}" y="{y:g}" width="{width:g}" height="{_HEIGHT}" rx="7"/>'
            f'<text x="{x + width / 2:g}" y="{y + _HEIGHT / 2 + 4:g}">{escape(_label(node))}</text></g>'
        )
        address = link(node.file, node.line)
        parts.append(f'<a href="{address}">{box}</a>' if address else box)
    size = f'width="{max(left - _GAP + 2, 0):g}" height="{max(tallest * _ROW - 8, 0)}"'
    return f'<svg {size} role="img" aria-label="The call tree">{"".join(parts)}</svg>'


def _label(node: CallNode) -> str:
    return node.name.rpartition("#")[2]


def _columns(nodes: Sequence[CallNode]) -> list[list[CallNode]]:
    """Each routine stands right of all its callers, but for the calls that close a cycle."""
    by_name = {node.name: node for node in nodes}
    finished: list[str] = []
    seen = set()
    stack = [(node.name, False) for node in reversed(nodes)]
    while stack:
        name, done = stack.pop()
        if done:
            finished.append(name)
        elif name not in seen:
            seen.add(name)
            stack += [(name, True), *((callee, False) for callee in by_name[name].callees)]
    rank = {name: index for index, name in enumerate(reversed(finished))}
    depth = dict.fromkeys(rank, 0)
    for name in rank:
        for callee in (each for each in by_name[name].callees if rank[each] > rank[name]):
            depth[callee] = max(depth[callee], depth[name] + 1)
    columns: list[list[CallNode]] = [[] for _ in set(depth.values())]
    for name in rank:
        columns[depth[name]].append(by_name[name])
    return columns
