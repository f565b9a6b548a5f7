"""The routines and modules of one case while it is drawn, and their text."""

import re
from dataclasses import dataclass, field
from enum import IntEnum
from textwrap import dedent

# What a kernel may take, in the order of its arguments. It gets those that it names.
DUMMIES = {
    "kidia": "integer, intent(in) :: kidia",
    "kfdia": "integer, intent(in) :: kfdia",
    "klon": "integer, intent(in) :: klon",
    "klev": "integer, intent(in) :: klev",
    "kopt": "integer, intent(in) :: kopt",
    "ldflag": "logical, intent(in) :: ldflag",
    "pt": "real(wp), intent(in) :: pt(klon, klev)",
    "pq": "real(wp), intent(inout) :: pq(klon, klev)",
    "ps": "real(wp), intent(inout) :: ps(klon)",
    "kn": "integer, intent(inout) :: kn(klon)",
    "pb": "real(wp), intent(inout) :: pb",
    "total": "real(wp), intent(inout) :: total",
}
_OPENS = re.compile(
    r"(\w+: )?(do\b|if .* then$|select |block$|associate |type(,| ::)|interface\b|module (?!procedure)|else|case\b"
    r"|contains|(pure |elemental )?(subroutine|function) |where \((?!.* = ))"
)
_CLOSES = re.compile(r"end\b|else|case\b|contains")


class Dependence(IntEnum):
    """The widest dependence that was built in. It decides what the tool may say."""

    NONE = 0
    COLUMNS = 1  # a warning
    BLOCKS = 2  # a refusal too


def words(lines):
    return set(re.findall(r"[a-z]\w*", "\n".join(lines).lower()))


@dataclass
class Routine:
    name: str
    host: "Routine | None" = None
    arguments: list[str] = field(default_factory=list)
    declarations: dict[str, None] = field(default_factory=dict)
    body: list[str] = field(default_factory=list)
    internal: list["Routine"] = field(default_factory=list)

    def declare(self, *lines):
        self.declarations.update(dict.fromkeys(lines))

    def lines(self):
        inner = [line for routine in self.internal for line in routine.lines()]
        header = f"subroutine {self.name}({', '.join(self.arguments)})"
        contained = ["contains", *inner] if inner else []
        entities = {}
        for kind, _, entity in (line.partition(" :: ") for line in self.declarations):
            entities.setdefault(kind, []).append(entity)
        declarations = [f"{kind} :: {', '.join(names)}" for kind, names in entities.items()]
        return [header, *declarations, *self.body, *contained, f"end subroutine {self.name}"]


@dataclass
class Draft:
    """`cuts` say, by the path of a piece, whether to "drop" it, "unwrap" it or keep its expressions "plain"."""

    seed: int
    cuts: dict[str, str]
    driver: Routine = field(default_factory=lambda: Routine("driver"))
    settings: dict[str, None] = field(default_factory=dict)
    specification: dict[str, None] = field(default_factory=dict)
    procedures: dict[str, None] = field(default_factory=dict)
    before: dict[str, None] = field(default_factory=dict)
    after: dict[str, None] = field(default_factory=dict)
    pieces: dict[str, str] = field(default_factory=dict)
    dependence: Dependence = Dependence.NONE
    numbered: int = 0

    def number(self):
        """A number for a label or a name that nothing else in the case has."""
        self.numbered += 1
        return self.numbered

    def define(self, procedure="", specification=""):
        """Add to the module of the kernels, once."""
        self.procedures[dedent(procedure).strip()] = None
        self.specification[dedent(specification).strip()] = None

    def files(self, tag):
        """The sources in build order. Modules and routines end in the tag, so that many cases fit in a program."""
        settings = ["module settings", "use kinds", "implicit none", *self.settings, "end module settings"]
        uses = ["use kinds", *(["use settings"] if self.settings else [])]
        kernels = ["module kernels", *uses, "implicit none", *self.specification, "contains", *self.procedures]
        drivers = ["module drivers", *uses, "use kernels", "implicit none", "contains", *self.driver.lines()]
        texts = {"settings": settings} if self.settings else {}
        texts |= {"kernels": [*kernels, "end module kernels"], "drivers": [*drivers, "end module drivers"]}
        routines = re.findall(r"end (?:subroutine|function) (\w+)", "\n".join([*kernels, *drivers]))
        tagged = re.compile(rf"\b({'|'.join([*texts, *routines])})\b")
        files = {f"{name}_{tag}.F90": _laid_out(tagged.sub(rf"\1_{tag}", "\n".join(texts[name]))) for name in texts}
        # Results pass between files in another way than within one, which is cheaper.
        return files if self.seed % 5 < 2 else {f"case_{tag}.F90": "".join(files.values())}


def _laid_out(text):
    depth, lines = 0, []
    for line in filter(None, map(str.strip, text.splitlines())):
        depth -= bool(_CLOSES.match(line))
        rest = "  " * depth + line
        while len(rest) > 118:
            cut = rest.rindex(" ", 0, 116)
            lines.append(f"{rest[:cut]} &")
            rest = "  " * (depth + 2) + rest[cut + 1 :]
        lines.append(rest)
        depth += bool(_OPENS.match(line))
    return "\n".join(lines) + "\n"
