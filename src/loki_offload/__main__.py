"""`python -m loki_offload` is `loki-transform`."""

import sys

from loki_offload.cli import main

sys.exit(main())
