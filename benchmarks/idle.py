"""What it costs to learn that there is nothing to do, at HMDB51's size."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks import hmdb_stand_in
from benchmarks.measure import Row, race


def snakemake(folder: Path, target: str) -> None:
    command = [sys.executable, "-m", "snakemake", "--cores", "32", target]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


def rows(data: Path) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        bare, ours = Path(scratch, "bare"), Path(scratch, "ours")
        bare.mkdir()
        (bare / "Snakefile").write_text('rule one:\n    output: touch("done")\n')
        quick = hmdb_stand_in.REDUCED.replace("epochs: 4", "epochs: 1")
        hmdb_stand_in.create(data, ours, quick + "    test: {clips: 1, crops: 1}\n")
        calls = (
            partial(snakemake, bare, "done"),
            partial(snakemake, ours, "reports/hmdb51_hdca.json"),
        )
        race(*calls, rounds=1)  # builds everything
        peer, idle = race(*calls, rounds=5)
    remark = f"{idle / peer:.2f} times the peer's time; at most 3 allowed"
    yield Row(
        "Nothing to do, 6,766 videos", "Snakemake with one rule", peer, idle, "s", 1 / 3, remark
    )
