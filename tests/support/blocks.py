"""A binary's blocks as tests/oracle/dump_survey.c prints them, and how they and the verdicts on them are checked."""
import bisect
import enum
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .environment import BUILD_DIR, llvm_tool
from .process import run

Flag = enum.IntFlag("Flag", "PROBEABLE ENDS_IN_ERROR SHARED PRUNED UNPROVEN")


@dataclass(eq=False)
class Block:
    vaddr: int
    size: int
    dominator: int
    flags: int
    probe_distance: int
    shape: int
    function: str


class Blocks:
    def __init__(self, binary: Path) -> None:
        self.binary = binary
        rows = run([BUILD_DIR / "tests/dump_survey", binary, "--blocks"], timeout=300).stdout.splitlines()
        self.all = [Block(*map(int, row[:6]), row[6]) for row in (row.split("\t") for row in rows)]
        self._starts = [block.vaddr for block in self.all]

    def of(self, name: str) -> list[Block]:
        """With those of its cold part."""
        return [block for block in self.all if block.function in (name, f"{name}.cold")]

    def holding(self, vaddr: int) -> Block | None:
        block = self.all[bisect.bisect(self._starts, vaddr) - 1]
        return block if 0 <= vaddr - block.vaddr < block.size else None

    def dominator(self, block: Block) -> Block | None:
        return self.all[block.dominator] if block.dominator < len(self.all) else None

    def probes(self) -> set[int]:
        return {block.vaddr + block.probe_distance for block in self.all if block.flags & Flag.PROBEABLE}

    def misplaced_probes(self) -> set[int]:
        """Those where LLVM sees no instruction."""
        listing = run([llvm_tool("llvm-objdump"), "-d", "--no-show-raw-insn", self.binary], timeout=300).stdout
        return self.probes() - {int(address, 16) for address in re.findall(r"(?m)^ *([0-9a-f]+):", listing)}

    def broken_promises(self, executed: set[int]) -> list[tuple[str, Block]]:
        """What the table says of a run that the addresses of the run's instructions contradict."""
        ran = {block for block in map(self.holding, executed) if block and not block.flags & Flag.UNPROVEN}
        dominators = {self.dominator(block) for block in ran}
        broken = [("its dominator did not run", block) for block in ran
                  if self.dominator(block) and self.dominator(block) not in ran]
        broken += [("it was entered past its start", block) for block in ran if block.vaddr not in executed]
        broken += [("it missed its probe", block) for block in ran
                   if block.flags & Flag.PROBEABLE and block.vaddr + block.probe_distance not in executed]
        broken += [("it was pruned, and nothing shows it", block) for block in ran - dominators
                   if block.flags & Flag.PRUNED]
        for vaddr in executed:
            after = bisect.bisect(self._starts, vaddr)
            if 0 < after < len(self.all) and not self.holding(vaddr) and (block := self.all[after]).function and \
                    block.function == self.all[after - 1].function and self.dominator(block):
                broken.append(("the gap before it ran", block))
        return broken


def block_states(ctl: Any, binary: Path | str) -> list[tuple[str, range, str]]:
    """The function, the addresses and the state of each block, by `coverage --blocks`."""
    (report,) = ctl.json("coverage", "--binary", binary, "--blocks")["binaries"]
    return [(function["name"], range(int(block["address"], 16), int(block["address"], 16) + block["size"]),
             block["state"]) for function in report["functions"] for block in function.get("blocks", [])]


def wrongly_dead(states: list[tuple[str, range, str]], executed: set[int]) -> list[tuple[str, str]]:
    return [(name, hex(code.start)) for name, code, state in states
            if state == "never-entered" and not executed.isdisjoint(code)]
