"""Names, for a work array that has not shrunk, the statement to look at first."""

from __future__ import annotations

import re

from loki_offload.fortran import Call, Element, Loop, Statement

from ..model.device_code import Body, DeviceCode, is_vector_loop
from ..model.skimming import assigned_name


def keeper(name: str, body: Body, code: DeviceCode) -> Statement | None:
    """The first call that is given it, or the first read after the loop that first uses it, or else its last use."""
    lines = code.naming(body, [name])
    if not lines:
        return None
    loops = [outer for outer in lines[0].ancestors() if isinstance(outer, Loop) and body.holds(outer)]
    first: Element = next((loop for loop in reversed(loops) if loop is not body and not is_vector_loop(loop)), lines[0])
    mention = re.compile(rf"(?<![\w$%]){re.escape(name)}(?![\w$])")
    reads = (line for line in lines if len(mention.findall(line.mask)) > (assigned_name(line) == name))
    return next((line for line in reads if isinstance(line, Call) or not first.holds(line)), lines[-1])
