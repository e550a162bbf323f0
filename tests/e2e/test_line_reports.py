"""How the reports show blocks, lines and dead regions, on a program whose comments say which lines run."""
import csv
import io
import json
import re
import shutil
from types import SimpleNamespace

import pytest

from support import PROGRAMS_DIR, Profctl, need, need_root, run
from support.browser import open_browser

NOW = ("deadcode", "--min-watched", "0")
TEXT = (PROGRAMS_DIR / "orders.c").read_text()
LINES = TEXT.splitlines()


def tagged(*tags):
    return {number for number, line in enumerate(LINES, 1) if any(line.endswith(f"/* {tag} */") for tag in tags)}


def line_of(text):
    (number,) = [number for number, line in enumerate(LINES, 1) if text in line]
    return number


@pytest.fixture(scope="module")
def app(build_dir, tmp_path_factory):
    """Unoptimized, so that each line has its own code. Two more files share a name."""
    need_root()
    folder = tmp_path_factory.mktemp("orders")
    for name, text in {"src/orders.c": TEXT, "a/util.c": "int a(void) { return 1; }\n",
                       "b/util.c": "int b(void) { return 2; }\n"}.items():
        (folder / name).parent.mkdir()
        (folder / name).write_text(text)
    run([need("gcc"), "-g", "src/orders.c", "a/util.c", "b/util.c", "-o", "orders"], cwd=folder)
    ctl = Profctl("--db", folder / "lines.db")
    ctl.run("record", "--probe", "--lines", "--frequency", 2000, "--", folder / "orders")
    return SimpleNamespace(ctl=ctl, folder=folder, source=folder / "src/orders.c")


@pytest.fixture
def moved(app, tmp_path):
    """The source is in another checkout, and no longer where it was compiled."""
    (tmp_path / "src").mkdir()
    shutil.move(app.source, tmp_path / "src/orders.c")
    yield tmp_path / "src/orders.c"
    app.source.write_text(TEXT)


def marks(text):
    return {int(number): mark for mark, number in re.findall(r"(?m)^ *([a-z?]*) +(\d+) \|", text)}


def marked(text, mark):
    return {number for number, each in marks(text).items() if each == mark}


@pytest.mark.sanitize
def test_source_has_a_mark_on_each_line(app):
    text = app.ctl.run("coverage", "--source", app.source).stdout
    assert list(marks(text)) == list(range(1, len(LINES) + 1))
    assert marked(text, "ran") >= tagged("runs") and marked(text, "never") >= tagged("skipped", "error", "unused")
    assert {marks(text)[number] for number, line in enumerate(LINES, 1) if not line} == {""}
    (binary,) = app.ctl.json("coverage", "--source", "src/orders.c")["binaries"]
    assert {line["line"] for line in binary["source"]["lines"] if line["state"] == "executed"} == marked(text, "ran")
    assert app.ctl.run("coverage", "--source", "orders.c").stdout == text


def test_source_that_cannot_be_chosen_gets_a_remedy(app):
    problem = app.ctl.run("coverage", "--source", "util.c", status=1).stderr
    assert "a/util.c" in problem and "b/util.c" in problem
    assert "return 2" in app.ctl.run("coverage", "--source", "b/util.c").stdout
    assert "return 1" in app.ctl.run("coverage", "--source", "util.c", cwd=app.folder / "a").stdout
    for name in "c/util.c", "til.c":
        assert "has code from" in app.ctl.run("coverage", "--source", name, status=1).stderr
    assert "--blocks" in app.ctl.run("coverage", "--source", "orders.c", "--blocks", status=2).stderr


def test_source_is_found_in_another_checkout(app, moved, tmp_path):
    assert "not at hand" in app.ctl.run("coverage", "--source", "orders.c", status=1).stderr
    assert marked(app.ctl.run("coverage", "--source", moved).stdout, "ran") >= tagged("runs")
    bare = app.ctl.run(*NOW).stdout
    assert not marks(bare) and "--source-root" in bare and "orders.c:%d-" % line_of('"coupon') in bare
    shown = app.ctl.run(*NOW, "--source-root", tmp_path).stdout
    assert marked(shown, "never") >= tagged("skipped") and marks(shown) == marks(app.ctl.run(*NOW, cwd=tmp_path).stdout)
    assert "no directory" in app.ctl.run(*NOW, "--source-root", moved, status=2).stderr


