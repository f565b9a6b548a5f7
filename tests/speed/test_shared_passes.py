"""Under -j the tasks of the passes are shared out, and nothing but the time tells."""

import re
from pathlib import Path

import pytest

IN_TASKS = """
from loki_offload.passes import tasks
first = os.getpid()
def run(self, work, run=tasks.TaskContext.run):
    {}
    return run(self, work)
tasks.TaskContext.run = run
"""
LOGS_TASKS = IN_TASKS.format("with open('tasks.log', 'a') as log: log.write(f'{os.getpid()}\\n')")
DEPENDENCE = "DO JL=KIDIA+1,KFDIA\nPTENT(JL,1) = PTENT(JL-1,1)\nENDDO\nEND ASSOCIATE"


@pytest.fixture
def model(make_model):
    return make_model(36)


def messages(run):
    return run.stderr.partition("timings:")[0]


def tasks_by_process():
    processes = Path("tasks.log").read_text().split()
    Path("tasks.log").unlink()
    return [processes.count(process) for process in set(processes)]


def test_each_task_is_done_once_and_the_output_is_the_same(model):
    for kernel in (5, 6, 9):
        model.edit(f"src/physics0/kernel{kernel}.F90", "END ASSOCIATE", DEPENDENCE)
    alone = model.spawn("-m", "scc", "--no-cache", before=LOGS_TASKS)
    expected, (count,) = model.outputs(), tasks_by_process()
    assert alone.stderr.count("column-dependence") >= 3
    shared = model.spawn("-m", "scc", "-j", "3", build="shared", before=LOGS_TASKS)
    assert (model.outputs("shared"), messages(shared).replace("shared/", "out/")) == (
        expected,
        messages(alone).replace("shared/", "out/"),
    )
    counts = tasks_by_process()
    assert (len(counts), sum(counts)) == (3, count)
    assert min(counts) > count / 6
    model.edit("src/physics0/kernel10.F90", "*PAP(JL,JK)/RG", "*PAP(JL,JK)/RG/2")
    assert re.search(r"files transformed: [12]\b", model.spawn("-m", "scc", build="shared").stderr)  # and the driver


def test_a_refusal_in_a_worker_is_reported_once_for_each_place(model):
    for kernel in (5, 6):
        model.edit(f"src/physics0/kernel{kernel}.F90", "END ASSOCIATE", "READ *, JK\nEND ASSOCIATE")
    run = model.spawn("-m", "scc", "-j", "2")
    assert (run.returncode, run.stderr.count("device-io"), model.outputs()) == (1, 2, {})


def test_a_worker_that_dies_in_a_pass_stops_the_run(model):
    dies = IN_TASKS.format("if os.getpid() != first: os.kill(os.getpid(), signal.SIGKILL)")
    run = model.spawn("-m", "scc", "-j", "2", before=dies)
    assert (run.returncode, "worker-died" in run.stderr, model.outputs()) == (1, True, {})
