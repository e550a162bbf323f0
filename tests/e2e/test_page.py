"""The HTML page of `report` and `heatmap --format html`, used in headless Chromium as a reader would."""
import re
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from support import PROGRAMS_DIR, Daemon, Profctl, need, need_root, process_group, run, wait_until
from support.browser import open_browser
from support.database import db_edit

IDLE = 300
# As linked, and as shown.
HOSTILE = {
    b"</script><script>console.log(1)</script>": None,
    b"<!--<script>": None,
    b"\"'`${1}\\ &amp;": None,
    b"<img src=x onerror=console.log(2)>": None,
    b"__proto__": None,
    "line\u2028break".encode(): r"line\xe2\x80\xa8break",
    b"bell\x07\x1b[31m\n": r"bell\x07\x1b[31m\x0a",
    b"bad\xff\xc0\x80": r"bad\xff\xc0\x80",
}
SHOWN = [shown or raw.decode() for raw, shown in HOSTILE.items()]
LATE = "</script><b>late</b>"
PROGRAM = "<img src=y>'\"app"
SPIN = "for (clock_t end = clock() + CLOCKS_PER_SEC / 5; clock() < end;) for (volatile int i = 0; i < 99999; i++);"


def build(folder):
    """early() and LATE spin, one after the other. Between them lie functions that never run, no two of one size."""
    def function(name, body):
        return f"__attribute__((noipa, aligned(64))) void {name}(void) {{ {body} }}\n"

    def idle(name, size):
        return function(name, f'puts("{name}"); __asm__(".rept {size}; nop; .endr");')

    (folder / "app.c").write_text(
        "#include <stdio.h>\n#include <time.h>\n"
        # Small, so that its loop lies in its first cell.
        + '__attribute__((optimize("Os"))) ' + function("early", SPIN)
        + "".join(idle(f"idle_{i:03}", 64 + 4 * (i * 7 % IDLE)) for i in range(IDLE))
        + "".join(idle(f"hostile_{i}", i + 1) for i in range(len(HOSTILE))) + function("late", SPIN)
        + 'int main(void) { early(); puts(""); fflush(stdout); getchar(); late(); }\n')
    run([need("gcc"), "-O1", "-g", "-fno-toplevel-reorder", "app.c", "-o", "plain"], cwd=folder)
    renames = [b"--redefine-sym=late=" + LATE.encode(),
               *(b"--redefine-sym=hostile_%d=%s" % pair for pair in enumerate(HOSTILE))]
    run([need("objcopy"), *renames, "--rename-section=.text=.<!--text", "plain", PROGRAM], cwd=folder)
    listing = re.findall(r"(\S+) (\S+) [Tt] (\S+)", run([need("nm"), "-S", folder / "plain"]).stdout)
    names = {"late": LATE} | {f"hostile_{i}": name for i, name in enumerate(SHOWN)}
    return {names.get(name, name): range(int(start, 16), int(start, 16) + int(size, 16))
            for start, size, name in listing}


@pytest.fixture(scope="module")
def app(build_dir):
    need_root()
    with tempfile.TemporaryDirectory(prefix="profd-") as name:
        folder = Path(name)
        symbols = build(folder)
        with (process_group(["sh", "-c", 'read -r _; exec "$0"', folder / PROGRAM], stdin=subprocess.PIPE,
                            stdout=subprocess.PIPE, bufsize=0) as process,
              Daemon(folder, "--pid", process.pid, flush_interval="5m") as daemon):
            daemon.run("watch", folder / PROGRAM)
            process.stdin.write(b"\n")
            process.stdout.readline()
            daemon.run("top")  # ends the first window
            process.communicate(b"\n", timeout=60)
            daemon.run("report", "--min-watched", "0", "--output", folder / "report.html")
        yield SimpleNamespace(ctl=Profctl("--db", daemon.db), db=daemon.db, page=folder / "report.html",
                              program=folder / PROGRAM, symbols=symbols)


@pytest.fixture(scope="module")
def chromium():
    with open_browser() as browser:
        yield browser


