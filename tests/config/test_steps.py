"""Which pass a step selects, and how options reach it."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from loki_offload import DataOffload, Dimension, Idem, LokiStep, PragmaModel

PLUG_IN = '''\
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from loki_offload import DataOffload, Dimension, Idem, Transformation
from loki_offload.fortran import insert_after


@dataclass(frozen=True)
class Stamp(Transformation):
    """Put a comment in each kernel."""

    text: str = "stamped"

    def transform_kernel(self, kernel, context):
        yield insert_after(kernel.header, [f"! {self.text}"])


@dataclass(frozen=True)
class Typed(Transformation):
    size: int
    share: float = 1.0
    either: str | int | None = None
    names: frozenset[str] = frozenset()
    limits: Mapping[str, int] = field(default_factory=dict)
    file: Path | None = None
    along: Dimension | None = None
    across: tuple[Dimension, ...] = ()


@dataclass(frozen=True)
class Broken(Transformation):
    def transform_kernel(self, kernel, context):
        return 1 / 0


both = Idem() | DataOffload()
number = 3
'''
LOKI_PLUG_IN = """\
try:
    from loki import Transformation
except ImportError:
    Transformation = object

class Theirs(Transformation):
    pass
"""


def using(entry):
    dimensions = "dimensions: {h: {size: n}, v: {size: m}}"
    routines = "default: {role: kernel, expand: true}\nroutines: {driver: {role: driver}}"
    return f"transformations: {{Step: {{{entry}}}}}\npipelines: {{offload: [Step]}}\n{dimensions}\n{routines}"


@pytest.fixture
def step(work):
    work.write({"site/my_passes.py": PLUG_IN})
    return lambda entry, **request: work.load(using(entry), **request).pipelines["offload"].transformations[0]


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ("module: loki.transformations, classname: IdemTransformation", Idem()),
        ("module: loki.transformations.data_offload, classname: DataOffloadTransformation", DataOffload()),
        ("classname: PragmaModelTransformation, options: {directive: omp-gpu}", PragmaModel("omp-gpu")),
        ("module: loki_offload.transformations.idem, classname: Idem", Idem()),
    ],
)
def test_our_passes_are_selected(step, entry, expected):
    assert step(entry) == expected


@pytest.mark.parametrize(
    "entry",
    [
        "module: loki.transformations, classname: DataOffloadTransformation, engine: loki",
        "classname: DataOffloadTransformation, engine: loki",
        "module: loki.transformations, classname: ModuleWrapTransformation",
    ],
)
def test_the_rest_stay_lokis(step, entry):
    made = step(entry, loki_python="python3", headers=(Path("h.F90"),))
    assert isinstance(made, LokiStep)
    assert (made.module, made.settings.python) == ("loki.transformations", "python3")
    assert made.settings.headers == (Path("h.F90"),)


def test_engine_native_selects_ours_for_any_of_lokis_names(step):
    made = step("module: loki.transformations, classname: ModuleWrapTransformation, engine: native")
    assert type(made).__name__ == "ModuleWrap"


def test_a_users_loki_pass_is_recognised_without_importing_loki(work):
    work.write({"site/theirs.py": LOKI_PLUG_IN, "config.yaml": using("module: theirs, classname: Theirs, path: site")})
    script = """
import sys, pathlib
from loki_offload.scheduler.config import load_configuration
from loki_offload.scheduler.request import Request
read = load_configuration(Request(pathlib.Path("config.yaml"), "offload"))
print(type(read.pipelines["offload"].transformations[0]).__name__, "loki" in sys.modules, *read.files)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert run.stdout.split() == ["LokiStep", "False", "config.yaml", "site/theirs.py"]


def test_steps_of_other_pipelines_are_not_loaded(work):
    work.write({"explodes.py": "raise SystemExit"})
    read = work.load(
        work.config + "  other: [X]\ntransformations: {X: {module: explodes, options: {a: '%dimensions.x%'}}}"
    )
    assert list(read.pipelines) == ["offload"]


