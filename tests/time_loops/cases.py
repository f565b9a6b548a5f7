"""Makes one case from a seed: a time loop, the routines below it, and a routine that sets it up."""

from dataclasses import dataclass
from random import Random

from time_loops.library import START

SHAPE = "(nproma, nlev, nblk)"
GROUPS = "type(state_type), intent(inout) :: st, sk"
# Each way to name an array in the time loop, with the memory that it may show. A call gets no memory twice.
IN_RUN = {
    "a": "a", "b": "b", "c": "c", "passed": "p", "box%own": "o", "box%shown": "s", "moving": "cs", "own": "w",
    "tracers(:,:,:,1)": "t", "tracers(:,:,:,2)": "t", "levels(:,:,2,:)": "l", "boxes(2)%own": "x",
}  # fmt: skip
IN_STEP = {"x": "x", "y": "y", "work": "w", "heap": "h"}
VARIANTS = [
    (pipeline, directive, transfers)
    for pipeline, directive in (("offload", "openacc"), ("offload", "openmp"), ("scc", "openacc"), ("scc", "openmp"))
    for transfers in ("", "directives", "field_api")
]


@dataclass(frozen=True)
class Case:
    seed: int
    variant: tuple[str, str, str]  # the pipeline, the directives, and how fields move if there are any
    text: str
    drivers: tuple[str, ...]

    @property
    def tag(self):
        return str(self.seed)


def generate(seed):
    return _Maker(seed).case()


def _indented(lines):
    return [f"  {line}" for line in lines]


def _routine(name, dummies, declarations, body):
    inside = _indented([*declarations, *body])
    return _indented([f"subroutine {name}({dummies})", *inside, f"end subroutine {name}"])