@pytest.fixture
def browser(chromium):
    """Whatever a test does, the page must ask for nothing and log nothing."""
    chromium.resize(1280, 900)
    chromium.prefer("light")
    yield chromium
    chromium.settle()
    assert not chromium.problems
    assert len(chromium.requests) == 1 and chromium.requests[0].endswith(".html")


@pytest.fixture
def page(browser, app):
    browser.load(app.page)
    return browser


@pytest.fixture
def open_page(browser, tmp_path):
    def make(ctl, *arguments):
        ctl.run(*arguments, "--output", tmp_path / "page.html")
        browser.load(tmp_path / "page.html")
        return browser
    return make


def cell(page):
    """The addresses that the tooltip is about."""
    first, last = re.search(r"(0x\w+) to (0x\w+)", " ".join(page.texts("#tip p"))).groups()
    return range(int(first, 16), int(last, 16) + 1)


def count_in_cell(page):
    return int(re.search(r"This cell: ([\d,]+)", page.text("#tip"))[1].replace(",", ""))


def go_to(page, text):
    page.fill("#find", text)
    page.press("Enter")


def narrow(page):
    page.resize(420, 900)
    wait_until(lambda: page.evaluate("document.getElementById('cells').width") < 420, "the map to follow the window")


def listed(page, column=1):
    return page.texts(f"#dead-rows .row > :nth-child({column})")


def test_the_pointer_names_what_nm_has_at_that_address(page, app):
    seen = set()
    for step in range(12):
        page.move(*page.place("#map", 0.1 + step * 0.05, 0.2 + step * 0.05))
        here = cell(page)
        there = {name for name, extent in app.symbols.items() if extent.start < here.stop and extent.stop > here.start}
        assert set(page.texts("#tip .name")) == there
        seen |= there
    assert len(seen) >= 10 and "never entered" in page.text("#tip")
    page.move(1, 1)
    assert not page.text("#tip")


def test_a_cell_is_painted_as_the_legend_says(page):
    def colour_at(name):
        go_to(page, name)
        return page.evaluate("""{
            const pixels = id => {
                const c = document.getElementById(id), copy = new OffscreenCanvas(c.width, c.height).getContext('2d');
                copy.drawImage(c, 0, 0);
                return [copy.getImageData(0, 0, c.width, c.height).data, c.width] };
            const [cursor, width] = pixels('map'), corner = cursor.findIndex((v, i) => i % 4 == 3 && v) - 3;
            const inside = corner + 4 * (6 * width + 4);
            `rgb(${pixels('cells')[0].slice(inside, inside + 3).join(', ')})` }""")

    cold, dead = (page.evaluate(f"getComputedStyle(document.querySelector('.swatch.{tone}')).backgroundColor")
                  for tone in ("cold", "dead"))
    assert (colour_at("_start"), colour_at("idle_100")) == (cold, dead)
    assert colour_at("early") not in (cold, dead, "rgb(0, 0, 0)")


def test_buttons_and_keys_zoom_through_every_size_with_the_counts_of_heatmap(page, app):
    (binary,) = app.ctl.json("heatmap", "--binary", app.program)["binaries"]
    go_to(page, "early")
    page.evaluate("document.getElementById('map').focus()")
    for size in (64 << power for power in range(13)):
        here = cell(page)
        assert len(here) == size and app.symbols["early"].start in here
        assert count_in_cell(page) == sum(count for at, count in binary["buckets"] if int(at, 16) in here)
        page.press("-")
    assert count_in_cell(page) == binary["total"] > 0
    assert page.text("#cell-size") == "256 KiB a cell" == page.text("#zoom-out:disabled + output")
    page.click(*page.place("#zoom-in"))
    assert page.text("#cell-size") == "128 KiB a cell"
    page.click(*page.place("#zoom-out"))
    assert page.text("#cell-size") == "256 KiB a cell"
    page.click(*page.place("#zoom-fit"))
    assert "KiB" not in page.text("#cell-size")