def test_a_plug_in_by_module_runs(work, step):
    step("module: my_passes, classname: Stamp, path: site, options: {text: hello}")
    assert work.convert().status == 0
    assert "! hello" in Path("out/warm.offload.F90").read_text()
    assert Path("site/my_passes.py").absolute() in work.load().files


def test_a_plug_in_by_entry_point_is_listed_and_runs(work, monkeypatch):
    work.write({
        "site/my_passes.py": PLUG_IN,
        "site/mine-1.dist-info/METADATA": "Name: mine\nVersion: 1\n",
        "site/mine-1.dist-info/entry_points.txt": "[loki_offload.passes]\nStamp = my_passes:Stamp\nGone = gone:Gone\n",
        "config.yaml": work.config.replace("[DataOffload]", "[{Stamp: {text: hello}}]"),
    })  # fmt: skip
    monkeypatch.syspath_prepend(Path("site").absolute())
    assert work.convert().status == 0
    assert "! hello" in Path("out/warm.offload.F90").read_text()
    listing = work.run("passes")
    assert "Stamp\n  Put a comment in each kernel.\n    text" in listing.out
    assert "warning[bad-plug-in]: cannot load `Gone`" in listing.err


def test_a_ready_pipeline_is_a_step(step):
    assert list(step("module: my_passes, classname: both, path: site").transformations) == [Idem(), DataOffload()]


def test_options_follow_the_type_hints(step):
    made = step(
        "module: my_passes, classname: Typed, path: site, options: {size: 4, share: 2, either: 7, names: no, "
        "limits: {a: 1}, file: x.txt, along: '%dimensions.h%', across: '%dimensions.h%, %dimensions.v%'}"
    )
    h, v = Dimension("h", sizes=("n",)), Dimension("v", sizes=("m",))
    assert made == type(made)(4, 2.0, 7, frozenset({"no"}), {"a": 1}, Path("x.txt"), h, (h, v))


@pytest.mark.parametrize(
    ("entry", "code", "words"),
    [
        ("module: my_passes, classname: Typed", "missing-option", "`size`"),
        ("module: my_passes, classname: Typed, options: {size: true}", "wrong-type", "whole number"),
        (
            "module: my_passes, classname: Typed, options: {size: 1, along: '%dimensions.x%'}",
            "unknown-dimension",
            "`h`",
        ),
        ("module: loki.transformations, options: {a: '%dimensions.hh%'}", "unknown-dimension", "`h`"),
        ("module: my_passes, classname: Stmp", "unknown-pass", "`Stamp`"),
        ("module: my_passes, classname: number", "bad-plug-in", "is not a pass"),
        ("module: absent", "bad-plug-in", "`path`"),
        ("module: explodes", "bad-plug-in", "explodes.py:2"),
    ],
)
def test_faults_of_plug_ins(work, entry, code, words):
    work.write({"site/my_passes.py": PLUG_IN, "site/explodes.py": "\n1 / 0"})
    (error,) = work.errors(using(f"{entry}, path: site"))
    assert (error.code, error.location.line) == (code, 1)
    assert words in str(error)


def test_a_pass_that_crashes_gives_no_traceback_unless_asked(work, step):
    step("module: my_passes, classname: Broken, path: site")
    run = work.convert()
    assert (run.status, "Traceback" in run.err, work.listing()) == (1, False, [])
    assert "error[internal-error]: ZeroDivisionError" in run.err
    assert "my_passes.py" in run.err
    assert "Traceback" in work.run("--debug", "convert", "-c", "config.yaml", "-m", "offload", "-s", "src").err


def test_a_users_own_item_key_warns_and_is_kept(work):
    work.write({"site/my_passes.py": PLUG_IN})
    text = using("module: my_passes, classname: Stamp, path: site").replace("role: driver", "colour: red")
    read = work.load(text)
    assert read.selection.routines["driver"] == {"colour": "red"}
    assert [each.code for each in read.warnings] == ["ignored-key"]


def test_a_loki_step_takes_no_options_for_one_routine(work):
    text = using("module: loki.transformations").replace("role: driver", "options: {Step: {a: 1}}")
    assert [error.code for error in work.errors(text)] == ["bad-option"]


