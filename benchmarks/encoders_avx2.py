"""The encoders' benchmark, with every library held to what a CPU with only AVX2 can do."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks.measure import Row

LIMITS = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "",
}


def rows(data: Path) -> Iterator[Row]:
    os.environ.update(LIMITS)  # they are read on import
    import torch

    from benchmarks import encoders

    if torch.cpu._is_avx2_supported():
        for instructions in ("avx512_bf16", "vnni", "amx_tile"):
            setattr(torch.cpu, f"_is_{instructions}_supported", lambda: False)
        for row in encoders.rows(data):
            yield replace(row, work=f"{row.work}, AVX2 only", target=2)