@pytest.mark.parametrize("how", ["wheel", "click"])
def test_zooming_keeps_the_address_under_the_pointer(page, how):
    narrow(page)  # which needs larger cells
    page.evaluate("document.getElementById('map').focus()")
    point = page.place("#map", 0.45, 0.5)
    page.move(*point)
    cells = [cell(page)]
    assert len(cells[0]) >= 256
    while len(cells[-1]) > 64:
        page.wheel(*point, -120) if how == "wheel" else page.click(*point)
        page.move(1, 1)
        page.move(*point)
        cells.append(cell(page))
        assert len(cells[-1]) == len(cells[-2]) // 2 and cells[-1].start in cells[-2]
    page.wheel(*point, 120) if how == "wheel" else page.click(*point, shift=True)
    assert cell(page) == cells[-2]


def test_arrows_and_dragging_move_over_the_map(page, app):
    narrow(page)  # so that not all rows fit
    go_to(page, hex(app.symbols["idle_150"].start))
    page.evaluate("document.getElementById('map').focus()")
    page.press("ArrowRight")
    assert cell(page).start == app.symbols["idle_150"].start + 64
    x, y = page.place("#map")
    page.move(x, y)
    before = cell(page)
    page.mouse("mousePressed", x, y, button="left", clickCount=1)
    page.mouse("mouseMoved", x, y - 40, button="left", buttons=1)
    page.mouse("mouseReleased", x, y - 40, button="left", clickCount=1)
    page.move(x, y)
    assert cell(page).start > before.start and len(cell(page)) == 64
    go_to(page, "no such function")
    assert page.texts("#find[aria-invalid=true]") and "no function with that name" in page.text("#found")


def focused(page):
    return page.evaluate("document.activeElement.id || document.activeElement.textContent")


def travel(page, steps):
    page.evaluate(f"new Promise(done => {{ addEventListener('popstate', done); history.go({steps}) }})")
    page.settle()


def test_every_match_can_be_reached(page):
    go_to(page, "idle_29")
    names = []
    for number in range(1, 11):
        assert page.text("#found").startswith(f"{number} of 10")
        names.append(page.texts("#tip .name")[0])
        page.press("Enter")
    page.press("Enter", shift=True)
    assert names == [f"idle_29{i}" for i in range(10)] and page.texts("#tip .name")[0] == "idle_299"
    go_to(page, "0x1")
    assert "no code at that address" in page.text("#found")


def test_the_ranking_is_that_of_top_and_leads_to_the_map(page, app):
    top = app.ctl.json("top", "--limit", 2)["functions"]
    rows = [page.texts(f"#hottest-rows .row > :nth-child({column})")[:2] for column in (1, 3)]
    assert dict(zip(rows[0], (float(share[:-1]) for share in rows[1]))) == pytest.approx(
        {each["name"]: each["share"] for each in top}, abs=0.06)
    page.click(*page.place("#hottest-rows button"))
    assert page.texts("#tip .name")[0] == rows[0][0] and focused(page) == "map"
    page.move(*page.place("#working-set-part h2"))
    assert not page.text("#tip")


@pytest.mark.parametrize("width", [1280, 420])
def test_a_row_is_labelled_with_the_share_of_its_function(browser, app, width):
    browser.resize(width, 900)
    browser.load(app.page)
    labels = browser.evaluate("""{
        const labels = [];
        document.getElementById('cells').getContext('2d').fillText = text => labels.push(text);
        document.getElementById('zoom-fit').click();
        for (let i = 0; i < 12; i++) document.getElementById('zoom-out').click();
        labels.slice(-2) }""")  # by now one row holds all the code
    assert labels[1][:5] in ("early", LATE[:5]) or labels[1].startswith("\u2026")
    assert 35 < float(labels[0][:-1]) < 65


def test_a_row_in_the_terminal_gives_each_function_its_own_share(app):
    selector = "--binary", app.program
    text = app.ctl.run("heatmap", *selector, "--block-size", "64K", "--line-size", 8).stdout
    for function in app.ctl.json("top", *selector, "--limit", 2)["functions"]:
        assert f"{function['share']:.1f}% {function['name']}" in text


def test_the_url_keeps_the_view_and_back_stays_in_the_report(page, app):
    def view():
        return page.text("#cell-size"), page.evaluate("document.getElementById('cells').toDataURL()")

    narrow(page)
    views = [view()]
    page.click(*page.place("#map", 0.45, 0.5))
    page.press("+")
    views.append(view())
    go_to(page, "idle_280")
    views.append(view())
    link = page.evaluate("location.hash")
    assert len(set(views)) == 3
    for expected in views[1::-1]:
        travel(page, -1)
        assert view() == expected
    page.load(app.page, link)
    assert view() == views[2]
    page.load(app.page, "#binary=length&cell=3&from=NaN&at=0xffffffffffffffffff&frame=-1")
    assert view() == views[0]


