"""Random drivers over fields, plain arrays and members, with aliases, host code, time loops and several regions."""

import re
from random import Random

from support.random_kernels import KernelMaker, indented

FIELDS = {"st%t": "st%t", "st%q": "st%q", "tend%t": "tend%t", "tend%q": "tend%q", "st%cld(:,:,2)": "st%cld"}
# Each spelling of an array with the storage behind it, as one call may not be given the same storage twice.
ARRAYS = {name: name for name in ("pa", "pb", "pc", "zlocal", "box%a", "box%p", "shared")} | {"alias": "pb"}

MODULE = """\
module case_{seed}_mod
  use parkind1, only: jprb
  use state_mod, only: state_type
  implicit none
  type box_type
    real(jprb), allocatable :: a(:,:,:)
    real(jprb), pointer :: p(:,:,:) => null()
    real(jprb) :: weight = 0.5_jprb
  end type
  real(jprb), allocatable, target :: shared(:,:,:)
  real(jprb), parameter :: factor = 0.125_jprb
contains
{kernels}
  subroutine touch_shared()
    shared(2,2,1) = shared(2,2,1) + shared(1,1,2)
  end subroutine
  subroutine touch_state(state)
    type(state_type), intent(inout) :: state
    call state%update_view(2)
    state%t(1,2) = state%t(1,2) + state%q(2,1)
  end subroutine
  subroutine driver_{seed}(nproma, nlev, nblk, ngptot, ldflag, st, tend, box, pa, pb, pc, popt)
    integer, intent(in) :: nproma, nlev, nblk, ngptot
    logical, intent(in) :: ldflag
    type(state_type), intent(inout) :: st, tend
    type(box_type), intent(inout), target :: box
    real(jprb), intent(inout), target :: pa(nproma, nlev, nblk), pb(nproma, nlev, nblk), pc(:,:,:)
    real(jprb), intent(inout), optional :: popt(nproma, nlev, nblk)
    real(jprb), target :: zlocal(nproma, nlev, nblk)
    real(jprb), pointer :: alias(:,:,:), slab(:,:)
    integer :: ibl, jkglo, icend, jstep, levels, blocks

    levels = nlev
    blocks = nblk
    zlocal = 0.5_jprb * pa
    alias => pb
{body}
    print *, sum(zlocal), zlocal(nproma, nlev, nblk)
  contains
    subroutine touch_own()
      pa(3,1,2) = pa(3,1,2) + zlocal(1,2,1) + alias(2,2,2)
    end subroutine
  end subroutine
end module
"""

MAIN = """\
subroutine run_{seed}()
  use parkind1, only: jprb
  use sample_mod, only: nproma, nlev, nblk, sample, show
  use state_mod, only: state_type, make_state, show_state
  use case_{seed}_mod
  implicit none
  type(state_type) :: st, tend
  type(box_type) :: box
  real(jprb), dimension(nproma, nlev, nblk) :: pa, pb, pc, popt
  integer :: round

  print '(a)', 'case {seed}'
  allocate(box%p(nproma, nlev, nblk))
  do round = 1, 4
    call make_state(st, round)
    call make_state(tend, round + 4)
    if (round == 2 .and. {one_field}) tend%f_q => st%f_q
    pa = sample(1); pb = sample(2); pc = sample(3); popt = sample(4)
    box%a = sample(5); box%p = sample(6); shared = sample(7)
    if (round < 3) then
      call driver_{seed}(nproma, nlev, nblk, 12, round == 1, st, tend, box, pa, pb, pc, popt)
    else
      ! Short of a full last block, and of the levels and blocks that the arrays have.
      call driver_{seed}(nproma, nlev, nblk, 10, round == 3, st, tend, box, pa, pb, pc)
      call driver_{seed}(nproma, nlev - 1, nblk - 1, 7, round == 3, st, tend, box, pa, pb, pc(:,:,:2), popt)
    end if
    call show_state('st', st); call show_state('tend', tend)
    call show('pa', pa); call show('pb', pb); call show('pc', pc); call show('popt', popt)
    call show('box%a', box%a); call show('box%p', box%p); call show('shared', shared)
  end do
end subroutine
"""


def random_case(seed, regular=False):
    """The files of one case, whose driver is `driver_<seed>`. With `regular` it suits single-column pipelines."""
    maker = _DriverMaker(Random(seed), regular)
    kernels = "\n".join(f"  {_continued(line)}" for kernel in maker.kernels for line in kernel.lines)
    body = "\n".join(f"    {line}" for line in maker.body())
    return {
        f"case_{seed}.F90": MODULE.format(seed=seed, kernels=kernels, body=body),
        f"run_{seed}.F90": MAIN.format(seed=seed, one_field=f".{maker.one_field}."),
    }


def main_program(seeds):
    return {"main.F90": "\n".join(indented("program main", [f"call run_{seed}()" for seed in seeds], "end program\n"))}


def _continued(line):
    return line.replace(" + 0.375", " &\n      & + 0.375") if len(line) > 120 else line


