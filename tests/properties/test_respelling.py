"""Letter case, spacing, continuation, comments and line ends have no bearing on what is offloaded."""

import re
from random import Random

import pytest

from loki_offload.diagnostics import Refusal
from loki_offload.transformations.data_offload import DataOffload
from loki_offload.transformations.field_offload import FieldOffload
from support import case_files, transformed
from support.random_programs import random_case

PIPELINE = FieldOffload(("state_type",)) | DataOffload(remove_openmp=True)
TOKEN = re.compile(r"""'[^']*'|"[^"]*"|\d+\.(?![a-zA-Z]+\.)\w*|\.[a-zA-Z]+\.|!\$\w+|\w+|=>|::|\*\*|[<>=/]=|//|\S""")
COMMENTS = ["! it's a (comment &", "! call kernel(st%t)", '! "!$loki end data', "! é", "!"]
CASES = ["associate_group", "driver_where", "jumps_inside_region", "keyword_args", "optional_group", "sliced_args"]
CASES += ["data_in_then_out", "ifdef_in_region", "openmp_outside", "pointer_to_view", "time_loop", "view_after_region"]


def statements(text):
    """The tokens of each statement, directive and preprocessor line."""
    found, continued = [], False
    for line in text.splitlines():
        if line.startswith("#"):
            found.append([line])
            continue
        tokens = TOKEN.findall(re.match(r"""(?:\s*!\$)?(?:'[^']*'|"[^"]*"|[^!])*""", line)[0])
        if not tokens:
            continue
        if continued:
            tokens = tokens[tokens[0].startswith("!$") :]
            found[-1][-1:] = tokens[tokens[0] == "&" :]
        else:
            found.append(tokens)
        continued = found[-1][-1] == "&"
    return found


def respelt(text, random):
    case = random.choice([str.upper, str.lower, str.title, lambda word: random.choice([word.upper(), word.lower()])])
    lines = []
    for first, *rest in statements(text):
        if first.startswith("#"):
            lines.append(first)
            continue
        line, previous = random.choice(["", "  ", "\t", "       "]) + case(first), first
        for token in rest:
            words = re.fullmatch(r"[\w$]\w", previous[-1] + token[0]) or (first == previous and first[0] == "!")
            gap = random.choice([" ", "  ", "\t"] if words else ["", "", " "])
            if random.random() < 0.08 or len(line) > 80:
                lines.append(f"{line} & {random.choice(['', '', *COMMENTS])}")
                if first.startswith("!$"):
                    line = case(first) + random.choice([" ", "& ", " & "])
                else:
                    lines += random.choice([[], [], [""], [random.choice(COMMENTS)]])
                    line = random.choice(["  ", "  & "])
            line, previous = line + gap + (token if token[0] in "'\"" else case(token)), token
        lines.append(line + random.choice(["", "", "", "  ", f" {random.choice(COMMENTS)}"]))
        lines += random.choice([[], [], [], [""], [random.choice(COMMENTS)]])
    ends = random.choice([["\n"], ["\r\n"], ["\n", "\r\n"]])
    return "".join(line + random.choice(ends) for line in lines)


def meaning(files, driver):
    """The generated statements and the codes of the diagnostics, whatever their spelling."""
    try:
        result = transformed(PIPELINE, files, [driver])
    except Refusal as refusal:
        return [each.code for each in refusal.diagnostics]
    code = [" ".join(each).lower() for name in sorted(result.files) for each in statements(result.files[name])]
    return [*(each.code for each in result.warnings), *code]


def assert_spelling_is_irrelevant(files, driver, seed):
    random = Random(seed)
    changed = {name: respelt(text, random) for name, text in files.items()}
    assert all(changed[name] != text for name, text in files.items())
    assert meaning(changed, driver) == meaning(files, driver)


@pytest.mark.parametrize("name", CASES)
def test_conformance_case(name):
    assert_spelling_is_irrelevant(case_files(name), "driver", name)


@pytest.mark.parametrize("seed", range(12))
def test_random_program(seed):
    assert_spelling_is_irrelevant(random_case(seed), f"driver_{seed}", seed)
