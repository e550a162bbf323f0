"""Runs inside gdb: interrupts a program on x86-64, and saves its registers, its stack and gdb's backtrace each time."""
import os
import pickle
import subprocess

import gdb

REGISTERS = "rax rbx rcx rdx rsi rdi rbp rsp rip r8 r9 r10 r11 r12 r13 r14 r15".split()
# Beyond these gdb reads what is left on the system stack, and not the goroutine.
GO_SYSTEM_STACK = ("runtime.systemstack", "runtime.mcall", "runtime.morestack", "runtime.asmcgocall")
# Go's own traceback ends at these. Its DWARF does not say so, and gdb takes the words beyond for callers.
GO_OUTERMOST = ("runtime.goexit", "runtime.mstart", "runtime.rt0_go")


def backtrace():
    frame, addresses, interrupted = gdb.newest_frame(), [], True
    while frame and len(addresses) < 512:
        if frame.type() not in (gdb.INLINE_FRAME, gdb.TAILCALL_FRAME):
            addresses.append(frame.pc() - (not interrupted))
            interrupted = frame.type() == gdb.SIGTRAMP_FRAME or frame.name() == "runtime.asyncPreempt"
        if (frame.name() or "").removesuffix(".abi0") in GO_SYSTEM_STACK + GO_OUTERMOST:
            break
        try:
            frame = frame.older()
        except gdb.error:
            break
    return addresses


def take_sample(memory):
    registers = [int(gdb.newest_frame().read_register(name)) % 2**64 for name in REGISTERS]
    return registers, os.pread(memory, 60000, registers[REGISTERS.index("rsp")]), backtrace()


def main():
    for command in ("set backtrace past-main", "set backtrace past-entry", "handle SIGUSR2 stop nopass",
                    "handle SIGURG nostop noprint", "break " + os.environ["START"], "run", "delete"):
        gdb.execute(command, to_string=True)
    pid, samples = gdb.selected_inferior().pid, []
    memory = os.open(f"/proc/{pid}/mem", os.O_RDONLY)
    with open(f"/proc/{pid}/maps") as maps:
        mappings = [line.split() for line in maps if " r-xp " in line]
    while len(samples) < int(os.environ["SAMPLES"]):
        with subprocess.Popen(["sh", "-c", f"sleep 0.003; kill -USR2 {pid}"]):
            gdb.execute("continue", to_string=True)
        if not gdb.selected_inferior().pid:
            break
        samples.append(take_sample(memory))
    with open(os.environ["OUTPUT"], "wb") as output:
        pickle.dump((mappings, samples), output)


main()
