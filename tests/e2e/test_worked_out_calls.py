"""A call that the compiler works out leaves no code and no DWARF, but its lines have run."""
import re

import pytest

from support import Profctl, llvm_tool, need, need_root, run

PROGRAM = r"""#include <stdio.h>
volatile int zero, one = 1;
#define SAY printf("%d %d\n", count, zero);

int report(int level, int count)
{
    if (level == 0)
        return count * count / 77 + 7; /* runs */
    if (count) {
        puts("counted"); /* dead */
        SAY SAY SAY SAY SAY SAY SAY SAY SAY SAY SAY SAY
    }
    return puts("reported");
}
int (*volatile reporter)(int, int) = report;

static int clamp(int value)
{
    if (value < 0) /* runs */
        return printf("%d\n", value);
    return value * 2; /* runs */
}

static int sum(int count)
{
    int total = 0;
    for (int i = 0; i < count; i++) { /* runs */
        total += i * i; /* runs */
        if (total > 1000) /* runs */
            printf("%d\n", total);
    }
    return total;
}

#ifdef __cplusplus
constexpr
#endif
int fibonacci(int n)
{
    if (n < 2)
        return n;
    return fibonacci(n - 1) + fibonacci(n - 2); /* runs */
}

int main(void)
{
    reporter(one, zero);
    if (zero)
        printf("%d %d %d\n", clamp(zero), sum(zero), fibonacci(zero));
    printf("%d %d %d %d\n", report(0, 3), clamp(4), sum(5), fibonacci(3));
}
"""


def tagged(tag):
    return {number for number, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith(f"/* {tag} */")}


@pytest.mark.parametrize("compiler, level, name", [("gcc", "-O2", "calls.c"), ("g++", "-Os", "calls.cc"),
                                                   ("clang", "-O2", "calls.c"), ("clang", "-Os", "calls.c")])
def test_their_lines_are_never_dead(build_dir, tmp_path, compiler, level, name):
    need_root()
    (tmp_path / name).write_text(PROGRAM)
    run([llvm_tool(compiler) if compiler == "clang" else need(compiler), "-g", level, name, "-o", "calls"],
        cwd=tmp_path)
    ctl = Profctl("--db", tmp_path / "db")
    ctl.run("record", "--probe", "--lines", "--", tmp_path / "calls")
    text = ctl.run("coverage", "--source", name).stdout
    never = {int(number) for number in re.findall(r"(?m)^never +(\d+) \|", text)}
    (binary,) = ctl.json("deadcode", "--min-watched", 0)["binaries"]
    listed = {number for region in binary["regions"] for number in range(region["line"], region["last_line"] + 1)}
    assert tagged("dead") <= never and not tagged("runs") & (never | listed)
    assert "clamp" not in {function["name"] for function in binary["functions"]}
