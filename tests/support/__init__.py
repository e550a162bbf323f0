"""What the end-to-end, oracle and guest tests and the benchmarks share. The fixtures are in conftest.py."""
from .cgroup import Cgroup
from .compiler import ARCHITECTURES, Compiler
from .environment import BUILD_DIR, CHECKOUT, LLVM_DIR, PROGRAMS_DIR, SHARED_DIR, llvm_tool, missing, need, need_root
from .process import process_group, run, wait_until
from .product import Daemon, Profctl, profctl

__all__ = [
    "ARCHITECTURES", "BUILD_DIR", "CHECKOUT", "LLVM_DIR", "PROGRAMS_DIR", "SHARED_DIR", "Cgroup", "Compiler", "Daemon",
    "Profctl", "llvm_tool", "missing", "need", "need_root", "process_group", "profctl", "run", "wait_until",
]
