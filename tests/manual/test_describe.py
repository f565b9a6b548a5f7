"""`loki-transform describe`."""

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
