"""fparser shares no code with our reader. It must parse what we generate from whatever it could parse before."""

import functools
import logging

from fparser.common.readfortran import FortranStringReader
from fparser.common.sourceinfo import FortranFormat
from fparser.two.parser import ParserFactory
from fparser.two.symbol_table import SYMBOL_TABLES
from fparser.two.utils import FparserException

from loki_offload.fortran import Source
from loki_offload.fortran.source import SUFFIXES


def assert_still_parses(before, after):
    """Both give paths. An output goes with the input of its stem, or else with all. Tells whether all were read."""
    old, new = ([Source.read(path) for path in paths if path.suffix.lower() in SUFFIXES] for paths in (before, after))
    unread = [(each, said) for each in new if (said := complaint(_in_2008(each), each.fixed_form))]
    for output, said in unread:
        inputs = [each for each in old if each.path.stem == output.path.name.partition(".")[0]] or old
        excused = any(complaint(each.text, each.fixed_form) for each in inputs)
        assert excused, f"fparser reads the input, but not {output.path}: {said}"
    return not unread


def _in_2008(output):
    """fparser lacks assumed type and rank, by which our run-time modules take the address of any data."""
    is_runtime = output.path.name.startswith("loki_")
    return output.text.replace("type(*)", "class(*)").replace("(..)", "(:)") if is_runtime else output.text


@functools.cache
def complaint(text, fixed_form=False):
    logging.getLogger("fparser").setLevel(logging.CRITICAL)
    reader = FortranStringReader(text, include_omp_conditional_lines=True)
    reader.set_format(FortranFormat(not fixed_form, False))
    SYMBOL_TABLES.clear()
    try:
        _parser()(reader)
    except (FparserException, SystemExit, RecursionError) as error:  # it recurses for each term of a sum
        return str(error) or "it gave up"
    return ""


@functools.cache
def _parser():
    return ParserFactory().create(std="f2008")
