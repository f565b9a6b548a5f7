"""The promises that widen the write-only proofs, as the data passes take them."""

from __future__ import annotations

from typing import Any, ClassVar, Literal, Protocol

from loki_offload.analysis import Overwrites, Promises
from loki_offload.passes import Context

Padding = Literal["kept", "undefined"]


class _DataPass(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Any]]

    @property
    def padding(self) -> Padding: ...

    @property
    def trust_intent_out(self) -> bool: ...


def check_choice(option: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise ValueError(f"`{option}` must be {' or '.join(f'`{each}`' for each in choices)}, not {value!r}")


def overwrites_for(step: _DataPass, context: Context) -> Overwrites:
    """The proofs under the promises of a driver's step, and of the options that single kernels have for it."""

    def promises(options: _DataPass) -> Promises:
        return Promises(options.padding == "undefined", options.trust_intent_out)

    def make() -> Overwrites:
        return Overwrites(context.project, promises(step), lambda kernel: promises(context.options_for(step, kernel)))

    return context.shared(("overwrites", type(step).__name__, promises(step)), make)
