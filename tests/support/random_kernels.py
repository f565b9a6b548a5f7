"""Random kernels that write all of an array, or nearly all, in the many ways that a proof could get wrong."""

from dataclasses import dataclass, field

COLUMNS = ["1:klon"] * 6 + ["kidia:kfdia"] * 4 + ["2:klon", "1:klon-1", "1:klon:2"]
LEVELS = ["1:klev"] * 10 + ["klev:1:-1", "2:klev", "1:klev-1", "1:klev:2", "1:1", "1:min(klev,2)", "1:klev/2"]


@dataclass
class Kernel:
    """`roles` has "in", "out", "inout" or "unused" for each array dummy."""

    name: str
    roles: list[str]
    assumed_shape: bool
    lines: list[str] = field(default_factory=list)

    def call(self, bounds, flag, arrays, random):
        arguments = [f"p{n}={each}" for n, each in enumerate(arrays)] if random.random() < 0.15 else arrays
        return f"call {self.name}({bounds}, {flag}, {', '.join(arguments)})"


def indented(opening, lines, closing):
    return [opening, *(f"  {line}" for line in lines), closing]


class KernelMaker:
    """With `regular`, loops over columns always run from KIDIA to KFDIA, as single-column pipelines need."""

    def __init__(self, random, name, earlier, regular):
        self.random, self.earlier, self.regular = random, earlier, regular
        roles = [random.choice(["out", "out", "inout"])]
        roles += random.choices(["in", "out", "inout", "unused"], [6, 2, 1, 1], k=random.randint(1, 2))
        random.shuffle(roles)
        self.roles = {f"p{n}": role for n, role in enumerate(roles)}
        self.readable = [name for name, role in self.roles.items() if role in ("in", "inout")]
        self.assumed_shape = not regular and random.random() < 0.15
        self.kernel = Kernel(name, roles, self.assumed_shape)

    def make(self):
        random, body = self.random, []
        if random.random() < 0.3:
            body += self.store("ztmp", "kidia:kfdia" if self.regular else "1:klon", "1:klev")
            self.readable.append("ztmp")
        for name, role in self.roles.items():
            for _ in range(random.choice([1, 1, 1, 2]) if role in ("out", "inout") else 0):
                body += ["if (ldflag) return"] if random.random() < 0.05 else []
                body += self.write(name)
        declarations = [
            "integer, intent(in) :: kidia, kfdia, klon, klev",
            "logical, intent(in) :: ldflag",
            *(self.declaration(name, role) for name, role in self.roles.items()),
            "real(jprb) :: ztmp(klon, klev), zvalue",
            "integer :: jl, jk",
        ]
        header = f"subroutine {self.kernel.name}(kidia, kfdia, klon, klev, ldflag, {', '.join(self.roles)})"
        self.kernel.lines = indented(header, declarations + body, "end subroutine")
        return self.kernel

    def declaration(self, name, role):
        intents = {"in": ["in", "in", "inout", ""], "out": ["out", "out", "inout", ""], "inout": ["inout", ""]}
        intent = self.random.choice(intents.get(role, ["in", "inout"]))
        shape = ":, :" if self.assumed_shape else "klon, klev"
        return f"real(jprb){f', intent({intent})' if intent else ''} :: {name}({shape})"

    def write(self, name, depth=0):
        random = self.random
        columns = "kidia:kfdia" if self.regular else random.choice(COLUMNS)
        ways = [self.plain] * 5 + [self.pieces] * 2 + [self.by_value, self.masked, self.jumping, self.nested] * 1
        ways += [self.whole] * (not self.regular) + [self.by_flag] * 2 * (depth < 2)
        way = random.choice(ways)
        return way(name, columns, depth) if way == self.by_flag else way(name, columns)

    def value(self, place):
        terms = [f"{self.random.randint(1, 9)}.25_jprb"]
        terms += [f"0.375_jprb * {name}({place})" for name in self.readable if self.random.random() < 0.6][:2]
        return " + ".join(terms + ["factor"] * (self.random.random() < 0.1))

    def loops(self, columns, levels, lines):
        across, down = (f"do {index} = {span.replace(':', ', ')}" for index, span in [("jl", columns), ("jk", levels)])
        outer, inner = (down, across) if self.random.random() < 0.8 else (across, down)
        return indented(outer, indented(inner, lines, "end do"), "end do")

    def store(self, name, columns, levels):
        if self.random.random() < 0.4:
            place = f"{columns},{levels}"
            if not self.assumed_shape and self.random.random() < 0.5:
                place = ",".join(":" if each in ("1:klon", "1:klev") else each for each in (columns, levels))
            return [f"{name}({place}) = {self.value(place)}"]
        return self.loops(columns, levels, [f"zvalue = {self.value('jl,jk')}", f"{name}(jl,jk) = zvalue"])

    def plain(self, name, columns):
        return self.store(name, columns, self.random.choice(LEVELS))

    def whole(self, name, columns):
        return [f"{name} = {self.random.randint(1, 9)}.5_jprb"]

    def pieces(self, name, columns):
        """A first or last level and then the rest, which may build on it, or on a level not yet written."""
        edge, rest, target, source = self.random.choice(
            [("1:1", "2:klev", "jk", "jk-1"), ("1:1", "1:klev-1", "jk+1", "jk"), ("1:1", "3:klev", "jk", "1")] * 2
            + [("klev:klev", "klev-1:1:-1", "jk", "jk+1"), ("klev:klev", "1:klev-1", "jk", "jk+1")]
            + [("1:1", "2:klev-1", "jk", "jk-1"), ("1:1", "klev:2:-1", "jk", "jk-1")]
        )
        carried = f" + 0.5_jprb * {name}(jl,{source})" if self.random.random() < 0.7 else ""
        parts = [
            self.store(name, columns, edge),
            self.loops(columns, rest, [f"{name}(jl,{target}) = {self.value('jl,jk')}{carried}"]),
        ]
        return parts[0] + parts[1] if self.random.random() < 0.8 else parts[1] + parts[0]

    def test(self, place):
        return f"{self.random.choice(self.readable)}({place}) > 1.75_jprb" if self.readable else "ldflag"

    def by_value(self, name, columns):
        lines = indented(f"if ({self.test('jl,jk')}) then", [f"{name}(jl,jk) = {self.value('jl,jk')}"], "end if")
        if self.random.random() < 0.6:
            lines[-1:] = indented("else", [f"{name}(jl,jk) = {self.value('jl,jk')}"], "end if")
        return self.loops(columns, "1:klev", lines)

    def masked(self, name, columns):
        if not self.readable:
            return self.plain(name, columns)
        place = f"{columns},1:klev"
        lines = indented(f"where ({self.test(place)})", [f"{name}({place}) = {self.value(place)}"], "end where")
        if self.random.random() < 0.5:
            lines[-1:] = indented("elsewhere", [f"{name}({place}) = {self.value(place)}"], "end where")
        return lines

    def jumping(self, name, columns):
        jump = "cycle" if self.regular else self.random.choice(["cycle", "exit"])
        lines = [f"if ({self.test('jl,jk')}) {jump}", f"{name}(jl,jk) = {self.value('jl,jk')}"]
        return self.loops(columns, "1:klev", self.random.sample(lines, 2))

    def by_flag(self, name, columns, depth):
        first, second = self.write(name, depth + 1), self.write(name, depth + 1)
        if self.random.random() < 0.3:
            other = self.random.choice(["case default", "case (2)"])
            cases = [*indented("case (3)", first, other), *(f"  {line}" for line in second)]
            return ["select case (klev)", *cases, "end select"]
        lines = indented("if (ldflag) then", first, "end if")
        return lines if self.random.random() < 0.4 else lines[:-1] + indented("else", second, "end if")

    def nested(self, name, columns):
        """Hand the array on to another kernel, which may be told of fewer levels than there are."""
        for callee in self.random.sample(self.earlier, len(self.earlier)):
            inputs = [each for each in self.readable if each != name]
            written = [role in ("out", "inout") for role in callee.roles]
            # A dummy that is only read may still be declared INTENT(INOUT), so it cannot be given an INTENT(IN) one.
            inputs = [each for each in inputs if self.roles.get(each, "inout") == "inout"]
            if sum(written) == 1 and len(inputs) >= len(written) - 1:
                arrays = [name if is_written else inputs.pop() for is_written in written]
                levels = self.random.choice(["klev", "klev", "klev", "max(klev-1,1)"])
                return [callee.call(f"kidia, kfdia, klon, {levels}", "ldflag", arrays, self.random)]
        return self.plain(name, columns)
