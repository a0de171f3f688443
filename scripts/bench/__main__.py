"""Times rlbench, and prints the tables of docs/performance.md. For Linux."""

import argparse
import os
from functools import partial

import beside_peers
import features
import own_problems
import whole_process

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--peers", help="a Python with scripts/peers/requirements.txt")
parser.add_argument("--rounds", type=int, default=3, help="of each comparison with a peer")
parser.add_argument("--avx2", action="store_true", help="keeps the peers table from AVX-512")
parser.add_argument("--only", default="", help="just the rows whose names hold this")
parser.add_argument(
    "tables",
    nargs="*",
    help="peers, solving, textbook, features, own, commands, api, scaling or large",
)
options = parser.parse_args()
if options.avx2:
    os.environ["XLA_FLAGS"] = "--xla_cpu_max_isa=AVX2"
    os.environ["NUMBA_CPU_NAME"], os.environ["NUMBA_CPU_FEATURES"] = "skylake", "+avx2,+fma"
tables = {
    "peers": partial(beside_peers.throughput, options.peers, options.rounds),
    "solving": partial(beside_peers.solving, options.peers),
    "textbook": partial(beside_peers.textbook, options.peers, options.rounds),
    "features": features.table,
    "own": partial(own_problems.measure, options.rounds),
    "commands": whole_process.commands,
    "api": whole_process.python_api,
    "scaling": whole_process.scaling,
    "large": whole_process.large,
}
for name in options.tables or tables:
    if name in ("peers", "solving", "textbook") and not options.peers:
        print(f"SKIPPED the {name} table, which needs --peers.")
    else:
        tables[name](options.only)
