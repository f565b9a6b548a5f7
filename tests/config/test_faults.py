"""Each fault of a configuration gets its line, its cause and the way out."""

import pytest

PIPELINE = "pipelines:\n  offload:\n    transformations:\n"
STEP = "[transformations.Data]\nmodule = 'loki.transformations'\nclassname = 'DataOffloadTransformation'\n"
USES_STEP = "[pipelines.offload]\ntransformations = ['Data']\n"
MIXED = PIPELINE + "      - PragmaModel: {directive: openacc}\n    directive: omp-gpu"
LAUGHS = "x-0: &a0 [a, a, a, a, a, a, a, a, a, a]\n" + "".join(
    f"x-{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]\n" for n in range(1, 12)
)
DEEP_ALIASES = "x-0: &a0 [a]\n" + "".join(f"x-{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 2000))
# The file, its text, and the code, line:column and part of the help of its one error.
FAULTS = [
    ("a.yaml", "defualt: {}", "unknown-key", "1:1", "`default`"),
    ("a.yaml", "default:\n  expnad: true", "unknown-key", "2:3", "`expand`"),
    ("a.yaml", "default:\n  colour: red", "unknown-key", "2:3", "choose from"),
    ("a.toml", "[routines.a]\n  rol = 'driver'", "unknown-key", "2:3", "`role`"),
    ("a.toml", "[dimensions.h]\nsize = 'n'\nindx = 'i'", "unknown-key", "3:1", "`index`"),
    ("a.toml", "[transformations.Unused]\nmodul = 'm'", "unknown-key", "2:1", "`module`"),
    ("a.yaml", "pipelines: {offload: {transformatons: []}}", "unknown-key", "1:23", "`transformations`"),
    ("a.yaml", "routines: {a: {role: drvier}}", "bad-option", "1:22", "`driver`"),
    ("a.yaml", PIPELINE + "      - DataOfload", "unknown-pass", "4:9", "`DataOffload`"),
    ("a.toml", STEP + "[pipelines.offload]\ntransformations = [\n  'Dta']", "unknown-pass", "6:3", "`Data`"),
    ("a.yaml", "default: {options: {DataOfload: {}}}", "unknown-pass", "1:21", "`DataOffload`"),
    ("a.yaml", PIPELINE + "      - DataOffload: {remove_opnmp: true}", "unknown-option", "4:23", "`remove_openmp`"),
    ("a.toml", STEP + "options = { a.b = 1 }\n" + USES_STEP, "unknown-option", "4:13", "`remove_openmp`"),
    ("a.yaml", "pipelines: {ofload: [Idem]}", "unknown-mode", "1:1", "`ofload`"),
    ("a.yaml", PIPELINE + "      - DataOffload: {assume_deviceptr: true}", "bad-option", "4:41", "passes"),
    ("a.yaml", PIPELINE + "      - FieldOffload: {devptr_prefix: 'a; stop'}", "bad-option", "4:39", "passes"),
    ("a.yaml", PIPELINE + "      - PragmaModel: {directive: openac}", "bad-option", "4:34", "`openacc`"),
    ("a.yaml", "dimensions: {h: {size: 'n); stop !'}}", "bad-option", "1:24", "correct"),
    ("a.yaml", "dimensions: {h: {size: 'n, m'}}", "bad-option", "1:24", "correct"),
    ("a.yaml", "dimensions: {h: {lower: a, bounds: [a, b]}}", "bad-option", "1:36", "correct"),
    ("a.yaml", "transformations: {FileWriteTransformation: {options: {suffix: /../x}}}", "bad-option", "1:63", "corr"),
    ("a.yaml", MIXED, "mixed-directives", "4:9", "same"),
    ("a.yaml", "loki: {timeout: 0}", "bad-option", "1:17", "correct"),
    ("a.yaml", "frontend_args: {a: {defines: ['1x']}}", "bad-option", "1:30", "correct"),
    ("a.yaml", "frontend_args: {a: {frontend: OMNI}}", "unsupported-flag", "1:31", "`FP`"),
    ("a.yaml", "default: {expand: 1}", "wrong-type", "1:19", "true or false"),
    ("a.toml", "[default]\nexpand = 'true'", "wrong-type", "2:10", "without quotes"),
    ("a.toml", "[default]\ndisable = [\n 'a',\n 3]", "wrong-type", "4:2", "a name"),
    ("a.toml", "[[routines]]\nrole = 'driver'", "wrong-type", "1:3", "key = value"),
    ("a.yaml", "routines: [driver]", "wrong-type", "1:11", "key: value"),
    ("a.yaml", "dimensions: {h: {bounds: [a]}}", "wrong-type", "1:26", "a list of 2"),
    ("a.yaml", PIPELINE + "      - Idem:\n        x: 1", "wrong-type", "4:9", "indent options"),
    ("a.yaml", "- a", "wrong-type", "1:1", "sections"),
    ("a.yaml", "extends: {a: b}", "wrong-type", "1:10", "path"),
    ("a.yaml", "default:\n  role: kernel\n  role: driver", "duplicate-key", "3:3", "keep one"),
    ("a.yaml", "routines:\n  a: {}\n  A: {}", "duplicate-key", "3:3", "keep one"),
    ("a.toml", "[default]\nrole = 'a'\nrole = 'b'", "duplicate-key", "3:1", "keep one"),
    ("a.toml", "[routines.a]\n[routines.a]", "duplicate-key", "2:2", "keep one"),
    ("a.yaml", "default:\n\trole: kernel", "config-tab", "2:1", "spaces"),
    ("a.yaml", "default:\n  role: kernel\n  \texpand: true", "config-tab", "3:3", "spaces"),
    ("a.yaml", "x-a: !!python/object/apply:os.getcwd []", "config-tag", "1:6", "`module`"),
    ("a.yaml", "default: {disable: [*%update_view]}", "config-syntax", "1:22", "quotes"),
    ("a.yaml", "default: {disable: [*_mod]}", "config-syntax", "1:21", "quotes"),
    ("a.yaml", "x-a: %dimensions.h%", "config-syntax", "1:6", "quotes"),
    ("a.yaml", "```yaml\ndefault: {}\n```", "config-syntax", "1:1", "Markdown fence"),
    ("a.yaml", "default: {}\n---\nroutines: {}", "config-syntax", "3:1", "`---`"),
    ("a.toml", "[default]\nrole = kernel", "config-syntax", "2:8", "quotes"),
    ("a.yaml", b"\xff\xfea\x00b", "config-syntax", "1:1", "UTF-8"),
    ("a.yaml", "version: 2", "config-version", "1:10", "upgrade"),
    ("a.yaml", "extends: confg.yaml", "missing-config", "1:10", "`config.yaml`"),
    ("a.yaml", "kernels: nowhere/*.yaml", "missing-config", "1:10", "path"),
    ("a.yaml", "extends: ./a.yaml", "extends-cycle", "1:10", "share"),
    ("a.yaml", "x-a: &a [*a]", "config-limit", "1:10", "aliases"),
    ("a.yaml", LAUGHS, "config-limit", "5:26", "aliases"),
    ("a.yaml", DEEP_ALIASES, "config-limit", "50:13", "aliases"),
    ("a.yaml", "x-a: " + "[" * 5000, "config-limit", "1:56", "flatten"),
    ("a.toml", "a = " + "[" * 5000, "config-limit", "1:55", "flatten"),
    ("a.toml", "a" + ".a" * 5000 + " = 1", "config-limit", "1:101", "flatten"),
    ("a.yaml", "#" * (1 << 21), "config-limit", "1:1", "right file"),
]


@pytest.mark.parametrize(("name", "text", "code", "place", "way_out"), FAULTS, ids=[fault[2] for fault in FAULTS])
def test_fault(work, name, text, code, place, way_out):
    (error,) = work.errors(text, name, mode="offload" if "pipelines" in str(text) else "")
    assert (error.code, str(error.location)) == (code, f"{name}:{place}")
    assert way_out in error.help


def test_a_cycle_names_its_files(work):
    work.write({"b.toml": "\nextends = 'config.yaml'"})
    (error,) = work.errors("extends: b.toml")
    assert str(error.location) == "b.toml:2:11"
    assert "config.yaml -> b.toml -> config.yaml" in error.message


def test_a_long_chain_of_bases_is_refused(work):
    work.write({f"{n}.yaml": f"extends: {n + 1}.yaml" for n in range(60)})
    assert [error.code for error in work.errors("extends: 0.yaml")] == ["config-limit"]


def test_a_mode_must_fit_a_file_name(work):
    assert [error.code for error in work.errors("pipelines: {'../a b': []}", mode="../a b")] == ["bad-option"]


def test_all_faults_are_reported_before_sources_are_looked_at(work):
    work.write(
        {"config.yaml": "default: {rol: kernel}\nroutines: 3\n" + PIPELINE + "      - Idm\n      - Idem: {a: 1}"}
    )
    run = work.convert(source="missing")
    places = [line.split(": ")[0] for line in run.err.splitlines() if "error[" in line]
    assert (run.status, places) == (1, [f"config.yaml:{place}" for place in ("1:11", "2:11", "6:9", "7:16")])
    assert not work.listing()


def test_keys_that_loki_ignores_only_warn_and_once(work):
    routines = "[routines.a]\nreal_kind = 'JWRB'\n[routines.b]\nreal_kind = 'JWRB'\n"
    read = work.load(routines + STEP + "options = {claw_data_offload = false}\n" + USES_STEP, "a.toml")
    assert [(each.code, each.location.line) for each in read.warnings] == [("ignored-key", 2), ("ignored-key", 8)]


def test_a_misspelt_routine_points_at_the_configuration(work):
    work.write({"config.yaml": work.config.replace("  driver:", "  drivr:")})
    run = work.convert()
    assert run.status == 1
    assert "config.yaml:3:3: error[missing-routine]" in run.err
    assert "did you mean `driver`?" in run.err


def test_option_values_keep_their_places_for_later_messages(work):
    read = work.load(PIPELINE + "      - FieldOffload:\n          field_group_types: [a, State_Typ]")
    assert str(read.selection.locations["field_group_types=state_typ"]) == "config.yaml:5:34"


def test_tabs_that_indent_nothing_are_blanks(work):
    clean = work.config.replace("{role: driver}", "{role: 'driver'}") + "x-note: 'a\tb'\n"
    tabbed = clean.replace(": ", ":\t").replace("\n", "\t\n") + "\t# the end\n\t\n"
    tree = work.load(tabbed).tree.plain()
    assert (tree, tree["x-note"]) == (work.load(clean).tree.plain(), "a\tb")


def test_a_colon_without_its_space(work):
    (error,) = work.errors(work.config.replace("role: driver", "role:driver"))
    assert (error.location.line, error.help) == (3, "put a space after `role:`")


def test_the_keys_of_an_unused_pipeline_are_checked(work):
    (error,) = work.errors(work.config + "  other: {transformatoins: [Idem]}\n")
    assert (error.location.line, error.help) == (7, "did you mean `transformations`?")
