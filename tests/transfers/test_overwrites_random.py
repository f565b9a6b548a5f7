"""Random kernels: wherever a proof and its test hold, the results must not depend on the old values of the array."""

import random

from loki_offload.analysis import Overwrites, Project, Promises, Stretch, Variable, data_regions
from loki_offload.analysis.selection import Selection
from loki_offload.analysis.sources import Sources
from loki_offload.fortran import Source
from support import run_fortran

CASE = """
subroutine driver{n}(np, nl, nb, ng, top, flag, s, a)
  integer :: np, nl, nb, ng, top, j, ib, last
  logical :: flag
  real :: s, a(np, nl, nb)
  !$loki data
{region}
  !$loki end data
end subroutine
subroutine kernel{n}(k1, k2, klon, klev, top, flag, s, p)
  integer, intent(in) :: k1, k2, klon, klev, top
  logical, intent(in) :: flag
  real :: s, p({shape})
  integer :: k, kk, m
  m = top
{kernel}
end subroutine
"""
MAIN = """
module checking
  implicit none
  logical :: astray
contains
  ! Notes a subscript that is out of bounds, which makes the run say nothing.
  subroutine inside(first, last, lower, upper)
    integer, intent(in) :: first, last, lower, upper
    if (first <= last .and. (first < lower .or. last > upper)) astray = .true.
  end subroutine
end module
module cases
  use checking
  implicit none
contains
{cases}
end module
program main
  use cases
  integer :: np, nl, nb, ng, top, f, run, tried = 0
  logical :: flag
  real :: s(2), memory(-999:999, 2)  ! with a margin for stray subscripts
  do np = 1, 3; do nl = 1, 4; do nb = 1, 2; do ng = 0, np*nb; do top = 0, 4; do f = 0, 3
    flag = f > 1
{checks}
  end do; end do; end do; end do; end do; end do
  print *, tried
end program
"""
CHECK = """
if ({test}) then
  astray = .false.
  do run = 1, 2
    memory(:,run) = 1000*run; s(run) = mod(f, 2)
    call driver{n}(np, nl, nb, ng, top, flag, s(run), memory(1,run))
  end do
  if (.not. astray) tried = tried + 1
  if (.not. astray .and. (s(1) /= s(2) .or. any(memory(1:np*nl*nb,1) /= memory(1:np*nl*nb,2)))) &
    print *, 'wrong', {n}, np, nl, nb, ng, top, f
end if
"""
CALL = "call kernel{n}(1, {last}, np, {levels}, top, flag, s, {actual})"
REGIONS = (
    "do ib = 1, nb; last = np\n{call}\nend do",
    "do ib = nb, 1, -1; last = min(np, ng - (ib - 1)*np)\n{call}\nend do",
    "do j = 1, ng, np; ib = (j - 1)/np + 1; last = min(np, ng - j + 1)\n{call}\nend do",
    "a(:,1,:) = 1\ndo ib = 1, nb; last = np\n{call}\nend do",
    "do ib = 1, nb; last = np\n{call}\nif (flag) a(:,nl,ib) = 2\nend do",
)


