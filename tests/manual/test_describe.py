"""`loki-transform describe`."""

import pytest

from loki_offload.cli import main


def test_a_code_gives_its_entry_alone(capsys):
    assert main(["describe", "leaves-region"]) == 0
    out = capsys.readouterr().out
    assert ("would skip the copy back" in out, out.count("###")) == (True, 1)


def test_every_listed_page_is_printed_with_its_tables_and_without_links(capsys):
    assert main(["describe"]) == 0
    pages = {}
    for name in capsys.readouterr().out.split():
        assert main(["describe", name]) == 0
        pages[name] = capsys.readouterr().out
    assert "| `vector_loop` | `driver` or `kernel` |" in pages["single-column"]
    assert "`--no-link`" in pages["commands"]
    assert [name for name, text in pages.items() if "<!--" in text or ".md)" in text] == []


def test_a_near_miss(capsys):
    assert main(["describe", "leave-region"]) == 1
    assert "did you mean `leaves-region`?" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("typed", "name"),
    [("error[bad-option]:", "bad-option"), ("Bad_Option\xa0", "bad-option"), ("SingleColumn", "single-column")],
)
def test_a_name_as_it_is_pasted_or_typed(typed, name, capsys):
    assert main(["describe", name]) == 0
    plain = capsys.readouterr().out
    assert (main(["describe", typed]), capsys.readouterr().out) == (0, plain)


@pytest.mark.parametrize(("word", "page"), [("vector_length", "single-column"), ("survey", "commands")])
def test_an_option_or_a_command_leads_to_its_pages(word, page, capsys):
    assert main(["describe", word]) == 1
    assert f"`{page}`" in capsys.readouterr().err
