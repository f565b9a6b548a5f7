"""A program written against a release keeps working. Run as a script, this lists the public names of a new one."""

import inspect
from importlib import import_module
from pathlib import Path

import pytest

MODULES = (
    "", ".fortran", ".analysis", ".directives", ".passes", ".diagnostics", ".transformations.field_api", ".loki_bridge",
    ".cli",
)  # fmt: skip


def parameters(value):
    """As in `a b= * c`, where `=` marks what can be left out."""
    try:
        found = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):
        return []
    kinds = inspect.Parameter
    spelt = {each: each.name + "=" * (each.default is not each.empty) for each in found}
    by_name = [spelt[each] for each in found if each.kind is kinds.KEYWORD_ONLY]
    by_place = [spelt[each] for each in found if each.kind <= kinds.POSITIONAL_OR_KEYWORD]
    return by_place + ["*"] * bool(by_name) + by_name


def public_names():
    for suffix in MODULES:
        module = import_module(f"loki_offload{suffix}")
        own = (name for name, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__)
        for name in getattr(module, "__all__", None) or [name for name in own if name[0] != "_"]:
            value = getattr(module, name)
            yield f"{suffix}:{name}", parameters(value)
            for base in value.__mro__[::-1] if inspect.isclass(value) else ():
                members = [*vars(base), *vars(base).get("__annotations__", ())]
                for member in members if base.__module__.startswith("loki_offload") else ():
                    if member[0] != "_":
                        method = getattr(value, member, None)
                        yield f"{suffix}:{name}.{member}", parameters(method) if inspect.isroutine(method) else []


def still_takes(old, new):
    def by_place(listed):
        return [each.rstrip("=") for each in listed[: [*listed, "*"].index("*")]]

    needed = {each for each in new if each[-1] not in "=*"}
    is_known = all(each.rstrip("=") in {own.rstrip("=") for own in new} for each in old if each != "*")
    return is_known and by_place(new)[: len(by_place(old))] == by_place(old) and needed <= set(old)


@pytest.mark.parametrize("release", sorted(Path(__file__).with_name("released").iterdir()), ids=lambda path: path.stem)
def test_released_names_take_the_same_arguments(release):
    now = dict(public_names())
    released = (line.split() for line in release.read_text().splitlines())
    assert [name for name, *old in released if name not in now or not still_takes(old, now[name])] == []


@pytest.mark.parametrize("new", ["a", "b= a", "a b", "a * b=", "a b= c"])
def test_the_check_sees_a_break(new):
    assert not still_takes(["a", "b="], new.split())


if __name__ == "__main__":
    for name, listed in sorted(dict(public_names()).items()):
        print(name, *listed)
