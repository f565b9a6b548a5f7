import os
import shlex
import signal
import subprocess
from itertools import accumulate
from pathlib import Path

import pytest


def in_workers(code):
    """Python that makes each worker run some code before each of its files."""
    return f"""
from loki_offload.analysis.incremental.digest_cache import DigestCache
def prepare(self, path, prepare=DigestCache.prepare):
    {code}
    prepare(self, path)
DigestCache.prepare = prepare
"""


LOGS_WORK = in_workers(
    "log = open('busy.log', 'a', 1); log.write('1\\n'); time.sleep(0.02); log.write('-1\\n'); log.close()"
)


def most_busy():
    return max(accumulate(map(int, Path("busy.log").read_text().split())))


@pytest.fixture
def model(make_model):
    return make_model(56)


class Jobserver:
    """A jobserver of either form that holds the tokens `a` and `b`."""

    def __init__(self, form):
        if form == "fifo":
            os.mkfifo("job server")
            self.reader = self.writer = os.open("job server", os.O_RDWR)
        else:
            self.reader, self.writer = os.pipe()
        authority = r"fifo:job\ server" if form == "fifo" else f"{self.reader},{self.writer}"
        makeflags = f" -j3 --jobserver-auth=98,99 --jobserver-auth={authority}"
        self.options = {"environment": {"MAKEFLAGS": makeflags}, "pass_fds": (self.reader, self.writer)}
        os.write(self.writer, b"ab")

    def tokens(self):
        assert os.get_blocking(self.reader)
        os.write(self.writer, b".")
        return bytes(sorted(os.read(self.reader, 100)))[1:]


@pytest.fixture(params=["fifo", "descriptors"])
def jobserver(request, model):
    server = Jobserver(request.param)
    yield server
    for descriptor in {server.reader, server.writer}:
        os.close(descriptor)


def test_output_is_the_same_bytes_for_any_number(model):
    model.edit("src/physics0/kernel9.F90", "END ASSOCIATE", '#include "lost.h"\nEND ASSOCIATE')
    results = []
    for jobs in ("1", "2", "0", "1000"):
        run = model.spawn("-j", jobs, "--no-cache", "--depfile", "deps.d", "-l", "warning")
        assert run.returncode == 0, run.stderr
        assert jobs != "2" or "workers: 2" in run.stderr
        results.append((model.outputs(), Path("deps.d").read_text(), run.stderr.partition("timings:")[0]))
    assert "missing-include" in results[0][2]
    assert all(result == results[0] for result in results)


def test_what_workers_found_is_cached(model):
    model.spawn("-j", "2")
    for old, new in (("ZFLUX(KLON,KLEV+1)", "ZFLUX(KLON,KLEV+2)"), ("KLEV+2", "KLEV+3")):
        model.edit("src/physics0/kernel9.F90", old, new)
        assert "files analysed: 1," in model.spawn("-j", "2").stderr


def test_slots_come_from_the_jobserver_and_go_back(model, jobserver):
    run = model.spawn("-j", "6", before=LOGS_WORK, **jobserver.options)
    assert "workers: 3" in run.stderr
    assert most_busy() <= 3
    assert jobserver.tokens() == b"ab"


def test_a_busy_jobserver_means_one_process(model, jobserver):
    os.read(jobserver.reader, 2)
    run = model.spawn("-j", "4", **jobserver.options)
    assert (run.returncode, "one process: the jobserver had no slot" in run.stderr) == (0, True)
    assert jobserver.tokens() == b""


def test_a_dead_worker_is_an_error_and_the_tokens_go_back(model, jobserver):
    run = model.spawn("-j", "3", before=in_workers("os.kill(os.getpid(), signal.SIGKILL)"), **jobserver.options)
    assert run.returncode == 1
    assert "error[worker-died]: a worker process was ended by signal 9" in run.stderr
    assert not Path("out").exists()
    assert jobserver.tokens() == b"ab"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_workers_and_the_tokens_go_back(model, jobserver, number):
    # Workers that outlived the run would hold its standard error open until the time limit.
    hook = "signal.signal(2, signal.default_int_handler); parent = os.getpid()"
    hook += in_workers(f"'driver' in str(path) and os.kill(parent, {int(number)}); time.sleep(150)")
    run = model.spawn("-j", "3", before=hook, **jobserver.options)
    assert run.returncode == 128 + number
    assert "Traceback" not in run.stderr
    assert jobserver.tokens() == b"ab"


def test_a_signal_that_does_not_break_the_wait_still_ends_the_run(model):
    # Like a signal just before the wait, this only notes that the handler is due.
    hook = "import _thread, threading; signal.signal(2, signal.default_int_handler)\n"
    hook += "timer = threading.Timer(1, _thread.interrupt_main)\n"
    hook += "os.register_at_fork(after_in_parent=lambda: timer.ident or timer.start())"
    run = model.spawn("-j", "2", before=hook + in_workers("time.sleep(150)"))
    assert run.returncode == 128 + signal.SIGINT


def make(model, recipes, *flags, first=""):
    Path("Makefile").write_text(first + "".join(f"{name}:\n\t{recipe}\n" for name, recipe in recipes.items()))
    run = subprocess.run(["make", *flags], capture_output=True, text=True, env=model.environment, timeout=120)
    assert run.returncode == 0, run.stderr
    return run.stderr


def test_make_j2_never_has_more_than_two_busy_and_gets_every_token_back(model):
    recipes = {name: "+" + shlex.join(model.command("-j", "4", build=name, before=LOGS_WORK)) for name in "abc"}
    log = make(model, recipes, "-j2", first="c: a b\n")
    assert most_busy() == 2
    # The last conversion runs alone, so it has two workers only if the others gave the token back.
    assert "workers: 2" in log.rpartition("timings:")[2]
    assert "jobserver tokens" not in log  # make counts them as it ends
    assert model.outputs("a") == model.outputs("b") == model.outputs("c") != {}


def test_a_recipe_without_the_jobserver_says_why_it_runs_alone(model):
    log = make(model, {"out": shlex.join(model.command("-j", "2"))}, "-j2")
    # From version 4.4, make names a fifo that every recipe can reach.
    assert "mark the recipe with `+`" in log or "workers: 2" in log
    assert model.outputs()


def test_make_n_does_nothing(model):
    make(model, {"out": "+" + shlex.join(model.command("-j", "2"))}, "-n")
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("makeflags", "cause"),
    [
        ("--jobserver-auth=-2,-2", "cannot be reached"),
        ("--jobserver-fds=1,2", "cannot be reached"),
        ("--jobserver-auth=fifo:offload.yaml", "cannot be reached"),
        (" -j1", "make was given -j1"),
    ],
)
def test_a_fall_back_says_why(model, monkeypatch, makeflags, cause):
    monkeypatch.setenv("MAKEFLAGS", makeflags)
    assert cause in model.convert("-j", "2")


def test_no_work_is_no_crash(model):
    model.edit("offload.yaml", "driver: {role", "absent: {role")
    log = model.convert("-j", "4")
    assert "nothing-to-do" in log
    assert "too few to share out" in log


def test_a_negative_number_is_wrong_usage(model):
    with pytest.raises(SystemExit, match="2"):
        model.convert("-j", "-1")