class _DriverMaker:
    def __init__(self, random, regular):
        self.random, self.regular, self.kernels = random, regular, []
        for number in range(random.randint(2, 4)):
            self.kernels.append(KernelMaker(random, f"kernel_{number}", list(self.kernels), regular).make())
        # Few arrays, so that one is often written in one place and read in another.
        self.one_field = self.chance(0.2)  # ST and TEND may then hold the same field
        self.fields = random.sample(sorted(FIELDS), random.choice([0, 2, 3, 4]))
        self.arrays = random.sample(sorted(ARRAYS), random.choice([1, 1, 2]) if len(self.fields) > 2 else 4)

    def chance(self, share):
        return self.random.random() < share

    def body(self):
        lines = []
        for _ in range(self.random.choice([1, 1, 2, 2, 3])):
            region = self.region()
            lines += indented("if (ldflag) then", region, "end if") if self.chance(0.1) else region
            lines += self.host_code(outside=True) if self.chance(0.35) else []
        if self.chance(0.35):
            lines += ["if (ldflag) exit"] if self.chance(0.2) else ["if (ldflag) return"] if self.chance(0.1) else []
            lines = indented(f"do jstep = 1, {self.random.choice(['2', '2', 'nblk - 2'])}", lines, "end do")
        return lines + (self.host_code(outside=True) if self.chance(0.3) else [])

    def region(self):
        lines = self.host_code(outside=False) if self.chance(0.1) else []
        for _ in range(self.random.choice([1, 1, 1, 2])):
            loop = self.block_loop()
            lines += indented("if (.not. ldflag) then", loop, "end if") if self.chance(0.1) else loop
            lines += self.host_code(outside=False) if self.chance(0.2) else []
        return ["!$loki data", *lines, "!$loki end data"]

    def host_code(self, outside):
        if self.fields and outside and self.chance(0.5):
            view = self.random.choice(self.fields).replace(":,:,", "1,1,")
            element = view if "(" in view else f"{view}(1,1)"
            use = self.random.choice([f"{element} = {element} + 1.0_jprb", f"print *, {element}"])
            return indented("do ibl = 1, nblk", [f"call {view.partition('%')[0]}%update_view(ibl)", use], "end do")
        if outside and self.chance(0.4):
            calls = ["call touch_shared()", "call touch_own()", "call touch_state(st)", "call touch_state(tend)"]
            return [
                self.random.choice(
                    [*calls, "levels = merge(2, nlev, levels > 2)", "blocks = merge(1, nblk, blocks > 1)"]
                )
            ]
        array = self.random.choice(self.arrays)
        return [
            self.random.choice(
                [
                    f"print *, sum({array})",
                    f"{array}(1,1,1) = {array}(2,1,2) + 1.0_jprb",
                    f"{array}(:,1,2) = 3.5_jprb",
                    f"if ({array}(1,2,1) > 2.0_jprb) print *, 'large'",
                    *(["alias => pb", "box%weight = 0.5_jprb * box%weight"] if outside else []),
                ]
            )
        ]

    def block_loop(self):
        random = self.random
        if self.chance(0.35):
            header = "do jkglo = 1, ngptot, nproma"
            start = ["ibl = (jkglo - 1) / nproma + 1", "icend = min(nproma, ngptot - jkglo + 1)"]
        else:
            header = "do ibl = " + random.choice(
                ["1, nblk"] * 8 + ["1, blocks"] * 2 + ["2, nblk", "1, nblk - 1", "nblk, 1, -1", "1, nblk, 2"]
            )
            start = ["icend = " + random.choice(["nproma", "min(nproma, ngptot - (ibl - 1) * nproma)"])]
        work = [line for _ in range(random.randint(1, 3)) for line in self.work()]
        updates = [f"call {group}%update_view(ibl)" for group in ("st", "tend") if f"{group}%" in "".join(work)]
        jumps = ["if (ibl == 2) cycle", *([] if self.regular else ["if (ldflag .and. ibl == 2) exit"])]
        return indented(header, [*start, *updates, *random.sample(jumps, self.chance(0.1)), *work], "end do")

    def blocks(self, count):
        """Blocks of arrays that share no storage."""
        found = {FIELDS[name]: name for name in self.fields} | {
            ARRAYS[name]: f"{name}(:,:,ibl)" for name in self.arrays
        }
        if self.one_field and "st%q" in found and "tend%q" in found:
            del found[self.random.choice(["st%q", "tend%q"])]
        return self.random.sample(sorted(found.values()), count)

    def work(self):
        random, kernel = self.random, self.random.choice(self.kernels)
        arrays, before, around = self.blocks(len(kernel.roles)), [], None
        if self.chance(0.15):
            place = "1:icend,1:nlev" if self.regular else random.choice(["1:icend,1:nlev", "1:nproma,1:nlev", ":,1"])
            target, source = (each.replace(":,:", place) if "(" in each else f"{each}({place})" for each in arrays[:2])
            return [f"{target} = {random.choice([source, target, '1.5_jprb'])} * box%weight"]
        way, index = random.random(), random.randrange(len(arrays))
        if way < 0.08 and not self.regular:
            before, arrays[index] = [f"slab => {arrays[index]}"], "slab"
        elif way < 0.16:
            around, arrays[index] = (f"associate (named => {arrays[index]})", "end associate"), "named"
        elif way < 0.24:
            around, arrays[index] = ("if (present(popt)) then", "end if"), "popt(:,:,ibl)"
        elif way < 0.32:
            around = (f"if ({random.choice(['ldflag', 'ibl > 1'])}) then", "end if")
        elif way < 0.4 and not kernel.assumed_shape and not self.regular:
            arrays = [re.sub(r"^(pa|pb|zlocal)\(:,:", r"\1(1,1", each) for each in arrays]
        levels = random.choice(["nlev"] * 4 + ["levels"] * (not self.regular))
        columns = random.choice(["1, icend"] * 4 + ["1, nproma"] * 2 + ["2, icend"] * (not self.regular))
        lines = [*before, kernel.call(f"{columns}, nproma, {levels}", "ldflag", arrays, random)]
        return indented(around[0], lines, around[1]) if around else lines
