"""Measures actionmill beside its peers: `python -m benchmarks DATA [PART...]`."""

import platform
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import joblib

from benchmarks.measure import Row

PARTS = [
    "frames",
    "tvl1",
    "flow",
    "encoders",
    "encoders_avx2",
    "networks",
    "predict",
    "serving",
    "idle",
    "end_to_end",
]


def line(row: Row) -> str:
    ratio = row.peer / row.ours
    return (
        f"| {row.work} | {row.peer_name} | {row.peer:.3g} | {row.ours:.3g} | {row.unit} "
        f"| {ratio:.2f}× | {row.target:.3g}× | {'met' if row.is_met else 'missed'} "
        f"| {row.remark} |"
    )


if __name__ == "__main__":
    if len(sys.argv) < 2 or not Path(sys.argv[1], "ucf10").is_dir():
        sys.exit("Set ACTIONMILL_TEST_DATA to a folder of real videos; see docs/development.md.")
    data, parts = Path(sys.argv[1]).resolve(), sys.argv[2:] or PARTS
    if len(parts) == 1:
        for row in import_module(f"benchmarks.{parts[0]}").rows(data):
            print(line(row), flush=True)
    else:
        print(f"{joblib.cpu_count()} cores, {platform.machine()}, {platform.system()}\n")
        print("| Work | Peer | Peer's | Ours | Unit | Ratio | Target | | Remarks |")
        print("|---" * 9 + "|", flush=True)
        for part in parts:  # a process each, so that no part's settings reach the next
            subprocess.run([sys.executable, "-m", "benchmarks", data, part], check=True)