@pytest.mark.parametrize("text", ["/* new */\n" + TEXT, TEXT.split("\n", 1)[1], TEXT[:400], ""],
                         ids=["longer", "shorter", "cut", "empty"])
def test_another_revision_is_not_marked(app, moved, tmp_path, text):
    moved.write_text(text)
    assert "not the text that was compiled" in app.ctl.run("coverage", "--source", moved, status=1).stderr
    result = app.ctl.run(*NOW, "--source-root", tmp_path)
    assert not marks(result.stdout) and result.stderr.count("not the text that was compiled") == 1


def test_source_is_inert_however_it_was_saved(app, moved):
    clean = app.ctl.run("coverage", "--source", moved).stdout
    moved.write_bytes(b"\xef\xbb\xbf" + TEXT.rstrip().replace("\n", "\r\n").encode())
    assert app.ctl.run("coverage", "--source", moved).stdout == clean
    moved.write_bytes(TEXT.encode().replace(b"audited", b"\x1b[2J\r\xff"))
    assert app.ctl.run("coverage", "--source", moved).stdout == clean.replace("audited", r"\x1b[2J\x0d\xff")


def test_debug_information_leads_only_to_source_files(app, moved, tmp_path):
    app.source.symlink_to(moved.rename(tmp_path / "secrets"))
    try:
        assert not marks(app.ctl.run(*NOW).stdout)
    finally:
        app.source.unlink()


def test_blocks_lie_in_their_functions(app):
    (binary,) = app.ctl.json("coverage", "--blocks")["binaries"]
    states = {f["name"]: {block["state"] for block in f["blocks"]} for f in binary["functions"]}
    assert states["audit"] == {"never-entered"} and states["price"] == {"executed", "never-entered"}
    (price,) = [f for f in binary["functions"] if f["name"] == "price"]
    assert sum(block["size"] for block in price["blocks"]) == price["size"]
    text = app.ctl.run("coverage", "--blocks").stdout
    for block in price["blocks"]:
        assert re.search(rf"{block['address']} +orders.c:{block['line']} +{block['state']}\n", text)


@pytest.mark.sanitize
def test_regions_have_their_guard_and_errors_come_last(app):
    (binary,) = app.ctl.json(*NOW)["binaries"]
    regions = [r for r in binary["regions"] if r["file"] == str(app.source)]
    assert [(set(range(r["line"], r["last_line"] + 1)) & tagged("skipped", "error", "runs"), r["guard"]["line"],
             r["error_path"]) for r in regions] == [
        (tagged("skipped") - {line_of("audit(total)")}, line_of("if (coupon)"), False),
        ({line_of("audit(total)")}, line_of("argc > 5"), False), (tagged("error"), line_of("count < 0"), True)]
    text = app.ctl.run(*NOW).stdout
    assert marked(text, "guard") == {r["guard"]["line"] for r in regions} and not marked(text, "never") & tagged("runs")
    assert text.index("coupon %d") < text.index("[error path]") < text.index("abort();")
    limited = app.ctl.run(*NOW, "--limit", 1).stdout
    assert marked(limited, "guard") == {line_of("if (coupon)")} and f"and {len(binary['regions']) - 1} more" in limited
    rows = list(csv.DictReader(io.StringIO(app.ctl.run(*NOW, "--format", "csv").stdout)))
    assert all(None not in row and None not in row.values() for row in rows)
    assert [(row["finding"], int(row["line"]), int(row["last_line"]), int(row["guard_line"]))
            for row in rows if row["last_line"] and row["file"] == str(app.source)] == [
        ("error-path" if r["error_path"] else "dead-region", r["line"], r["last_line"], r["guard"]["line"])
        for r in regions]
    assert "Dead regions" not in app.ctl.run("deadcode").stdout


def test_a_limit_keeps_the_regions_that_are_new(app, tmp_path):
    baseline = app.ctl.json(*NOW)
    regions = baseline["binaries"][0]["regions"]
    regions[:] = [region for region in regions if not region["error_path"]]
    (tmp_path / "old.json").write_text(json.dumps(baseline))
    text = app.ctl.run(*NOW, "--baseline", tmp_path / "old.json", "--limit", 1).stdout
    assert marked(text, "never") == tagged("error") and "[new]" in text


def lcov_lines(text, count):
    record = text.split("src/orders.c\n")[1].split("end_of_record")[0]
    return {int(number) for number in re.findall(rf"(?m)^DA:(\d+),{count}$", record)}


