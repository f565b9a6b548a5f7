import pytest

pytest.register_assert_rewrite("support")


def pytest_addoption(parser):
    parser.addoption("--update-expected", action="store_true", help="write the expected output anew")


@pytest.fixture
def intel_device(monkeypatch):
    """Puts ifx and its device in the environment, for commands that the test starts."""
    from support import intel

    for name, value in intel.environment().items():
        monkeypatch.setenv(name, value)


def pytest_terminal_summary(terminalreporter):
    from support import intel

    if count := sum(intel.LEFT_OUT in str(report.longrepr) for report in terminalreporter.stats.get("skipped", ())):
        terminalreporter.write_line(f"{count} tests were left out, wholly or in part. {intel.LEFT_OUT}.", yellow=True)
