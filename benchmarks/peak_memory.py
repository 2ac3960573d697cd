"""The most memory that this process has held. It imports nothing large, which would count."""

import re
from pathlib import Path


def peak_mib() -> float:
    """Unlike `ru_maxrss`, it does not start from the parent's peak."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024