class Kernel:
    def __init__(self, generator):
        self.pick, self.chance, self.labels = generator.choice, generator.random, 0
        self.low = self.pick([1, 1, 0])
        self.high = "klev" if self.low else "klev-1"

    def level(self, counters):
        low, high = str(self.low), self.high
        turning = [f"{each}{shift}" for each in counters for shift in ("", "", "", "", "+1", "-1")]
        return self.pick([low, high, f"{low}+1", "m", "m+1", f"{high}-1", *turning, *turning])

    def use(self, counters, statement):
        columns, first = self.pick([":", ":", "k1:k2", "k1:k2", "k1:k2", "2:"]), self.level(counters)
        last = first if self.chance() < 0.6 else self.pick([self.high, self.level(counters)])
        if self.chance() < 0.25:
            first, last = self.low, self.pick([self.high, "m"])
        return [
            f"call inside({first}, {last}, {self.low}, {self.high})",
            statement.format(f"p({columns},{first}:{last})"),
        ]

    def condition(self, counters):
        sign = self.pick(["==", "/=", "<", "<=", ">", ">="])
        compared = f"{self.pick(['m', 'klev', *counters, *counters])} {sign} {self.level([])}"
        return self.pick(
            ["flag", ".not. flag", "s > 0.5", compared, compared, f"flag .and. {compared}", f"{compared} .or. s > 0.5"]
        )

    def block(self, counters=(), depth=0):
        return [
            line for _ in range(self.pick([1, 2, 3] if depth else [2, 3, 4])) for line in self.item(counters, depth + 1)
        ]

    def item(self, counters, depth):
        kind = self.pick(["write"] * 5 + ["read", "jump", "scalar"] + ["loop", "loop", "if", "goto"] * (depth < 3))
        if kind in ("write", "read"):
            return self.use(counters, "{} = 3" if kind == "write" else "s = s + sum({})/4096")
        if kind == "scalar":
            return [self.pick(["m = m + 1", "m = klev/2", "m = min(top, klev)", "if (s > 0.5) m = 1"])]
        if kind == "jump":
            return [f"if ({self.condition(counters)}) {self.pick(['return', *['exit', 'cycle'] * len(counters)])}"]
        if kind == "goto":
            self.labels = label = self.labels + 1
            return [f"if ({self.condition(counters)}) goto {label}", *self.block(counters, depth), f"{label} continue"]
        if kind == "if":
            otherwise = ["else", *self.block(counters, depth)] if self.chance() < 0.7 else []
            return [f"if ({self.condition(counters)}) then", *self.block(counters, depth), *otherwise, "end if"]
        name = "kk" if counters else "k"
        first, last = self.pick([self.low, self.level(counters)]), self.pick([self.high, self.level(counters)])
        control = self.pick([f"{first}, {last}"] * 4 + [f"{last}, {first}, -1", f"{first}, {last}, 2"])
        return [f"do {name} = {control}", *self.block((*counters, name), depth), "end do"]


def random_case(number):
    generator = random.Random(number)
    kernel = Kernel(generator)
    assumed = generator.random() < 0.25
    actual, levels = generator.choice([("a(:,:,ib)", "nl")] * 3 + [("a(:,2:,ib)", "nl - 1"), ("a(1,1,ib)", "nl")])
    call = CALL.format(n=number, last="last", levels=levels, actual=actual)
    shape = f":, {kernel.low}:" if assumed and ":" in actual else f"klon, {kernel.low}:{kernel.high}"
    region = generator.choice(REGIONS).format(call=call)
    return CASE.format(n=number, region=region, shape=shape, kernel="\n".join(kernel.block()))


def run_time_test(case, number):
    text = MAIN.format(cases=case, checks="")
    project = Project(Sources([Source.from_text("cases.f90", text)]), Selection.of_drivers([f"driver{number}"]))
    (driver,) = project.call_tree.with_role("driver")
    (region,) = data_regions(driver, project)
    proof = Overwrites(project, Promises()).prove(Variable(project.scope(driver).symbols["a"]), Stretch(region.body))
    return (proof.test() or ".true.") if proof.holds else None


def test_no_proof_is_wrong(numbers=range(80)):
    cases = {number: random_case(number) for number in numbers}
    tests = {number: test for number, case in cases.items() if (test := run_time_test(case, number))}
    checks = "".join(CHECK.format(n=number, test=test) for number, test in tests.items())
    program = MAIN.format(cases="".join(cases[number] for number in tests), checks=checks)
    *wrong, tried = run_fortran(
        {"main.f90": program}, flags=("-ffree-line-length-none", "-fcheck=no-bounds")
    ).stdout.splitlines()
    assert not wrong, f"{wrong[0]}\n{tests[int(wrong[0].split()[1])]}\n{cases[int(wrong[0].split()[1])]}"
    assert len(tests) > len(cases) // 10
    assert int(tried) > 20 * len(tests)