@pytest.mark.parametrize("mode", ["offload", ""])
def test_a_key_that_a_loki_pass_might_read_warns_in_every_mode(work, mode):
    text = using("module: loki.transformations").replace("role: driver", "colour: red")
    assert [each.code for each in work.load(text, mode=mode).warnings] == ["ignored-key"]


DIMENSIONED = """\
from dataclasses import dataclass
from loki_offload import Dimension, Transformation

@dataclass(frozen=True)
class Over(Transformation):
    along: Dimension
"""


@pytest.mark.parametrize("spelling", ["%dimensions.h%", "%dimensions.H%", "%Dimensions.H%"])
def test_a_dimension_is_named_in_any_case(work, step, spelling):
    work.write({"over.py": DIMENSIONED})
    assert step(f"module: over, path: ., classname: Over, options: {{along: '{spelling}'}}").along.name == "h"


@pytest.mark.parametrize("differing", ["my_passes.py", "words.py"])
def test_a_second_configuration_gets_the_modules_of_its_own_folder(work, differing):
    plug_in = PLUG_IN.replace('"stamped"', '"one " + WORD').replace(
        "import Path", "import Path\nfrom words import WORD"
    )
    files = {"my_passes.py": plug_in, "words.py": "WORD = 'one'"}
    work.write({f"{folder}/{name}": text for folder in "ab" for name, text in files.items()})
    work.write({f"b/{differing}": re.sub(r"\bone", "two", files[differing])})
    loaded = [work.load(using(f"module: my_passes, classname: Stamp, path: {folder}")) for folder in "aba"]
    texts = [each.pipelines["offload"].transformations[0].text for each in loaded]
    assert texts == ["one one", "two one" if differing == "my_passes.py" else "one two", "one one"]


WITH_HELPER = PLUG_IN.replace("import Path", "import Path\nfrom helpers import words")


@pytest.mark.parametrize("engine", ["native", "loki"])
@pytest.mark.parametrize("differing", ["my_passes", "helpers.words", "helpers.more"])
def test_two_modules_of_one_name_are_refused_unless_they_are_alike(work, engine, differing):
    entry = f"module: my_passes, classname: Stamp, engine: {engine}, path: "
    config = using(f"{entry}a}}, Other: {{{entry}b").replace("[Step]", "[Step, Other]")
    files = {"my_passes": WITH_HELPER, "helpers.words": "from .more import WORD", "helpers.more": "WORD = 1"}
    places = {(folder, name): f"{folder}/{name.replace('.', '/')}.py" for folder in "ab" for name in files}
    work.write({place: files[name] for (_, name), place in places.items()})
    loaded = work.load(config)
    assert len(loaded.pipelines["offload"].transformations) == 2
    assert Path(places["b", differing]).absolute() in {each.absolute() for each in loaded.files}
    work.write({places["b", differing]: f"{files[differing]}\nOTHER = 2"})
    (error,) = work.errors(config)
    assert (error.code, f"different modules named `{differing}`" in error.message) == ("bad-plug-in", True)


def test_a_namesake_that_no_step_imports_changes_nothing(work):
    work.write({"a/mine.py": WITH_HELPER, "a/helpers.py": "words = 1", "b/theirs.py": PLUG_IN, "b/helpers.py": ""})
    mine, theirs = "module: mine, classname: Stamp, path: a", "module: theirs, classname: Stamp, path: b"
    config = using(f"{mine}}}, Again: {{{mine}}}, Other: {{{theirs}").replace("[Step]", "[Step, Other, Again]")
    for _ in "first", "second":
        first, _, last = work.load(config).pipelines["offload"].transformations
        assert type(first) is type(last)


def test_options_for_one_routine_do_not_reach_another_class_of_that_name(work):
    work.write({"mine.py": PLUG_IN, "theirs.py": PLUG_IN})
    entry = "classname: Stamp, path: ., module: "
    config = using(f"{entry}mine}}, Other: {{{entry}theirs").replace("[Step]", "[Step, Other]")
    (error,) = work.errors(config.replace("role: driver", "role: driver, options: {Step: {text: own}}"))
    assert (error.code, "both named `Stamp`" in error.message) == ("bad-option", True)
