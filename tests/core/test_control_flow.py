"""The graph, the solver and dominance, by hand and against the paths that compiled routines take."""

import itertools
import random
import re

import pytest

from loki_offload.analysis import Flow, Project
from loki_offload.analysis.dataflow.solver import Solver
from loki_offload.analysis.selection import Selection
from loki_offload.analysis.sources import Sources
from loki_offload.fortran import Loop, Source
from support import run_fortran

SUPPORT = """\
module support
  integer :: fuel, seed = 1
contains
  subroutine mark(n)
    print '(i0)', n
  end subroutine
  subroutine draw(n)
    seed = mod(seed*75 + 74, 65537)
    n = mod(seed/7, 4)
  end subroutine
  logical function more()
    fuel = fuel - 1
    more = fuel > 0
  end function
end module
"""


def subroutine(name, body):
    declarations = "use support\ninteger :: i, j, k1, k2, k3\nreal :: x\nlogical :: l\ncharacter :: c"
    return f"subroutine {name}(i, j, x, l, c)\n{declarations}\n{body}\nend subroutine\n"


class Marked:
    """A routine whose statements of interest are `call mark(n)`."""

    def __init__(self, body):
        sources = [Source.from_text("support.F90", SUPPORT), Source.from_text("r.F90", subroutine("r", body))]
        project = Project(Sources(sources), Selection.of_drivers(["r"], strict=False))
        routine = project.sources.file(sources[1].path).all_routines()[0]
        self.graph, self.flow = project.control_flow(routine), Flow(routine, project)
        marks = ((statement, re.fullmatch(r"call mark\((\d+)\)", statement.mask)) for statement in routine.statements)
        self.numbers = {statement: int(found[1]) for statement, found in marks if found}
        self.marks = {n: statement for statement, n in self.numbers.items()}

    def edges(self):
        """The pairs of marks that may follow each other. 0 is the entry, and the exit."""
        solver = Solver(frozenset.union, range(len(self.graph.nodes)))
        solver.reach(self.graph.entry, frozenset([0]))
        for node, latest in solver:
            for successor, _ in node.successors:
                own = self.numbers.get(node.statement)
                solver.reach(successor, frozenset([own]) if own else latest)
        ends = {0: self.graph.exit, **{n: self.graph.node_of[statement] for n, statement in self.marks.items()}}
        return {(earlier, n) for n, node in ends.items() for earlier in solver.states.get(node, ())}


def marked(sketch):
    return Marked(re.sub(r"@(\d)", r"call mark(\1)", sketch).replace("; ", "\n"))


@pytest.mark.parametrize(
    ("sketch", "edges"),
    [
        ("@1; if (l) goto 9; @2; 9 @3", "01 12 13 23 30"),
        ("9 @1; @2; if (l) go to 9; @3", "01 12 21 23 30"),
        ("@1; goto 9; @2; 9 @3", "01 13 30"),
        ("goto (8, 9) i; @1; 8 @2; return; 9 @3", "01 02 03 12 20 30"),
        ("if (x) 8, 9, 9; 8 @1; 9 @2", "01 02 12 20"),
        ("a: do; @1; do; @2; if (l) exit a; if (l) cycle a; @3; end do; @4; end do a; @5", "01 12 21 23 25 32 50"),
        ("a: block; @1; if (l) exit a; @2; end block a; @3", "01 12 13 23 30"),
        ("do 9 k1 = 1, i; @1; if (l) goto 9; @2; 9 continue; @3", "01 03 11 12 13 21 23 30"),
        ("do while (l); @1; end do", "00 01 10 11"),
        ("@1; if (l) stop; if (l) return; @2", "01 10 12 20"),
        ("select case (i); case default; @1; case (1); @2; end select", "01 02 10 20"),
        ("select case (i); case (1); @1; end select; @2", "01 02 12 20"),
        ("#ifdef A; @1; #elif B; @2; #endif; @3", "01 02 03 13 23 30"),
        ("#ifdef A; @1; return; #else; @2; #endif; @3", "01 02 10 23 30"),
        ("!$ @1; @2", "01 02 12 20"),
        ("read (*, *, end=9) i; @1; 9 @2", "01 02 12 20"),
    ],
)
def test_paths(sketch, edges):
    assert marked(sketch).edges() == {(int(a), int(b)) for a, b in edges.split()}


