"""Lines as the preprocessor sees them: directives, and code apart from the strings and comments around it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from loki_offload.diagnostics import Diagnostic, Refusal
from loki_offload.fortran.reader import code_end
from loki_offload.fortran.source import Source

# Stands where a C comment parted two names, the traditional way to join them: `prefix/**/name`.
SEAM = "\ufffe"
MAX_COMMENTS = 100
_LINE = re.compile(r"([^\r\n]*)(\r\n?|\n|\Z)")
_DIRECTIVE = re.compile(r"\s*#\s*(\w*)(.*)")
# Comments that a compiler reads, so that their macros count.
_FREE_SENTINEL = re.compile(r"\s*!(?:\$\w*|\w+\$)")
_FIXED_SENTINEL = re.compile(r"(?:[cC*]|\s*!)(?:\$\w*|\w{3}\$)")


@dataclass(slots=True)
class CppLine:
    """Macros count in `code` alone. `keyword` is None unless this is a directive."""

    source: Source
    start: int
    before: str
    code: str
    after: str
    keyword: str | None = None
    argument: str = ""

    def joined(self, following: CppLine) -> CppLine:
        """This line and the next as one, for a macro whose arguments run on."""
        rest = following.code[6:] if self.source.fixed_form else following.code.lstrip().removeprefix("&")
        code = self.code.rstrip().removesuffix("&") + rest
        return replace(self, code=code, after=following.after if following.code.strip() else self.after)

    def refusal(self, code: str, message: str, way_out: str) -> Refusal:
        margin = len(self.before) + len(self.code) - len(self.code.lstrip())
        return Refusal(Diagnostic(code, message, self.source.locate(self.start + margin, len(self.code)), way_out))


def cpp_lines(source: Source, fixed_form: bool) -> Iterator[CppLine]:
    """Lines that end in a backslash are joined, and C comments are dropped."""
    text, start, quote = source.text, int(source.text.startswith("\ufeff")), ""
    last_comment_end = text.rfind("*/")
    while start < len(text):
        found = _LINE.match(text, start)
        assert found
        line, first = found[1], found[1].lstrip()[:1]
        is_directive = first == "#" and not (fixed_form and line.startswith("     #"))
        if not is_directive and not first:
            yield CppLine(source, start, line, "", found[2])
        elif not is_directive and _is_comment(line, first, fixed_form):
            sentinel = (_FIXED_SENTINEL if fixed_form else _FREE_SENTINEL).match(line)
            begin, end = (sentinel.end(), code_end(line, sentinel.end())[0]) if sentinel else (len(line), len(line))
            yield CppLine(source, start, line[:begin], line[begin:end], line[end:] + found[2])
        else:
            quote = quote if not fixed_form or line[5:6] not in " 0" else ""
            if "/*" in line or "\\" in line:
                line, found = _logical_line(source, found, is_directive, quote, last_comment_end)
            if directive := is_directive and _DIRECTIVE.match(line):
                yield CppLine(source, start, "", line, found[2], directive[1], directive[2].strip())
            else:
                begin = (line.find(quote) + 1 or len(line)) if quote else 0
                end, quote = code_end(line, 0, quote)
                quote = quote if fixed_form or line.rstrip().endswith("&") else ""
                yield CppLine(source, start, line[:begin], line[begin:end], line[end:] + found[2])
        start = found.end()


def _is_comment(line: str, first: str, fixed_form: bool) -> bool:
    if fixed_form:
        return line[0] in "cC*" or (first == "!" and not line.startswith("     !"))
    return first == "!"


def _logical_line(
    source: Source, found: re.Match[str], is_directive: bool, quote: str, last_comment_end: int
) -> tuple[str, re.Match[str]]:
    """The text of a line that may run on, and the physical line on which it ends."""
    text, pieces, position, comments = source.text, [], found.start(), 0
    while True:
        line = text[position : found.end(1)]
        end = len(line) if is_directive else code_end(line, 0, quote)[0]
        skipped = (line.find(quote) + 1 or len(line)) if quote else 0
        masked = re.sub(r"""'[^']*'?|"[^"]*"?""", lambda string: " " * len(string[0]), line[skipped:end])
        opening = masked.find("/*") + skipped
        if opening >= skipped and position + opening + 2 <= last_comment_end:
            if (comments := comments + 1) > MAX_COMMENTS:
                message = f"one line may hold {MAX_COMMENTS} C comments"
                raise Refusal(Diagnostic("cpp-limit", message, source.locate(position), "split the line"))
            pieces.append(line[:opening])
            position, quote = text.index("*/", position + opening + 2) + 2, ""
            if re.search(r"\w$", pieces[-1]) and re.match(r"\w", text[position : position + 1]):
                pieces.append(SEAM)
        elif end == len(line) and line.rstrip(" \t").endswith("\\") and found[2]:
            pieces.append(line.rstrip(" \t")[:-1])
            position, quote = found.end(), "" if is_directive else code_end(line, 0, quote)[1]
        else:
            return "".join([*pieces, line]), found
        found = _LINE.match(text, position) or found
