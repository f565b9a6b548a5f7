"""Run as a script, with the folder that holds the request. Loads this package under a name of its own."""

import importlib
import importlib.util
import sys
from pathlib import Path

if __name__ == "__main__":
    here = Path(__file__).resolve().parent
    # Our modules must not hide those of a user's pass.
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != here]
    spec = importlib.util.spec_from_file_location("loki_offload_child", here / "__init__.py")
    assert spec
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    importlib.import_module("loki_offload_child.main").main(Path(sys.argv[1]))
