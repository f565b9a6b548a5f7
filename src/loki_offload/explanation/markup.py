"""What the HTML pages share. All of a user's text goes through `as_text`."""

from __future__ import annotations

import html
import re
from collections.abc import Iterator
from importlib.resources import files

from loki_offload.explanation.report import printable


def as_text(text: str) -> str:
    return html.escape(printable(text))


def as_prose(text: str) -> str:
    return re.sub(r"`([^`]*)`", r"<code>\1</code>", as_text(text))


def opening(title: str) -> Iterator[str]:
    """A page up to its heading. It needs no script and no other file."""
    yield '<!DOCTYPE html>\n<html lang="en">\n<meta charset="utf-8">'
    yield """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
    yield f'<meta name="viewport" content="width=device-width, initial-scale=1">\n<title>{as_text(title)}</title>'
    yield f"<style>\n{files(__package__).joinpath('page.css').read_text('utf-8')}</style>"
    yield f"<main><h1>{as_text(title)}</h1>"