def test_the_wheel_scrolls_the_page_unless_it_has_something_to_zoom(page):
    def is_taken(pixels):
        x, y = page.place("#map", 0.45, 0.5)
        return not page.evaluate("document.getElementById('map').dispatchEvent(new WheelEvent('wheel', "
                                 f"{{ clientX: {x}, clientY: {y}, deltaY: {pixels}, cancelable: true }}))")

    narrow(page)
    fit = page.text("#cell-size")
    assert not is_taken(-120)
    page.evaluate("document.getElementById('map').focus()")
    assert [is_taken(pixels) for pixels in (-120, 120, 120)] == [True, True, False] and page.text("#cell-size") == fit


def test_zooming_with_the_keys_ends_on_heat(page):
    page.evaluate("document.getElementById('map').focus()")
    for key in ["-"] * 4 + ["ArrowRight", "ArrowRight", "ArrowLeft"] + ["+"] * 8:
        page.press(key)
    assert len(cell(page)) == 64 and count_in_cell(page) > 100


def test_the_table_keeps_the_focus_and_a_narrow_one_still_jumps(page):
    narrow(page)
    page.evaluate("document.querySelector('#dead-rows button').focus()")
    visited = [focused(page)]
    for _ in range(24):
        page.press("Tab")
        visited.append(focused(page))
    assert len(set(visited)) == 25 and all(each.startswith("0x") for each in visited)
    page.evaluate("document.getElementById('dead-scroll').scrollTop = 1e9")
    page.settle()
    assert focused(page) == "dead-scroll"
    page.click(*page.place("#dead-rows .row:last-child button"))
    assert focused(page) == "map" and page.texts("#tip .name")[0] == listed(page)[-1]


@pytest.mark.parametrize("cut", ["script", "start of the data", "data"])
def test_a_file_that_is_cut_short_says_so(browser, app, tmp_path, cut):
    whole = app.page.read_bytes()
    ends = {"script": whole.index(b"const RULER"), "start of the data": whole.index(b'<script id="data"'), "data": -200}
    (tmp_path / "cut.html").write_bytes(whole[:ends[cut]])
    browser.requests = []
    browser.call("Page.navigate", url=(tmp_path / "cut.html").as_uri())
    wait_until(lambda: browser.evaluate("document.readyState") == "complete" and "cut short" in browser.text("header")
               and (cut == "script" or browser.problems), "the page to give up")
    assert not browser.texts("main:not([aria-busy=true])")
    browser.problems.clear()


def test_the_flame_graph_and_the_map_lead_to_each_other(page, app):
    def frame(name):
        index = page.texts("#flame .frame").index(name) + 1
        return page.place(f"#flame .frame:nth-child({index})")

    tree = app.ctl.json("stacks")["tree"]
    (early,) = (node for node in tree["nodes"] if tree["frames"][node["frame"]]["name"] == "early")
    page.move(*frame("early"))
    assert float(re.search(r"([\d.]+)% with what", page.text("#tip"))[1]) == pytest.approx(early["share"], abs=0.06)
    page.click(*frame("early"))
    assert "main" in page.texts("#flame .caller") and page.text("#flame-chosen .name") == "early"
    page.press("ArrowUp")
    assert focused(page) == "main"
    page.click(*page.place("#flame-to-map"))
    assert app.symbols["early"].start in cell(page) and page.texts("#flame .marked") == ["early"]
    go_to(page, "main")
    assert page.texts("#flame .marked") == ["main"]
    travel(page, -3)
    assert not page.texts("#flame .caller, #flame .marked")


