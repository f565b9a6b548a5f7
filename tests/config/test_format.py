"""What a configuration means, however it was saved."""

import codecs
from pathlib import Path

import pytest

from loki_offload import DataOffload, Dimension, FieldOffload

FORMAT_1 = Path(__file__).parent / "format_1"
YAML = """\
# temp\xe9rature
default: {role: kernel, expand: true, disable: [timer_mod]}
routines:
  driver:
    role: driver
dimensions:
  horizontal: {size: [klon], index: [jl]}
pipelines:
  offload:
    transformations: [{FieldOffload: {field_group_types: [state_type]}}]
"""
TOML = """\
# temp\xe9rature
[default]
role = 'kernel'
expand = true
disable = ['timer_mod']
[routines.driver]
role = 'driver'
[dimensions.horizontal]
size = ['klon']
index = ['jl']
[pipelines.offload]
transformations = [{FieldOffload = {field_group_types = ['state_type']}}]
"""
SAVED = {
    "clean": lambda text: text.encode(),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: codecs.BOM_UTF16_LE + text.encode("utf-16-le"),
    "utf-16 big-endian": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "utf-16 unmarked": lambda text: text.encode("utf-16-le"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "no-break spaces": lambda text: text.replace(" ", "\xa0").encode(),
    "zero-width spaces": lambda text: text.replace("role", "\u200brole").encode(),
    "latin-1": lambda text: text.encode("latin-1"),
    "latin-1 no-break spaces": lambda text: text.replace(" ", "\xa0").encode("latin-1"),
    "upper-case names": lambda text: text.replace("klon", "KLON").replace("driver", "Driver").encode(),
    "strings for lists": lambda text: text.translate({91: "", 93: ""}).encode(),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", ["a.yaml", "a.toml", "yaml.config", "toml.config"])
def test_files_as_people_save_them(work, name, saved):
    if saved == "strings for lists" and "toml" in name:
        content = TOML.replace("['", "'").replace("']", "'")
    else:
        content = SAVED[saved](TOML if "toml" in name else YAML)
    read = work.load(content, name)
    assert read.selection.default == {"role": "kernel", "expand": True, "disable": ("timer_mod",), "mode": "offload"}
    assert read.selection.routines == {"driver": {"role": "driver"}}
    assert read.dimensions == {"horizontal": Dimension("horizontal", ("jl",), ("klon",))}
    assert read.pipelines["offload"].transformations == (FieldOffload(("state_type",)),)
    assert not read.warnings


def test_yaml_words_stay_names(work):
    read = work.load("""
default: {expand: yes, strict: no, disable: [no, on, null, true], block: off, preserve_arrays: [on]}
routines: {on: {role: driver}, null: {}}
dimensions: {y: {size: no, index: null, lower: 1}}
pipelines: {off: {transformations: {FieldOffload: {offload_index: on}}}}
""", mode="off")  # fmt: skip
    assert read.selection.default == {
        "expand": True, "strict": False, "disable": ("no", "on", "null", "true"), "block": ("off",),
        "preserve_arrays": ["on"], "mode": "off",
    }  # fmt: skip
    assert list(read.selection.routines) == ["on", "null"]
    assert read.dimensions["y"] == Dimension("y", ("null",), ("no",), ("1",))
    assert read.pipelines["off"].transformations[0].offload_index == "on"


def test_anchors_and_merge_keys(work):
    read = work.load("""
x-driver: &driver {role: driver, block: &quiet [a, b]}
routines:
  one: *driver
  two: {<<: *driver, block: [c], ignore: *quiet}
""", mode="")  # fmt: skip
    assert read.selection.routines == {
        "one": {"role": "driver", "block": ("a", "b")},
        "two": {"role": "driver", "block": ("c",), "ignore": ("a", "b")},
    }


def test_version_1_stays_readable(work):
    read = work.load(name=FORMAT_1 / "site.yaml")
    assert read.selection.default == {
        "role": "kernel", "expand": True, "strict": True, "replicate": True, "enable_imports": True, "mode": "offload",
        "disable": ("timer_mod", "gstats"), "block": ("dr_hook",), "ignore": ("parkind1",),
    }  # fmt: skip
    assert read.selection.routines == {
        "driver": {"role": "driver", "lib": "physics"},
        "radiation_mod#step": {"role": "driver", "options": {"DataOffload": {"present_on_device": True}}},
    }
    horizontal = Dimension("horizontal", ("jl",), ("klon", "nproma", "kdim%klon"), ("kidia",), ("kfdia",))
    fields, data, columns = read.pipelines["offload"].transformations
    assert fields == FieldOffload(("state_type", "flux_type"), "dev_", "jblk")
    assert data == DataOffload(remove_openmp=True)
    assert (columns.classname, columns.settings.timeout) == ("SCCVectorPipeline", 30)
    assert columns.options == {"horizontal": "%dimensions.horizontal%", "trim_vector_sections": True}
    assert (read.dimensions["horizontal"], columns.settings.dimensions["horizontal"]["size"]) == (horizontal, "KLON")
    assert (read.pipelines["offload"].directive, read.writer.suffix) == ("openmp", ".F90")
    assert read.frontend_for(Path("common/PARKIND1.F90")).preprocess is True
    assert read.frontend_for(Path("common/other.F90")).preprocess is None
    assert [path.name for path in read.files] == ["site.yaml", "base.toml", "radiation.yaml"]


def test_later_bases_win_and_routines_merge_in_any_case(work):
    work.write({
        "sub/a.yaml": "default: {expand: true, block: [a]}\nroutines: {DRIVER: {role: driver}}",
        "sub/b.yaml": "extends: a.yaml\ndefault: {block: [b]}",
        "c.toml": "default.block = ['c']\nroutines.Driver.lib = 'x'",
    })  # fmt: skip
    read = work.load("extends: [sub/b.yaml, c.toml]\ndefault:\n", mode="")
    assert read.selection.default == {"expand": True, "block": ("c",)}
    assert read.selection.routines == {"driver": {"role": "driver", "lib": "x"}}


def test_a_bundled_configuration_is_found_by_name(work):
    read = work.load("extends: cloudsc.yaml\nroutines: {mine: {role: driver}}")
    assert {"cloudsc_driver_field", "mine"} <= set(read.selection.routines)


def test_a_per_kernel_file_changes_one_routine(work):
    work.write({
        "config.yaml": work.config + "kernels: kernels/*.yaml\n",
        "kernels/SECOND.yaml": "role: driver\noptions: {DataOffload: {present_on_device: true}}\n",
        "src/second.F90": work.driver.replace("driver", "second"),
    })  # fmt: skip
    assert work.convert().status == 0
    assert "!$acc data copy(pt)" in Path("out/driver.offload.F90").read_text()
    assert "!$acc data present(pt)" in Path("out/second.offload.F90").read_text()


def test_options_of_a_routine_add_to_those_of_default(work):
    read = work.load("""
default: {options: {Data: {remove_openmp: true}}}
routines: {driver: {options: {Data: {present_on_device: true}, ModuleWrap: {module_suffix: _m}}}}
transformations: {Data: {classname: DataOffload}}
pipelines: {offload: [Data]}
""")
    options = read.selection.keys_for("driver")["options"]
    assert options == {"DataOffload": {"remove_openmp": True, "present_on_device": True}}


def test_multipipeline_builds_the_pipelines_of_the_drivers(work):
    text = "routines: {a: {role: driver, mode: one}}\npipelines: {one: [Idem], unused: [Nonsense]}"
    assert list(work.load(text, mode="idem", multipipeline=True).pipelines) == ["one"]


def test_options_reach_a_pass_inside_a_registered_pipeline(work):
    text = "routines: {driver: {options: {DataOffload: {present_on_device: true}}}}\npipelines: {offload: offload}"
    assert work.load(text).selection.routines["driver"]["options"] == {"DataOffload": {"present_on_device": True}}
