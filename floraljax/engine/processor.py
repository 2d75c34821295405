"""The processor's model and instruction sets, as the operating system reports them.

XLA compiles for every instruction that the processor has. A program that is then run on a processor without
one of them crashes, as can happen when the nodes of a cluster share a home folder.
"""

import subprocess
import sys
from functools import cache
from pathlib import Path

CPUINFO = Path("/proc/cpuinfo")
# The fields of that file that list instruction sets on x86 and ARM, and those that name the model.
FEATURE_FIELDS = ("flags", "Features")
MODEL_FIELDS = ("vendor_id", "cpu family", "model", "CPU implementer", "CPU part")


@cache
def features() -> str | None:
    """Text that two processors share only if each can run the other's programs, or None if it is unknown."""
    try:
        if sys.platform == "darwin":
            command = ["/usr/sbin/sysctl", "machdep.cpu.brand_string", "hw.optional"]
            return subprocess.run(command, capture_output=True, text=True, check=True).stdout
        return from_cpuinfo(CPUINFO.read_text())
    except (OSError, subprocess.CalledProcessError):
        return None


def from_cpuinfo(text: str) -> str | None:
    """The distinct lines on the model and its features. The number of cores and their speed are left out."""
    lines = (line.partition(":") for line in text.splitlines())
    fields = {(name.strip(), value.strip()) for name, _, value in lines}
    if not any(name in FEATURE_FIELDS for name, _ in fields):
        return None
    return repr(sorted(field for field in fields if field[0] in FEATURE_FIELDS + MODEL_FIELDS))
