"""Stacks of open calls, or of some kinds of branch, never count as taken branches. They are made from a true trace."""
import json
import re

import pytest

from support import Profctl, llvm_tool, need, run
from support import perf_data as pd
from support.trace import Mode

BITS = {"USER": 1, "ANY": 8, "ANY_CALL": 16, "ANY_RETURN": 32, "IND_CALL": 64, "IN_TX": 256, "COND": 1024,
        "CALL_STACK": 2048}
USER, ANY, ANY_CALL, ANY_RETURN, IND_CALL, IN_TX, COND, CALL_STACK = BITS.values()
FILTERS = {"any": "", "any_call": "call", "any_ret": "ret", "cond": "j[^m]", "any_call,any_ret": "call|ret",
           "cond,any_call": "call|j[^m]"}


def load(folder, content, gives_callers=False):
    (folder / "input").write_bytes(content)
    database = Profctl("--db", folder / "db")
    result = database.run("import", folder / "input", "--json")
    reply, basis = json.loads(result.stdout), database.json("top")["basis"]
    assert basis["samples"] + reply["files"][0]["idle"] == reply["samples"] > 0
    assert (basis["mode"] == "branches") == (reply["branch_entries"] > 0)
    assert ("open calls" in result.stderr) == (basis["mode"] == "ip" and not gives_callers)
    return basis["mode"]


@pytest.mark.parametrize("text", [False, True], ids=["perf.data", "text with its header"])
@pytest.mark.parametrize("branch_type, mode", [
    (ANY, "branches"), (ANY | ANY_CALL | USER, "branches"), (USER, "branches"), (CALL_STACK | USER, "ip"),
    (ANY_CALL, "ip"), (ANY_RETURN, "ip"), (IND_CALL, "ip"), (COND, "ip"), (ANY | IN_TX, "ip")])
def test_a_file_that_says_what_it_holds(tmp_path, branch_type, mode, text):
    content = pd.file_layout([pd.mmap(1, "/absent/a"), pd.sample(2, rest=pd.stack((40, 64), (8, 32)))],
                             [pd.attr(fields=pd.FIELDS | pd.BRANCH_STACK, branch_type=branch_type)])
    if text:
        names = "|".join(name for name, bit in BITS.items() if bit & branch_type)
        content = (f"# event : name = cycles, size = 128, branch_sample_type = {names}, sample_id_all = 1\n"
                   "PERF_RECORD_MMAP2 7/7: [0x400000(0x1000) @ 0 00:00 0 0]: r-xp /absent/a\n"
                   "400040 0x400028/0x400040/P/-/-/0 0x400008/0x400020/P/-/-/0\n").encode()
    assert load(tmp_path, content, branch_type & CALL_STACK and not text) == mode


@pytest.fixture(scope="module")
def traced(compile_program, trace):
    """The text's mappings, and the program's own branches in order, each with the mnemonic that it leaves."""
    program = compile_program("branchy.c", "-static", architecture="x86_64")
    text = run([need("perf"), "script", "-i", trace(program, 5, mode=Mode.EVERY_BRANCH).perf_data,
                "--show-mmap-events", "-F", "ip,brstack"]).stdout
    listing = run([llvm_tool("llvm-objdump"), "-d", "--no-show-raw-insn", program]).stdout
    mnemonics = dict(re.findall(r"(?m)^ +(\w+):\s+(?:(?:addr32|notrack|rep)\s+)?(\w+)", listing))
    branches = [(source, target, mnemonics[source]) for line in text.splitlines()
                for source, target in reversed(re.findall(r"0x(\w+)/0x(\w+)/", line))]
    return "".join(re.findall(r"PERF_RECORD_MMAP.*\n", text)), branches


def as_text(mappings, stacks):
    return (mappings + "".join(f"{stack[-1][1]} {' '.join(f'0x{a}/0x{b}/P/-/-/0' for a, b, _ in reversed(stack))}\n"
                               for stack in stacks if stack)).encode()


@pytest.mark.parametrize("name", FILTERS)
def test_text_of_filtered_stacks(traced, tmp_path, name):
    mappings, branches = traced
    kept = [branch for branch in branches if re.match(FILTERS[name], branch[2])]
    stacks = [kept[at:at + 32] for at in range(0, len(kept), 32)]
    assert load(tmp_path, as_text(mappings, stacks)) == ("branches" if name == "any" else "ip")


@pytest.mark.parametrize("found", [True, False], ids=["with the binary", "without"])
def test_text_of_open_calls(traced, tmp_path, found):
    mappings, branches = traced
    calls, stacks = [], []
    for number, branch in enumerate(branches):
        if branch[2].startswith("call"):
            calls.append(branch)
        elif branch[2].startswith("ret"):
            calls.pop()
        stacks += [calls[-32:]] * (number % 50 == 0)
    assert load(tmp_path, as_text(mappings if found else mappings.replace(" /", " /absent/"), stacks)) == "ip"


@pytest.mark.parametrize("name", ["branch-4.14", "branch_stack_hw_index", "raw_callgraph_branch-3.4"])
@pytest.mark.parametrize("header", [(), ("--header",)])
def test_text_of_real_stacks_keeps_them(shared_dir, tmp_path, name, header):
    text = run([need("perf"), "script", "-i", shared_dir / "recordings" / f"perf.data.{name}", "-G", *header,
                "--show-mmap-events", "-F", "pid,ip,brstack"], text=False).stdout
    assert load(tmp_path, text) == "branches"
