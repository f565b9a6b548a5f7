"""Standard output and error that may be full or closed."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any, TextIO, cast

from loki_offload.diagnostics import Diagnostic, Refusal


@contextmanager
def checked_streams(output: TextIO | None, errors: TextIO | None) -> Iterator[None]:
    """Lost output is a Refusal. A lost message is not, as nothing is left to report that on."""
    checked = cast(TextIO, _Checked(output, True))
    with redirect_stdout(checked), redirect_stderr(cast(TextIO, _Checked(errors, False))):
        try:
            yield
        finally:
            checked.flush()


class _Checked:
    """Python gives None for a stream that was closed at the start."""

    def __init__(self, stream: Any, matters: bool) -> None:
        self._stream, self._matters = stream, matters

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    @property
    def buffer(self) -> _Checked:
        return _Checked(self._stream and self._stream.buffer, self._matters)

    def isatty(self) -> bool:
        return self._stream is not None and self._stream.isatty()

    def write(self, data: str | bytes) -> int:
        if self._stream is None:
            self._lost("it is closed")
        else:
            with self._trying():
                self._stream.write(data)
        return len(data)

    def flush(self) -> None:
        if self._stream is not None:
            with self._trying():
                self._stream.flush()

    @contextmanager
    def _trying(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            with suppress(OSError), open(os.devnull, "wb") as sink:  # noqa: PTH123
                os.dup2(sink.fileno(), self._stream.fileno())  # or Python complains again as it exits
            if self._matters and isinstance(error, BrokenPipeError):
                raise
            self._lost(error.strerror or str(error))

    def _lost(self, cause: str) -> None:
        if self._matters:
            message = f"cannot write to standard output: {cause}"
            raise Refusal(Diagnostic("cannot-write", message, None, "send it to a file that has room")) from None
