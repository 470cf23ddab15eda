"""The memory table of `model.py`. As a script, it measures the case that its argument names."""

import subprocess
import sys
from pathlib import Path

from model_workloads import (
    DENSE,
    SPARSE,
    Rows,
    create_design,
    create_noise,
    require_match,
)

from dtcnn import simulate

MEMORY_CASES = {
    "sparse, 50 steps": (SPARSE, 50),
    "dense, 1,500 steps": (DENSE, 1500),
    "sparse, until converged": (SPARSE, None),
    "diffusion, which stalls": (create_design("1/4 * [0 1 0; 1 0 1; 0 1 0]", 0, "1/2", 7), None),
    "a cycle": (create_design("[0 -1 0; -1 -2 -1; 0 -1 0]", 0, "1", 7), None),
}


def read_memory_bytes(key: str) -> int:
    return int(Path("/proc/self/status").read_text().split(f"{key}:")[1].split()[0]) * 1024


def print_peak_memory(name: str) -> None:
    design, steps = MEMORY_CASES[name]
    # Start-up includes the kernels, and this is the smallest size that loads them all.
    simulate(design, create_noise((512, 1024)), steps)
    image = create_noise((2160, 3840))
    Path("/proc/self/clear_refs").write_text("5")
    before = read_memory_bytes("VmRSS")
    result = simulate(design, image, steps)
    require_match(result.pixels.shape == image.shape, "output shape")
    print(result.status, f"{(read_memory_bytes('VmHWM') - before) / image.size:.1f}")


def measure_memory() -> Rows:
    """Peak resident memory above start-up at 3840x2160, each in a process of its own (Linux)."""
    yield ["Run", "Status", "Bytes per cell"]
    for name in MEMORY_CASES:
        command = [sys.executable, __file__, name]
        yield [name, *subprocess.check_output(command, text=True).split()]


if __name__ == "__main__":
    print_peak_memory(sys.argv[1])