def test_a_backward_analysis():
    routine = marked("@1; if (l) then; @2; stop; end if; 9 @3; if (l) goto 9")
    solver = Solver(frozenset.union, range(len(routine.graph.nodes)), backward=True)
    solver.reach(routine.graph.exit, frozenset())
    for node, later in solver:
        for predecessor in node.predecessors:
            solver.reach(predecessor, later | {routine.numbers.get(node.statement)} - {None})
    to_come = {n: solver.states.get(routine.graph.node_of[statement]) for n, statement in routine.marks.items()}
    assert to_come == {1: {3}, 2: None, 3: {3}}


@pytest.mark.parametrize(
    ("sketch", "dominates"),
    [
        ("if (i > j) @1; if (J .lt. (i)) @2", True),
        ("if (i > 0) @1; if (l .and. i > 2) @2", True),
        ("if (i > 2) @1; if (i > 0) @2", False),
        ("if (i > 0) @1; call draw(i); if (i > 0) @2", False),
        ("if (i > 0) @1; call draw(j); if (i > 0) @2", True),
        ("if (l) then; else; @1; end if; if (.not. l) @2", True),
        ("if (x > 0) @1; if (0 .lt. x) @2", True),
        ("if (x > 0) @1; if (.not. x <= 0) @2", False),
        ("if (c == 'a') @1; if (c .eq. 'a') @2", True),
        ("if (c == 'a') @1; if (c == 'A') @2", False),
        ("if (more()) @1; if (more()) @2", False),
        ("if (i > 0) @1; associate (i => j); if (i > 0) @2; end associate", False),
        ("if (l) goto 9; @1; 9 @2", False),
        ("if (l) goto 9; @1; @2; 9 continue", True),
        ("goto 9; 8 @2; return; 9 @1; goto 8", True),
        ("if (l) then; @1; else; return; end if; @2", True),
        ("do k1 = 1, i; @1; end do; @2", False),
        ("do; @1; if (l) exit; end do; @2", True),
        ("do k1 = 1, 3; if (k1 == 1) @1; @2; end do", False),
        ("#ifdef A; @1; #endif; #ifdef A; @2; #endif", True),
        ("#ifdef A; @1; #endif; #define A; #ifdef A; @2; #endif", False),
        ("#ifdef A; @1; #endif; @2", False),
        ("!$ @1; @2", False),
        ("!$ @1; !$ @2", True),
    ],
)
def test_dominance(sketch, dominates):
    routine = marked(sketch)
    assert routine.flow.dominates(routine.marks[1], routine.marks[2]) == dominates


@pytest.mark.parametrize(
    ("sketch", "dominate"),
    [
        ("if (i < 0) then; @1; else if (i == 0) then; @2; else if (i > 0) then; @3; end if; @9", True),
        ("if (l) @1; if (.not. l) @2; @9", True),
        ("if (x < 0) @1; if (x >= 0) @2; @9", False),
        ("#ifdef A; @1; #else; @2; #endif; @9", True),
    ],
)
def test_alternatives_dominate_together(sketch, dominate):
    routine = marked(sketch)
    last = routine.marks.pop(9)
    assert routine.flow.jointly_dominate(routine.marks.values(), last) == dominate


@pytest.mark.parametrize(
    ("sketch", "between"),
    [
        ("@3; @1; @4; @2; @5", [4]),
        ("@1; 9 @2; @3; if (l) goto 9; @4", [2, 3]),
        ("@1; if (l) then; @3; else; @4; @2; end if", [4]),
        ("do k1 = 1, i; @3; @1; @4; @2; @5; end do", [4]),
        ("@1; do k1 = 1, i; @2; @3; end do; @4", [2, 3]),
    ],
)
def test_between(sketch, between):
    routine = marked(sketch)
    found = routine.flow.between(routine.marks[1], routine.marks[2])
    assert [routine.numbers[statement] for statement in found if statement in routine.numbers] == between


