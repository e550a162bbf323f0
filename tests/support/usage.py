"""What a running process has used so far, by the kernel's count."""
import os
import re
import time
from pathlib import Path


def cpu_seconds(pid: int) -> float:
    """Of all its threads, and of the children that it has waited for."""
    process_clock = ~pid << 3 | 2  # as clock_getcpuclockid() makes it
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return time.clock_gettime(process_clock) + (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def wake_ups(pid: int, thread_name: str = "") -> int:
    """Of the threads that it has now, or of those with this name."""
    statuses = [file.read_text() for file in Path(f"/proc/{pid}/task").glob("*/status")]
    return sum(int(re.findall(r"\nvoluntary_ctxt_switches:\s*(\d+)", status)[0]) for status in statuses
               if status.startswith(f"Name:\t{thread_name}"))


def bytes_written(pid: int) -> int:
    """To any descriptor."""
    return int(re.findall(r"wchar: (\d+)", Path(f"/proc/{pid}/io").read_text())[0])
