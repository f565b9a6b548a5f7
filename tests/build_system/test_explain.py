import json
import re
import shutil
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

from loki_offload.cli import main
from loki_offload.explanation.formulas import extent, product, value_of
from support import read_files, require, run_fortran

EXAMPLE = Path(__file__).parents[2] / "examples" / "column_physics"
FIELDS = ["-c", str(EXAMPLE / "fields.yaml"), "-m", "offload", "-s", str(EXAMPLE / "src")]
ATTACK = "</code></samp><script>document.title='taken'</script><img src=x> & \x1b[31m"
DRIVER = """\
module kinds
#ifdef SINGLE
  integer, parameter :: wp = selected_real_kind(6, 37)
#else
  integer, parameter :: wp = kind(1.d0)
#endif
  integer, parameter :: species = 2 + 1
  type settings
    logical(1) :: on
    real(8) :: rates(2)
  end type
end module
subroutine driver(n, nb, s, a, b, c, mask)
  use kinds
  integer :: n, nb, ibl
  type(settings) :: s
  real(wp) :: a(n, 0:species, nb), b(n, nb)
  real :: c(n, nb)
  integer(selected_int_kind(4)) :: mask(n, nb)
  !$loki data
  do ibl = 1, nb
    call kernel(n, s, a(:, :, ibl), b(:, ibl), c(:, ibl), mask(:, ibl))
  end do
  !$loki end data
end
"""
KERNEL = f"""\
subroutine kernel(n, s, a, b, c, mask)
  use kinds
  integer :: n
  type(settings) :: s
  real(wp) :: a(n, 0:species), b(n)
  real :: c(n)
  integer*2 :: mask(n)
  call inner(n, a, b)
  if (s%on) c(1) = mask(1)
end
subroutine inner(n, a, b)
  use kinds
  integer :: n
  real(wp) :: a(n, 0:species), b(n)
  b(:) = a(:, 0) ! {ATTACK}
end
"""


@pytest.fixture
def arrays(tmp_path):
    (tmp_path / "driver.F90").write_text(DRIVER)
    (tmp_path / "ker<b>nel.F90").write_bytes(KERNEL.encode() + b"! caf\xe9\n")
    (tmp_path / "config.yaml").write_text(
        "default: {role: kernel, expand: true}\nroutines: {driver: {role: driver}}\npipelines:\n"
        "  idem: [Idem]\n  acc: [DataOffload]\n  omp: {transformations: [DataOffload], directive: openmp}\n"
    )
    return ["-c", str(tmp_path / "config.yaml"), "-s", str(tmp_path), "-m", "acc"]


def report(capsys, *arguments):
    assert main(["explain", "--format", "json", *arguments]) == 0
    return json.loads(capsys.readouterr().out)


def rows(data):
    return {array["name"]: array for region in data["regions"] for array in region["arrays"]}


@pytest.mark.parametrize("promise", ["", "padding: undefined, "])
def test_it_predicts_the_bytes_that_the_example_moves(tmp_path, capsys, promise):
    config = (EXAMPLE / "fields.yaml").read_text().replace("FieldOffload: {", "FieldOffload: {" + promise)
    shutil.copy(EXAMPLE / "common.yaml", tmp_path)
    (tmp_path / "fields.yaml").write_text(config)
    options = [*FIELDS, "-c", str(tmp_path / "fields.yaml")]
    assert main(["convert", *options, "-b", str(tmp_path / "out")]) == 0
    files = read_files(EXAMPLE / "src")
    files |= {name.replace(".offload", ""): text for name, text in read_files(tmp_path / "out").items()}
    for columns, nproma, levels, steps in [(100, 16, 30, 1), (64, 16, 7, 3)]:
        run = run_fortran(files, args=["field", columns, nproma, levels, steps])
        data = report(capsys, *options, "--dim", f"ngptot={columns},nproma={nproma}", "--dim", f"KLEV={levels}")
        assert steps * data["bytes_to_device"] == run.bytes_to_device
        assert steps * data["bytes_to_host"] == run.bytes_to_host


def test_fields_moved_by_directives_count_once(capsys):
    sizes = ["--dim", "ngptot=64,nproma=16,nlev=7"]
    by_calls, by_directives = (report(capsys, *FIELDS, *sizes, "-m", mode) for mode in ("offload", "scc-field"))
    assert by_directives["bytes_to_device"] == by_calls["bytes_to_device"] > 0
    assert rows(by_directives)["output%flux"]["clause"] == "copyout"


def test_each_array_has_its_direction_clause_size_and_line(arrays, capsys):
    data = report(capsys, *arrays, "--dim", "n=10,nb=3")
    found = rows(data)
    assert {name: (row["direction"], row["clause"], row["formula"], row["bytes"]) for name, row in found.items()} == {
        "a": ("to_device", "copyin", "8 * n * (species + 1) * nb", 960),
        "b": ("to_host", "copyout", "8 * n * nb", 240),
        "c": ("both", "copy", "4 * n * nb", 120),
        "mask": ("to_device", "copyin", "2 * n * nb", 60),
        "s": ("to_device", "copyin", "24", 24),
    }
    assert (data["bytes_to_device"], data["bytes_to_host"]) == (1140, 360)
    assert found["a"]["reasons"][0]["source"]["line"] == 15
    assert found["c"]["reasons"][0]["source"]["text"] == "if (s%on) c(1) = mask(1)"
    assert "every element" in found["c"]["reasons"][0]["remedy"]


