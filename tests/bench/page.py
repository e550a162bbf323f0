#!/usr/bin/python3
"""Times the HTML page in headless Chromium: the heat of Clang's libLLVM, and 100,000 dead functions."""
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from bench.recordings import clang_ip  # noqa: E402
from support import Profctl, llvm_tool, run  # noqa: E402
from support.bench import Row  # noqa: E402
from support.browser import Browser, open_browser  # noqa: E402

DEAD_FUNCTIONS = 100_000
QUICK_MS = 200
LOAD_MS = 2000


def timed(browser: Browser, label: str, actions: list[Callable[[], object]], reloads: bool = False) -> list[Row]:
    """From the input to the frame that shows it. The target is for CPU time, which neighbours affect less."""
    def clocks() -> tuple[float, float]:
        metrics = {each["name"]: each["value"] for each in browser.call("Performance.getMetrics")["metrics"]}
        return time.monotonic(), metrics["ThreadTime"]

    walls, cpus = [], []
    for action in actions:
        before = clocks()
        action()
        after = clocks()
        walls.append(1e3 * (after[0] - before[0]))
        cpus.append(1e3 * (after[1] - (0 if reloads else before[1])))  # loading restarts that clock
    return [Row(f"{label}, median", statistics.median(walls), "ms"),
            Row(f"{label}, median CPU time", statistics.median(cpus), "ms", at_most=LOAD_MS if reloads else QUICK_MS)]


def open_page(browser: Browser, ctl: Profctl, page: Path, *arguments: str, seconds: float | None = None) -> list[Row]:
    start = time.monotonic()
    ctl.run("report", "--output", page, *arguments, timeout=600)
    rows = [Row("profctl report", time.monotonic() - start, "s", at_most=seconds),
            Row("page", page.stat().st_size / 1e6, "MB")]
    browser.load(page)
    browser.call("Performance.enable")

    def reload() -> None:
        browser.evaluate("document.querySelector('main').remove()")
        browser.call("Page.reload")
        browser.wait_until_drawn()

    return rows + timed(browser, "load", [reload] * 3, reloads=True)


def heat_of_clang(browser: Browser, folder: Path) -> list[Row]:
    ctl = Profctl("--db", folder / "clang.db")
    ctl.run("import", clang_ip(folder).recording, timeout=600)
    binaries = ctl.json("heatmap", "--format", "html")["page"]["binaries"]
    rows = [Row("functions of Clang", sum(len(b["functions"]["names"]) for b in binaries if "functions" in b)),
            *open_page(browser, ctl, folder / "clang.html", seconds=2)]
    browser.fill("#find", "DAGCombine")
    rows += timed(browser, "go to a function", [lambda: browser.press("Enter")] * 5)
    browser.click(*browser.place("#zoom-fit"))
    browser.evaluate("document.getElementById('map').focus()")
    x, y = browser.place("#map", 0.4, 0.3)
    return [*rows, *timed(browser, "hover", [lambda i=i: browser.move(x + 9 * i, y) for i in range(20)]),
            *timed(browser, "zoom", [lambda turn=turn: browser.wheel(x, y, turn) for turn in [-120] * 8 + [120] * 8])]


def dead_functions(browser: Browser, folder: Path) -> list[Row]:
    # A tiny function, or one that only computes, would be listed as maybe inlined.
    bodies = (f'puts(""); __asm__(".fill {32 + i % 61}, 1, 0x90");' for i in range(DEAD_FUNCTIONS))
    (folder / "idle.c").write_text(
        "#include <stdio.h>\n"
        + "".join(f"void store_module{i % 97:02}_handler{i:06}(void) {{ {body} }}\n" for i, body in enumerate(bodies))
        + "int main(void) { for (volatile int i = 0; i < 300000000; i++); }")
    run([llvm_tool("clang"), "-g", "idle.c", "-o", "idle"], cwd=folder, timeout=600)
    ctl = Profctl("--db", folder / "idle.db")
    ctl.run("record", "--probe", "--", folder / "idle", timeout=600)
    rows = open_page(browser, ctl, folder / "idle.html", "--min-watched", "0")
    rows.insert(0, Row("dead functions", int(browser.text("#matches").split()[0].replace(",", "")),
                       at_least=DEAD_FUNCTIONS))
    headings = [browser.place(f"#dead-head :nth-child({column}) button") for column in (1, 3, 5, 1, 3)]
    rows += timed(browser, "sort", [lambda point=point: browser.click(*point) for point in headings])
    browser.fill("#search", "")

    def type_key(key: str) -> None:
        browser.call("Input.insertText", text=key)
        browser.settle()

    return [*rows, *timed(browser, "search, a key", [lambda key=key: type_key(key) for key in "module4 handler07"])]


def main() -> int:
    holds = True
    with tempfile.TemporaryDirectory(prefix="profd-bench-") as folder, open_browser() as browser:
        for case in (heat_of_clang, dead_functions):
            rows = case(browser, Path(folder))
            print(*rows, sep="\n", end="\n\n", flush=True)
            holds &= all(row.holds for row in rows)
    return 0 if holds else 3


if __name__ == "__main__":
    sys.exit(main())
