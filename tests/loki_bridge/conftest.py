import json
import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def _loki_server():
    command = [os.environ.get("LOKI_OFFLOAD_PYTHON", sys.executable), Path(__file__).with_name("warm_loki.py")]
    environment = {**os.environ, "PYTHONHASHSEED": "0", "OPENBLAS_NUM_THREADS": "1"}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment) as server:
        yield server


@pytest.fixture
def warm_loki(_loki_server, monkeypatch, tmp_path_factory):
    """Answers requests with the real child code, in a process that has Loki imported already. Lists the requests."""
    requests = []

    def ask(request, settings):
        folder = tmp_path_factory.mktemp("loki")
        (folder / "request.json").write_text(request)
        requests.append(json.loads(request))
        print(folder, file=_loki_server.stdin, flush=True)
        _loki_server.stdout.readline()
        return json.loads((folder / "reply.json").read_text())

    monkeypatch.setattr("loki_offload.loki_bridge.stage.ask", ask)
    return requests