def test_real_history_over_many_windows(open_page, app, tmp_path):
    with (process_group(["sh", "-c", 'read -r _; exec "$0"', app.program], stdin=subprocess.PIPE,
                        stdout=subprocess.DEVNULL) as process,
          Daemon(tmp_path, "--pid", process.pid, flush_interval="5m") as daemon):
        process.stdin.write(b"\n\n")
        process.stdin.flush()
        # Each query ends a window. The program is held meanwhile, so that it lasts for many.
        while process.poll() is None:
            process.send_signal(signal.SIGSTOP)
            daemon.run("binaries")
            process.send_signal(signal.SIGCONT)
            time.sleep(0.02)
    ctl = Profctl("--db", daemon.db)
    (binary,) = ctl.json("report", "--binary", app.program)["page"]["binaries"]
    slices = binary["history"]["slices"]
    assert len(slices) >= 8 and sum(each["count"] for each in slices) == binary["samples"]
    page = open_page(ctl, "report", "--binary", app.program)
    assert page.text("#history-part .basis").startswith(f"{len(slices)} slices")
    box = page.place("#history", 0, 0.25), page.place("#history", 1, 0.25)
    left, span = box[0][0] + 190, slices[-1]["end_ms"] - slices[0]["start_ms"]
    for each in slices[1], slices[-2]:
        middle = (each["start_ms"] + each["end_ms"]) / 2 - slices[0]["start_ms"]
        page.move(left + (box[1][0] - left) * middle / span, box[0][1])
        assert re.search(rf"UTC {each['count']} samples?,", page.text("#tip p"))
    assert slices[1]["shares"].index(max(slices[1]["shares"])) != slices[-2]["shares"].index(max(slices[-2]["shares"]))


def test_heat_over_time_tells_the_two_phases_apart(page, app):
    for across, name in ((0.35, "early"), (0.97, LATE)):
        shares = {}
        for down in (0.25, 0.42):
            page.move(*page.place("#history", across, down))
            shares[page.text("#tip .name")] = float(re.search(r"([\d.]+)% of this slice", page.text("#tip"))[1])
        assert shares.keys() == {"early", LATE} and shares.pop(name) > 95 and sum(shares.values()) == 0


@pytest.mark.sanitize
def test_slices_count_overlapping_windows_once(app, tmp_path):
    """As the windows of several hosts do."""
    shutil.copy(app.db, tmp_path / "overlapping.db")
    db_edit(tmp_path / "overlapping.db",
            "UPDATE time_window SET end_ns = (SELECT max(end_ns) FROM time_window) WHERE end_ns > 0")
    slices = []
    for ctl in (app.ctl, Profctl("--db", tmp_path / "overlapping.db")):
        (binary,) = ctl.json("heatmap", "--format", "html", "--binary", app.program)["page"]["binaries"]
        slices.append([(each["count"], each["shares"]) for each in binary["history"]["slices"]])
        assert sum(count for count, _ in slices[-1]) == binary["samples"]
    assert slices[0] == slices[1] and len(slices[0]) == 2


def test_figures_are_those_of_the_other_commands(page, app):
    selector = ("--binary", app.program)
    (heat,) = app.ctl.json("heatmap", *selector)["binaries"]
    (density,) = app.ctl.json("density", *selector)["binaries"]
    findings = [f["id"] for f in app.ctl.json("check")["findings"] if f["binary"] in (None, str(app.program))]
    assert f"{heat['samples']:,}" in page.text("#figures")
    assert ["at least" not in text for text in page.texts("#working-set-figures span")] == [
        step["settled"] for step in heat["working_set"]]
    assert ("heat is in at least" not in page.text("#figures")) == heat["working_set"][2]["settled"]
    assert page.texts("#working-set-figures b")[0] == f"{heat['working_set'][0]['bytes']} B"
    assert f"about {int(density['overlap'])}% overlap" in page.text("#density-part")
    shown = float(re.search(r"Density\s*([\d.]+)", page.text("#figures"), re.I)[1])
    assert shown == pytest.approx(density["density"], rel=0.1)  # it is rounded down to two digits or more
    assert re.search(r"Never entered in [\d.]+m?s of watching", page.text("#figures"))
    assert page.texts(".finding b") == findings
    assert all(page.text(f"#{part}-part .basis") for part in ("hottest", "history", "findings", "density", "dead"))
    assert "cpu-clock samples at 4,000 Hz" in page.text("#map-part .basis")
    (dead,) = app.ctl.json("deadcode", "--min-watched", "0")["binaries"]
    assert page.text("#matches").startswith(f"{len(dead['functions'])} functions")
    assert set(dead["observed"]["caveats"]) < set(page.texts("#dead-caveats li"))