class _Maker:
    def __init__(self, seed):
        self._seed, self._random = seed, Random(seed)
        self._variant = self._random.choices(VARIANTS, [3 if each[0] == "offload" else 1 for each in VARIANTS])[0]
        self._has_fields = bool(self._variant[2])
        self._routines, self._drivers, self._made = [], [], {}
        self._labels = iter(range(10, 1000, 10))

    def case(self):
        tag, choose = self._seed, self._random
        # A few arrays that meet often show more than many that do not.
        arrays = dict(choose.sample(sorted(IN_RUN.items()), 3))
        first = next(iter(arrays))
        arrays |= {"a": "a"} if all(set(shown) & set(arrays[first]) for shown in arrays.values()) else {}
        body = [*self._device_work(arrays, 0), *self._statements(arrays, 0, choose.randint(3, 7))]
        if choose.random() < 0.2:
            loop = ["n = 0", f"do while (n < 5 .and. checksum({first}) > 0)", "  n = n + 1"]
        else:
            loop = ["do n = 1, 5"]
        declarations = [
            f"real(8), intent(inout) :: a{SHAPE}, b(:,:,:)",
            f"real(8), intent(inout), target :: c{SHAPE}",
            "type(box_type), intent(inout) :: box",
            f"{GROUPS}, wr",
            f"real(8), intent(inout), optional :: extra{SHAPE}",
            "real(8) :: tracers(nproma, nlev, nblk, 2), levels(nproma, nlev, 2, nblk)",
            "real(8), allocatable :: own(:,:,:), other(:,:,:)",
            "real(8), pointer :: moving(:,:,:), host(:,:,:), early(:,:,:)",
            "type(box_type) :: boxes(2)",
            "integer :: n, i",
        ]
        start = ["tracers = 3; levels = 4; own = ramp(20); boxes(2)%own = ramp(21)", "moving => c"]
        start += ["call st%f_q%get_host_data_rdwr(early)"] * self._has_fields
        end = ["print *, sum(tracers), sum(levels), checksum(own), checksum(boxes(2)%own)"]
        dummies = "a, b, c, box, st, sk, wr, extra"
        run = _routine(f"run_{tag}", dummies, declarations, [*start, *loop, *_indented(body), "end do", *end])
        head = [
            f"module loop_{tag}",
            *_indented(["use loop_kernels", "use loop_host", "use state_mod, only: state_type", "implicit none"]),
            f"  real(8) :: named{SHAPE}",
            "  real(8), allocatable :: passed(:,:,:)",
            f"  real(8), target :: wrapped{SHAPE}",
            "contains",
        ]
        set_up = START.format(tag=tag, has_fields=f".{self._has_fields}.", extra=choose.choice(["", ", extra"]))
        text = "\n".join([*head, *self._routines, *run, set_up + f"end module loop_{tag}\n"])
        return Case(self._seed, self._variant, text, tuple(self._drivers))

    def _statements(self, arrays, depth, count):
        kinds = [self._device_work] * 3 + [self._host_work] * 4 + [self._host_call, self._guarded, self._guarded]
        kinds += [self._in_run] * 2 if depth == 0 else [self._in_step]
        kinds += [self._field_work, self._host_fields] * 2 if self._has_fields else []
        kinds += [self._step] * 2 if depth < 2 else []
        return [line for _ in range(count) for line in self._random.choice(kinds)(arrays, depth)]

    def _once(self, kind, variants, make):
        """The name of a routine, which is made when it is first wanted."""
        name = f"{kind}{self._random.randrange(variants)}_{self._seed}"
        if name not in self._made:
            self._made[name] = None
            lines = make(name)
            self._routines += lines
        return name

    def _one(self, arrays):
        return self._random.choice(sorted(arrays))

    def _two(self, arrays):
        pairs = [(x, y) for x in arrays for y in arrays if not set(arrays[x]) & set(arrays[y])]
        return self._random.choice(pairs or [("a", "b")])

    def _element(self, array):
        name, _, section = array.rpartition("(") if array.endswith(")") else (array, "", ":,:,:)")
        picks = iter([self._random.randint(1, limit) for limit in (4, 3, 3)])
        return f"{name}({','.join(str(next(picks)) if each == ':' else each for each in section[:-1].split(','))})"

    def _test(self):
        return self._random.choice(["mod(n, 2) == 0", "n == 3", "n > 2", "n /= 4"])

    def _region(self, *calls, loop="do ibl = 1, nblk"):
        return ["!$loki data", loop, *_indented(calls), "end do", "!$loki end data"]

    def _call(self, source, target):
        kernel, last = self._random.choice([("mix", "nproma"), ("mix", "nproma"), ("fill", "nproma"), ("fill", "3")])
        return f"call {kernel}(1, {last}, nproma, nlev, {source}, {target})"

    def _driver(self, name, dummies, declarations, body):
        self._drivers.append(name)
        return _routine(name, dummies, [*declarations, "integer :: ibl"], body)

    def _array_driver(self, name):
        choose, shape = self._random, SHAPE
        first = self._region(self._call("x(:,:,ibl)", "y(:,:,ibl)"))
        bodies = [
            first,
            first,
            [*first, "print *, y(1,1,1)", *self._region(self._call("x(:,:,ibl)", "y(:,:,ibl)"))],
            [*first, *self._region(self._call("y(:,:,ibl)", "named(:,:,ibl)"))],
            self._region(self._call("x(:,:,ibl)", "z(:,:,ibl)"), self._call("outer(:,:,ibl)", "y(:,:,ibl)")),
            self._region(self._call("x(:,:,ibl)", "outer(:,:,ibl)")),
            ["if (x(1,1,1) > 500) return", *first, "y(2,2,2) = 1"],
            [first[0], "print *, x(2,1,2), y(2,1,2)", *first[1:-1], "y(1,3,1) = y(1,3,2)", first[-1]],
            [*self._region(self._call("x(:,:,ibl)", "z(:,:,ibl)")), "y(1,1,:) = z(1,1,:)"],
        ]
        body = choose.choice(bodies)
        declarations = [
            f"real(8), intent(in) :: x{shape}",
            f"real(8), intent(inout) :: y{shape}",
            f"real(8) :: z{shape}",
        ]
        return self._driver(name, "x, y", declarations, ["z = 1"] * any("z(" in line for line in body) + body)

    def _device_work(self, arrays, depth):
        source, target = self._two(arrays)
        source = f"{source} + 1" if self._random.random() < 0.04 else source
        return [f"call {self._once('arrays', 2, self._array_driver)}({source}, {target})"]

    def _box_driver(self, name):
        calls = [
            self._call("box%own(:,:,ibl)", "box%shown(:,:,ibl)"),
            self._call("box%shown(:,:,ibl)", "box%own(:,:,ibl)"),
        ]
        return self._driver(name, "box", ["type(box_type) :: box"], self._region(self._random.choice(calls)))

    def _tuned_driver(self, name):
        declarations = ["type(tuning_type), intent(in) :: tuning", f"real(8), intent(inout) :: y{SHAPE}"]
        body = self._region("call tuned(1, nproma, nproma, nlev, tuning, y(:,:,ibl))")
        return self._driver(name, "tuning, y", declarations, body)

    def _tracer_driver(self, name):
        body = self._region(self._call("y(:,:,ibl,1)", "y(:,:,ibl,2)"))
        return self._driver(name, "y", ["real(8), intent(inout) :: y(nproma, nlev, nblk, 2)"], body)

    def _field_driver(self, name):
        source, target = self._random.choice([("one%t", "two%q"), ("two%t", "two%q"), ("two%q", "one%t")])
        updates = [f"call {group}%update_view(ibl)" for group in ("one", "two") if group in source + target]
        body = self._region(*updates, self._call(source, target))
        body += ["print *, two%q(1,1)"] * (self._random.random() < 0.15)
        return self._driver(name, "one, two", ["type(state_type), intent(inout) :: one, two"], body)

    def _field_work(self, arrays, depth):
        pairs = ["st, sk", "sk, st", *["wr, st", "wr, sk"] * (depth == 0)]
        return [f"call {self._once('fields', 2, self._field_driver)}({self._random.choice(pairs)})"]

    def _host_fields(self, arrays, depth):
        group, view = self._random.choice(["st", "sk"]), self._random.choice("tq")
        field, shown = f"{group}%f_{view}", f"{group}%{view}"
        choices = [
            [f"call {field}%get_host_data_rdonly(host)", "print *, checksum(host)"],
            [f"call {field}%get_host_data_rdwr(host)", "host(1,2,3) = host(1,2,3) + n"],
            [f"call {group}%update_view(2)", f"print *, sum({shown})"],
            ["do i = 1, nblk", f"  call {group}%update_view(i)", f"  {shown}(2,1) = {shown}(2,1) + i", "end do"],
            [f"print *, sum({field}%get_view(3))"],
            ["print *, checksum(wrapped)"],
            ["wrapped(1,1,2) = wrapped(1,1,2) + 1"],
        ]
        if depth == 0:
            choices += [["print *, checksum(early)"], ["early(3,1,1) = early(3,1,2) + 1"]]
            choices += [
                [f"call {self._once('arrays', 2, self._array_driver)}({pair})"] for pair in ("a, wrapped", "wrapped, a")
            ]
        return self._random.choice(choices)

    def _host_work(self, arrays, depth):
        x, y = self._two(arrays)
        one, other, label = self._element(x), self._element(y), next(self._labels)
        column = one.replace("(1,", "(i,").replace("(3,", "(i,").replace("(4,", "(i,")
        return self._random.choice(
            [
                [f"print *, checksum({x})"],
                [f"print *, {one}, checksum(named)"],
                [f"{one} = {other} + 1"],
                [f"{x} = n"],
                [f"{x} = mod({x} + {y}, 1009d0)"],
                [f"{x} = ramp(n)"],
                [f"where ({x} > 400) {y} = 7"],
                [f"call bump({x})"],
                [f"call bump({one})", "named(1,2,3) = named(1,2,3) + n"],
                ["do i = 1, nproma", f"  if ({other} > 300) {column} = i", "end do"],
                ["do concurrent (i = 1:nproma)", f"  {column} = {other}", "end do"]
                if column != one
                else [f"{one} = 2"],
                ["!$omp parallel do", "do i = 1, nproma", f"  {column} = 5", "end do"],
                [f"associate (alias => {x})", "  alias(1,1,1) = alias(2,2,2)", "end associate"],
                [f"if ({one} > 500) then", "  print *, 1", f"else if ({other} > 300) then", "  print *, 2", "end if"],
                [f"if ({self._test()}) go to {label}", f"{one} = 9", f"{label} print *, checksum({x})"],
                [
                    f"select case (mod(int({one}), 3))",
                    "case (0)",
                    f"  {other} = 1",
                    "case (1)",
                    "  print *, 3",
                    "end select",
                ],
            ]
        )

    def _host_routine(self, name):
        shape, element = self._random.choice([(SHAPE, "x(1,2,3)"), ("(:,:,:)", "x(2,1,2)"), ("(*)", "x(17)")])
        bodies = [
            [f"if ({self._test()}) print *, {element}"],
            [f"if ({self._test()}) {element} = {element} + n"],
            [f"if ({self._test()}) return", f"{element} = named(1,1,1)"],
            [f"{element} = {element} + 1", "print *, checksum(outer)"],
        ]
        return _routine(name, "n, x", ["integer, intent(in) :: n", f"real(8) :: x{shape}"], self._random.choice(bodies))

    def _host_call(self, arrays, depth):
        x, y = self._two(arrays)
        kind = self._random.random()
        if kind < 0.75:
            call = f"call {self._once('host', 2, self._host_routine)}(n, {x})"
            return [call] if kind < 0.6 else ["do i = 1, 2", f"  {call}", "end do"]
        if kind < 0.95:
            return [self._random.choice([f"call unseen_use({x})", "call unseen_global()"])]
        return [f"call unseen_callback({self._once('arrays', 2, self._array_driver)}, {x}, {y})"]

    def _guarded(self, arrays, depth):
        inner = _indented(self._statements(arrays, depth, 1))
        if self._random.random() < 0.3:
            return [f"if ({self._test()}) then", *inner, "else", *_indented(self._host_work(arrays, depth)), "end if"]
        return [f"if ({self._test()}) then", *inner, "end if"]

    def _in_run(self, arrays, depth):
        x, kind = self._one(arrays), self._random.randrange(4)
        if kind == 0:
            tuned = f"call {self._once('tuned', 1, self._tuned_driver)}(box%tuning, {'a' if 'box%' in x else x})"
            return [tuned, self._random.choice(["box%tuning%weight = n", "box%tuning%table(2) = n"])]
        if kind == 1:
            if self._random.random() < 0.5:
                return [f"call {self._once('boxes', 1, self._box_driver)}(box)"]
            if self._random.random() < 0.5:
                return [f"call {self._once('tracers', 1, self._tracer_driver)}(tracers)"]
            return [f"if (present(extra)) call {self._once('arrays', 2, self._array_driver)}({x}, extra)"]
        return self._random.choice(
            [
                ["moving => box%shown"],
                ["if (n == 4) moving => c"],
                ["deallocate(own)", "own = ramp(n)"],
                ["other = ramp(n)", "call move_alloc(other, own)"],
                ["call move_alloc(passed, other)", "call move_alloc(own, passed)", "call move_alloc(other, own)"],
                ["deallocate(boxes(2)%own)", "allocate(boxes(2)%own, source=ramp(n))"],
                ["boxes(1) = boxes(2)", "print *, checksum(boxes(1)%own)"],
                ["boxes(2) = box"],
                ["if (n == 4) cycle"],
                ["if (n == 5) exit"],
                ["if (n == 5) return"],
            ]
        )

    def _in_step(self, arrays, depth):
        return self._random.choice([[f"if ({self._test()}) return"], ["deallocate(heap)", "heap = ramp(n + 1)"]])

    def _step(self, arrays, depth):
        def make(name):
            shape = self._random.choice([SHAPE, SHAPE, "(:,:,:)"])
            declarations = [
                "integer, intent(in) :: n",
                f"real(8), intent(inout) :: x{shape}, y{SHAPE}",
                GROUPS,
                f"real(8) :: work{SHAPE}",
                "real(8), allocatable :: heap(:,:,:)",
                "real(8), pointer :: host(:,:,:)",
                "integer :: i",
            ]
            body = [*self._device_work(IN_STEP, depth + 1), *self._statements(IN_STEP, depth + 1, 3)]
            return _routine(name, "n, x, y, st, sk", declarations, ["work = n; heap = ramp(n)", *body])

        return [f"call {self._once(f'step{depth}', 1, make)}(n, {', '.join(self._two(arrays))}, st, sk)"]