def test_lcov_has_the_lines_that_ran_and_those_that_are_listed(app, tmp_path):
    text = app.ctl.run(*NOW, "--format", "lcov").stdout
    assert lcov_lines(text, 1) >= tagged("runs") and lcov_lines(text, 0) >= tagged("skipped", "error", "unused")
    (tmp_path / "dead.info").write_text(text)
    result = run([need("genhtml"), tmp_path / "dead.info", "--output-directory", tmp_path / "html"])
    assert "(%d of %d lines)" % (len(re.findall(r"\nDA:\d+,1", text)), text.count("\nDA:")) in result.stdout
    assert [line for line in result.stderr.splitlines() if "unsupported" not in line] == []
    (tmp_path / "keep").write_text("audit\n")
    kept = lcov_lines(app.ctl.run(*NOW, "--format", "lcov", "--ignore", tmp_path / "keep").stdout, 0)
    assert kept >= tagged("skipped") and not kept & tagged("unused")


@pytest.mark.sanitize
def test_annotate_tells_never_ran_from_not_sampled(app):
    blocks = app.ctl.json("annotate", "--function", "price")["blocks"]
    lines = {state: {each["line"] for block in blocks if block["state"] == state for each in block["instructions"]}
             for state in ("executed", "never-entered")}
    assert lines["executed"] >= tagged("runs") & set(range(line_of("int main")))
    assert lines["never-entered"] >= tagged("error") and not lines["never-entered"] & tagged("runs")
    text = app.ctl.run("annotate", "--all", "--function", "price").stdout
    assert text.count("never ran in") == 2 and "ran, but not sampled" in text
    assert app.ctl.run("annotate", "--function", "price", "--format", "dot").stdout.count("never ran") == 2


def test_heatmap_marks_the_cells_that_mostly_never_ran(app):
    (binary,) = app.ctl.json("coverage", "--blocks")["binaries"]
    never = {int(block["address"], 16) + at for f in binary["functions"] for block in f["blocks"]
             if block["state"] == "never-entered" for at in range(block["size"])}
    options = ("heatmap", "--binary", "orders", "--block-size", 64, "--line-size", 64)
    text = app.ctl.run(*options).stdout
    cells = {int(start, 16) + 64 * at: cell for start, row in re.findall(r"(?m)^ *(0x\w+)[ ~](.{64})", text)
             for at, cell in enumerate(row) if cell in "._"}
    assert cells == {start: "_" if len(never & set(range(start, start + 64))) > 32 else "." for start in cells}
    assert list(cells.values()).count("_") >= 14 and "_ mostly never ran" in text
    assert re.search(r"0x\w+-0x\w+: mostly never ran", app.ctl.run(*options, "--format", "svg").stdout)


def test_without_lines_there_are_only_whole_functions(app, tmp_path):
    ctl = Profctl("--db", tmp_path / "entries.db")
    ctl.run("record", "--probe", "--frequency", 2000, "--", shutil.copy(app.folder / "orders", tmp_path))
    assert "--lines" in ctl.run("coverage", "--source", app.source, status=1).stderr
    assert "--lines" in ctl.run("coverage", "--blocks").stderr
    assert "never ran in" in ctl.run("annotate", "--function", "audit").stdout
    assert "never ran in" not in ctl.run("annotate", "--all", "--function", "price").stdout
    assert "_______" in ctl.run("heatmap", "--binary", "orders", "--block-size", 64, "--line-size", 64).stdout


def test_the_page_lists_regions_and_marks_them_on_the_map(app, tmp_path):
    app.ctl.run("report", "--binary", "orders", "--min-watched", 0, "--output", tmp_path / "page.html")
    blocks = app.ctl.json("annotate", "--function", "price")["blocks"]
    with open_browser() as page:
        page.load(tmp_path / "page.html")
        page.evaluate("document.getElementById('finding').focus()")
        page.press("ArrowDown")
        page.press("ArrowDown")
        assert page.texts("#dead-rows .row > :nth-child(2)") == ["src/orders.c:%d-%d" % tuple(sorted(tagged("error")))]
        assert f"guarded at orders.c:{line_of('count < 0')}" in page.text("#dead-rows")
        page.fill("#find", hex(int(max(blocks, key=lambda block: block["size"])["address"], 16) + 200))
        page.press("Enter")
        assert "64 B of it never ran" in page.text("#tip") and "never entered" not in page.text("#tip")
        assert not page.problems