def test_dead_code_is_searched_sorted_and_scrolled(page, app):
    by_size = sorted((name for name in app.symbols if name.startswith("idle_")), key=lambda n: -len(app.symbols[n]))
    assert 10 < len(listed(page)) < 30 and listed(page) == by_size[:len(listed(page))]
    page.fill("#search", "APP.c idle_29")
    assert listed(page) == [name for name in by_size if "_29" in name] and "10 of " in page.text("#matches")
    page.fill("#search", "idle_")
    page.click(*page.place("#dead-head :nth-child(3) button"))
    assert listed(page)[:5] == by_size[::-1][:5]
    page.click(*page.place("#dead-head :nth-child(1) button"))
    assert listed(page)[:2] == ["idle_000", "idle_001"] and page.text("[aria-sort=ascending]") == "Function"
    page.evaluate("document.getElementById('dead-scroll').scrollTop = 1e9")
    page.settle()
    assert listed(page)[-1] == f"idle_{IDLE - 1}"
    page.click(*page.place("#dead-rows .row:last-child button"))
    assert page.texts("#tip .name")[0] == f"idle_{IDLE - 1}"
    page.fill("#search", "early")
    assert not listed(page) and page.text("#matches").startswith("0 of ")


def test_cuts_are_those_of_deadcode(page, app):
    cuts = app.ctl.json("deadcode", "--min-watched", 0)["binaries"][0]["cuts"][:200]
    assert cuts and page.texts("#cuts summary .badge") == [cut["kind"] for cut in cuts]


def test_hostile_names_stay_text(page):
    assert page.text("#title") == PROGRAM
    # Their symbols no longer agree with the DWARF, so they are listed as maybe inlined.
    page.fill("#search", "<script>")
    assert not listed(page) and page.text("#matches").endswith("2 in other lists")
    page.evaluate("document.getElementById('finding').focus()")
    page.press("ArrowDown")
    for name in [*SHOWN, LATE]:
        go_to(page, name)
        assert page.texts("#tip .name")[0] == name and "in .<!--text" in page.text("#tip")
        page.fill("#search", name)
        assert (name in listed(page)) == (name != LATE)
    assert page.evaluate("[document.scripts.length, document.images.length]") == [2, 0]


def test_the_policy_stops_what_markup_might_slip_in(page):
    page.evaluate("""new Promise(done => {
        document.body.insertAdjacentHTML('beforeend', '<img src="missing.png" onerror="window.ran = 1">');
        document.images[0].addEventListener('error', done) })""")
    page.settle()
    assert not page.evaluate("window.ran")
    assert sum("Content Security Policy" in str(problem) for problem in page.problems) == 2
    page.problems.clear()
    del page.requests[1:]


def test_a_label_keeps_the_end_of_a_name(page):
    labels = {"void v8::internal::Runtime::Get<std::vector<int> >(int) const": "Runtime::Get",
              "S& a_long_namespace::operator<< <B<int> >(S&, int)": "::operator<<",
              "a_long_namespace::Pointer<long>::operator->() const": "::operator->",
              "core::str::<impl core::fmt::Debug for str>::fmt": "for str>::fmt",
              "example.org/shop.(*List[go.shape.struct { X int }]).Push": "[\u2026]).Push",
              "sqlite3VdbeExecuteTheWholeProgram.part.0": "\u2026"}
    scripts = "".join((PROGRAMS_DIR / "../../client/page" / name).read_text() for name in ("names.js", "paint.js"))
    drawn = page.evaluate(f"""{{ {scripts}; {list(labels)}.map(name => {{
        const painter = new Painter(document.getElementById('cells'));
        let shown;
        painter.context.fillText = text => shown = text;
        painter.label(name, 0, 0, {{ font: 'mono', room: 120, isName: true }});
        delete painter.context.fillText;
        return shown;
    }}) }}""")
    assert [label[-len(end):] for label, end in zip(drawn, labels.values())] == list(labels.values())
    assert all(len(label) < 25 for label in drawn)