def test_macros_choose_the_kind_and_the_model_names_the_clause(arrays, capsys):
    row = rows(report(capsys, *arrays, "-m", "omp", "-D", "SINGLE"))["b"]
    assert (row["clause"], row["formula"], row["bytes"]) == ("map(from)", "4 * n * nb", None)


def test_the_table_asks_for_what_it_lacks_and_writes_no_source(arrays, capsys, tmp_path):
    assert main(["explain", *arrays, "--dim", "n=10", "--dim", "nbb=3"]) == 0
    shown = capsys.readouterr()
    assert re.search(r"^  b +to host +copyout +8 \* n \* nb$", shown.out, re.M)
    assert "read at ker<b>nel.F90:15: b(:) = a(:, 0)" in shown.out
    assert "--dim nb=N" in shown.out and "\x1b" not in shown.out
    assert "warning[unused-dimension]" in shown.err and "did you mean `nb`" in shown.err
    assert not list(tmp_path.glob("*.acc.*"))


def test_a_mode_without_data_passes_says_so(arrays, capsys):
    assert main(["explain", *arrays, "-m", "idem"]) == 0
    assert "No data region" in capsys.readouterr().out


@pytest.mark.parametrize("given", ["n", "n=x", "n=-1", "=3"])
def test_a_dimension_is_a_name_and_a_number(arrays, given):
    with pytest.raises(SystemExit, match="2"):
        main(["explain", *arrays, "--dim", given])


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("(N + 2_jpim)/in - 1", 2),
        ("-7/2", -3),
        ("n/in + MIN(MOD(n, in), 1)", 3),
        ("d%k * size(x, 2)", 20),
        ("mod(n,in) /= 0 .and. .not. n.lt.2", 1),
        ("n/0", None),
        ("n + unknown", None),
        ("9**9**9", None),
        ("exit(1)", None),
    ],
)
def test_formulas_follow_fortran(text, value):
    assert value_of(text, {"n": 7, "in": 3, "d%k": 4, "size(x,2)": 5}.get) == value


def test_formulas_are_tidy():
    factors = ["8", extent("1", "(N)"), extent("0", "k"), extent("lo", "hi"), "1"]
    assert product(factors) == "8 * n * (k + 1) * (hi - lo + 1)"


@pytest.fixture(scope="module")
def browser():
    require("chromium", "chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ("--headless=new", "--no-sandbox", "--disable-dev-shm-usage", "--window-size=1300,900"):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


def test_the_page_in_a_browser(browser, arrays, tmp_path):
    page = tmp_path / "page.html"
    assert main(["explain", *arrays, "--dim", "n=10,nb=3", "-o", str(page)]) == 0
    browser.get(page.as_uri())

    def find(selector):
        return browser.find_elements(By.CSS_SELECTOR, selector)

    assert browser.title == "Transfers of driver"
    assert not find("script, img, link, iframe") and not browser.get_log("browser")
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert browser.execute_script("return document.documentElement.scrollWidth <= window.innerWidth")

    bars = {
        row.find_element(By.TAG_NAME, "code").text: row.find_elements(By.CLASS_NAME, "bar") for row in find("tbody tr")
    }
    assert [len(bars[name]) for name in "abc"] == [1, 1, 2]
    assert bars["a"][0].rect["width"] == pytest.approx(4 * bars["b"][0].rect["width"], abs=4)

    boxes = sorted(find("svg g"), key=lambda box: box.rect["x"])
    assert [box.find_element(By.TAG_NAME, "text").text for box in boxes] == ["driver", "kernel", "inner"]
    assert len(find("svg path.call")) == 2
    assert any("copyout(b)" in line.text for line in find(".listing .added"))

    browser.find_element(By.LINK_TEXT, "ker<b>nel.F90:15").click()
    (line,) = find(":target")
    assert line.is_displayed()
    assert line.text.strip() == f"b(:) = a(:, 0) ! {ATTACK}".replace("\x1b", "\ufffd")


@pytest.mark.parametrize(
    ("lower", "upper", "count"),
    [("0", "n-1", "n"), ("0", "9", "10"), ("-1", "n + 1", "n + 3"), ("-3", "-1", "3"), ("0", "n*2", "n * 2 + 1")],
)
def test_the_constants_of_an_extent_are_added_up(lower, upper, count):
    assert extent(lower, upper) == count


def test_several_pipelines_with_no_driver_in_the_sources(tmp_path, capsys):
    (tmp_path / "other.F90").write_text("subroutine other\nend\n")
    config = tmp_path / "config.yaml"
    config.write_text("routines: {absent: {role: driver, mode: m}}\npipelines: {m: {transformations: [Idem]}}\n")
    assert main(["explain", "-c", str(config), "-s", str(tmp_path), "--multipipeline"]) == 0
    assert "missing-routine" in capsys.readouterr().err