class RandomBody:
    TESTS = ("i > 1", "1 .lt. i", "i <= 1", "i == j", "j > 0 .and. i > 2", "l", ".not. l", "j /= i")

    def __init__(self, seed):
        self._random, self._counter = random.Random(seed), itertools.count(1)
        self.text = "\n".join(self._body(0, (), (), 6))

    def _body(self, depth, labels, loops, length=3):
        own = [next(self._counter) for _ in range(self._random.randint(0, 1))]
        parts = [self._element(depth, (*labels, *own), loops) for _ in range(length)]
        for label in own:
            parts.insert(self._random.randint(0, length), [f"{label} continue"])
        return [line for part in parts for line in part]

    def _element(self, depth, labels, loops):
        choice, n = self._random.choice, next(self._counter)
        test, mark = choice(self.TESTS), f"call mark({n})"
        simple = [[mark], [f"if ({test}) {mark}"], [f"if ({test}) {mark}"], [f"call draw({choice('ij')})"]]
        simple += [[f"if ({test}) {choice(['return', 'l = .not. l'])}"]]
        if labels:
            jump = choice([f"goto {choice(labels)}", f"goto ({choice(labels)}, {choice(labels)}) j"])
            simple += [[f"if ({test}) then", f"if (more()) {jump}", "end if"]]
        if loops:
            simple += [[f"if ({test}) {choice(['exit', 'cycle'])} {choice(['', *loops])}"]]
        kind = choice(["simple"] * 4 + ["if", "do", "while", "case", "cpp"] * (depth < 2))

        def body(*more):
            return self._body(depth + 1, labels, (*loops, *more))

        if kind == "if":
            return [f"if ({test}) then", *body(), choice(["else", "else if (l) then"]), *body(), "end if"]
        if kind in ("do", "while"):
            control = f"k{depth + 1} = 1, j" if kind == "do" else "while (more())"
            return [f"loop{n}: do {control}", *body(f"loop{n}"), f"end do loop{n}"]
        if kind == "case":
            return [
                "select case (i)",
                choice(["case default", "case (0)"]),
                *body(),
                "case (2:)",
                *body(),
                "end select",
            ]
        if kind == "cpp":
            return [choice(["#ifdef A", "#ifndef A"]), *body(), *choice([[], ["#else", *body()]]), "#endif"]
        return choice(simple)


def test_random_routines_take_no_other_paths_than_the_analyses_allow():
    bodies = [RandomBody(seed).text for seed in range(12)]
    setup = "call draw(i); call draw(j); l = mod(n, 2) == 0; fuel = 6"
    calls = (f"{setup}; call r{n}(i, j, x, l, c); call mark(0)" for n in range(len(bodies)))
    main = "\n".join(["use support", "logical l", "character c", "do n = 1, 60", *calls, "end do", "end\n"])
    routines = "".join(subroutine(f"r{n}", body) for n, body in enumerate(bodies))
    files = {"support.F90": SUPPORT, "routines.F90": routines, "main.F90": main}
    traces = [set() for _ in bodies]
    for flags in ((), ("-DA",)):
        printed = " " + " ".join(run_fortran(files, flags=flags).stdout.split())
        for position, trace in enumerate(re.split(r" 0\b", printed)[:-1]):
            traces[position % len(bodies)].add(tuple(map(int, trace.split())))
    claims = 0
    for body, taken in zip(bodies, traces, strict=True):
        routine = Marked(body)
        assert {pair for trace in taken for pair in itertools.pairwise((0, *trace, 0))} <= routine.edges(), body
        pairs = list(itertools.permutations(routine.marks.items(), 2))
        for (a, first), (b, second) in random.Random(0).sample(pairs, min(len(pairs), 60)):
            pasts = [trace[:place] for trace in taken for place, n in enumerate(trace) if n == b]
            if pasts and routine.flow.dominates(first, second):
                claims += 1
                assert all(a in past for past in pasts), (a, b, body)
                if second.enclosing(Loop) is first.enclosing(Loop) and "goto" not in body:  # then also on each turn
                    assert all(b not in past[len(past) - past[::-1].index(a) :] for past in pasts), (a, b, body)
            since = {n for past in pasts if a in past for n in past[len(past) - past[::-1].index(a) :]}
            assert not since or since <= set(map(routine.numbers.get, routine.flow.between(first, second))), (
                a,
                b,
                body,
            )
    assert claims >= 20, "too few claims of dominance were put to the test"