def test_dark_and_narrow(page):
    def looks():
        return page.evaluate("[getComputedStyle(document.body).color, document.getElementById('cells').toDataURL()]")

    light = looks()
    page.prefer("dark")
    assert all(a != b for a, b in zip(looks(), light))
    page.click(*page.place("#theme"))
    assert looks() == light
    page.resize(360, 700)
    page.settle()
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_heatmap_format_html_has_only_the_heat(open_page, app):
    assert open_page(app.ctl, "heatmap", "--format", "html").texts("h2") == [
        "Hottest functions", "Where the code is hot", "Heat over time", "Working set"]


def test_ignored_and_too_early_functions_are_not_listed(open_page, app, tmp_path):
    (tmp_path / "keep").write_text("idle_*\n")
    page = open_page(app.ctl, "report", "--min-watched", "0", "--ignore", tmp_path / "keep")
    assert page.text("#matches").startswith("0 functions") and f"in {IDLE} functions" in page.text("#dead-caveats")
    page = open_page(app.ctl, "report")
    assert not listed(page) and "No evidence" in page.text("#dead-part .reason")


def test_without_samples_the_dead_code_remains(open_page, app):
    page = open_page(app.ctl, "report", "--min-watched", "0", "--event", "cpu-clock", "--since", "2000-01-01",
                     "--until", "2000-01-02")
    reasons = page.texts(".reason")
    assert sum("No samples in that period" in reason for reason in reasons) == 5 and not page.texts("canvas")
    assert "executed" in page.text("#dead-states")


def test_the_chooser_and_a_binary_that_is_gone(open_page, workload, tmp_path):
    for name in ("kept", "gone"):
        shutil.copy(workload, tmp_path / name)
    run([need("objcopy"), "--remove-section=.note.gnu.build-id", tmp_path / "gone"])
    run([need("perf"), "record", "-q", "-N", "-e", "cpu-clock:u", "-o", "perf.data", "--", "sh", "-c",
         "./kept work 100; ./gone work 50"], cwd=tmp_path)
    (tmp_path / "gone").unlink()
    ctl = Profctl("--db", tmp_path / "imported.db")
    ctl.run("import", tmp_path / "perf.data")
    page = open_page(ctl, "report")
    assert page.text("#title") == "kept" and "one window" in page.text("#history-part .reason")
    assert "overlap with a long run" in page.text("#density-part") and "No evidence" in page.text("#dead-part .reason")
    page.evaluate("document.getElementById('binary').focus()")
    page.press("ArrowDown")
    assert page.text("#title") == "gone" and "file offsets" in page.text("#map-part .basis")
    assert "--binary" in page.text("#density-part .reason") and page.texts("#map")
    assert page.evaluate("document.getElementById('history-part').offsetHeight") < 80
    page.click(*page.place("#hottest-rows button"))
    assert page.text("#title") == "kept"
    travel(page, -1)
    assert page.text("#title") == "gone"


@pytest.mark.parametrize("arguments, status, message", [
    (("report", "--binary", "absent"), 1, "no binary 'absent'"),
    (("report", "--min-watched", "soon"), 2, "--min-watched"),
    (("report", "--ignore", "/nonexistent"), 1, "--ignore"),
    (("heatmap", "--format", "html", "--function", "early"), 2, "leave out --function"),
])
def test_a_bad_request_leaves_no_file(app, tmp_path, arguments, status, message):
    assert message in app.ctl.run(*arguments, "--output", tmp_path / "page.html", status=status).stderr
    assert not list(tmp_path.iterdir())


def test_machine_code_without_debug_information_is_shown_apart(open_page, compile_program, tmp_path):
    need_root()
    ctl = Profctl("--db", tmp_path / "db")
    ctl.run("record", "--probe", "--", program := compile_program("hidden.cc", compiler="g++"))
    page = open_page(ctl, "report", "--binary", program, "--min-watched", "0")
    assert "profctl symbols" in page.text("#dead-part .reason") and "Never entered" not in page.text("#figures")
    assert page.evaluate("document.getElementById('finding').value") == "inlining-unknown" and listed(page)
