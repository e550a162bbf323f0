"""profd as an operator gets it: built from a clone of the last commit, and installed on stock Debian or in a prefix."""
import concurrent.futures
import dataclasses
import json
import os
import platform
import shutil

import pytest

from guest import debian
from guest.machine import LINUX_5_10, X86_64, GuestProfctl, fetch_kernel
from support import CHECKOUT, missing, need, need_root, run, wait_until
from support.environment import DEBIAN_RELEASE

pytestmark = [pytest.mark.guest, pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 host")]

STOCK = dataclasses.replace(X86_64, kernel_package="linux-image-cloud-amd64")
MEMBER, STRANGER = "alice", "bob"
CAP_DAC_OVERRIDE, CAP_SYS_ADMIN = 1 << 1, 1 << 21
DEFINITIONS = "/sys/kernel/tracing/uprobe_events"


@pytest.fixture(scope="module")
def background():
    """For what mostly waits for the mirror or uses one core, while something else is done."""
    with concurrent.futures.ThreadPoolExecutor() as pool:
        yield pool


@pytest.fixture(scope="module")
def downloads(background):
    need_root()
    return {"root": background.submit(debian.fetch_root), "6.12": background.submit(fetch_kernel, X86_64),
            "stock": background.submit(fetch_kernel, STOCK), "5.10": background.submit(fetch_kernel, LINUX_5_10)}


@pytest.fixture(scope="module")
def package(downloads, tmp_path_factory):
    """The .deb, beside the clone that it was built in."""
    if not (CHECKOUT / ".git").exists():
        missing("this is no git checkout")
    folder = tmp_path_factory.mktemp("package")
    run([need("git"), "clone", "--depth=1", CHECKOUT.as_uri(), folder / "clone"])
    # This is about packaging. The other guests and tests run the optimized code.
    quickly = {"DEB_BUILD_OPTIONS": "noautodbgsym noopt", "DEB_CFLAGS_APPEND": "-g0", "CCACHE_NOHASHDIR": "1",
               "CCACHE_BASEDIR": str(folder / "clone")}
    run([need("dpkg-buildpackage"), "--build=binary", "--no-sign"], cwd=folder / "clone", env=os.environ | quickly,
        timeout=900)
    [deb] = folder.glob("*.deb")
    return deb


@pytest.fixture(scope="module")
def root(package, downloads, compile_program, tmp_path_factory):
    files = debian.Root(tmp_path_factory.mktemp("debian") / "root", downloads["root"].result())
    files.add_file(package, "/srv/profd.deb")
    files.add_file(compile_program("workload.c", "-pthread"), "/opt/workload")
    files.add_file(compile_program("watched.c", "-g", name="shop"), "/srv/shop")
    files.run(f"dpkg --install /srv/profd.deb; systemd-sysusers --inline 'm {MEMBER} profd'")
    return files


@pytest.fixture(scope="module")
def disk(root):
    path = root.pack()
    yield path
    path.unlink()


@pytest.fixture(scope="module")
def guest(disk, downloads):
    with debian.boot(disk, downloads["6.12"].result()) as running:
        wait_for_service(running)
        yield running


def wait_for_service(guest):
    """Starts nothing: the installation must have done that."""
    state = guest.run("while s=$(systemctl is-active profd); [ $s = activating ] || systemctl list-jobs | grep -q"
                      " profd.service; do sleep 0.5; done; echo $s").stdout
    assert state == "active\n", guest.run("journalctl --unit profd").stdout


def main_pid(guest):
    return int(guest.run("systemctl show --property MainPID --value profd").stdout)


def hot_functions(guest, *selector):
    result = GuestProfctl(guest, user=MEMBER).run("top", *selector, "--limit", 1000, "--json", status=None)
    return json.loads(result.stdout or "{}").get("functions", [])


def work(guest, comm):
    """Runs a private copy of the workload as the stranger, in a /tmp that the service cannot see.

    In a slow emulator the CPU budget lowers the rate, and reading a file can time out and be tried again.
    """
    def is_named():
        guest.run(f"./{comm} work 1000", user=STRANGER)
        return sum(f["samples"] for f in hot_functions(guest, "--comm", comm) if f["name"] == "heavy") >= 5

    guest.run(f"install -m 700 /opt/workload {comm}", user=STRANGER)
    wait_until(is_named, "samples with names", 300)


def assert_profiled(guest, comm):
    [binary] = GuestProfctl(guest, user=MEMBER).json("heatmap", "--binary", comm)["binaries"]
    assert binary["path"] == f"/tmp/{comm}"
    assert sum(count for _, count in binary["buckets"]) >= 5


def test_member_gets_the_heatmap_of_another_users_process(guest):
    assert guest.run("cat /proc/sys/kernel/perf_event_paranoid").stdout == "3\n"
    assert guest.run(f"stat -c %U /proc/{main_pid(guest)}").stdout == "profd\n"
    work(guest, "first")
    assert_profiled(guest, "first")
    wait_until(lambda: any(f["name"].isidentifier() for f in hot_functions(guest) if f["binary"] == "[kernel]"),
               "the kernel's names", 300)


def test_sandbox_leaves_the_daemon_all_it_needs(guest):
    checks = GuestProfctl(guest).json("doctor")["checks"]
    assert [c for c in checks if "CAP_" in (c.get("remedy") or "")] == []


def test_stranger_is_refused_and_member_may_only_ask(guest):
    assert "group" in GuestProfctl(guest, user=STRANGER).run("status", status=1).stderr
    assert "root" in GuestProfctl(guest, user=MEMBER).run("watch", "/srv/shop", status=1).stderr
    assert "Permission denied" in guest.run("cat /var/lib/profd/profd.db", user=MEMBER, status=1).stderr


def test_watch_feeds_the_timers_report(guest):
    [watch] = GuestProfctl(guest).json("watch", "/srv/shop")["watches"]
    assert (watch["state"], watch["follows"], watch["protected"]) == ("armed", True, True)
    guest.run("echo run 10 10 1 | /srv/shop", user=STRANGER)
    guest.run("""systemctl is-active profd-deadcode.timer && cd /run/systemd/system &&
        mkdir profd-deadcode.timer.d profd-deadcode.service.d &&
        printf '[Timer]\\nOnActiveSec=0\\nAccuracySec=1ms\\nRandomizedDelaySec=0\\n' >profd-deadcode.timer.d/now.conf &&
        printf '[Service]\\nEnvironment="OPTIONS=--min-watched 0s"\\n' >profd-deadcode.service.d/now.conf &&
        systemctl daemon-reload && systemctl restart profd-deadcode.timer""")
    report = "/var/lib/profd-reports/deadcode.json"
    text = guest.run(f"until test -s {report}; do sleep 1; done; cat {report}", user=MEMBER).stdout
    [binary] = json.loads(text)["binaries"]
    dead = {function["name"] for function in binary["functions"]}
    assert binary["path"] == "/srv/shop" and "step_11" in dead and not dead & {"main", "step_10"}, binary
    guest.run("rm -r /run/systemd/system/profd-deadcode.*")


def test_reload_applies_a_good_config_and_reports_a_bad_one(guest):
    pid = main_pid(guest)
    guest.run("sed -i 's/^#frequency.*/frequency = fast/' /etc/profd/profd.conf")
    guest.run("systemctl reload profd", status=1)
    guest.run("sed -i 's/^frequency.*/frequency = 77/' /etc/profd/profd.conf && systemctl reload profd")
    wait_until(lambda: "reloaded the settings" in guest.run("journalctl --unit profd").stdout, "the reload")
    assert main_pid(guest) == pid


def test_tighter_set_up_of_the_manual_works(guest):
    manual = (CHECKOUT / "docs/reference/service.md").read_text()
    guest.run("set -e\n" + manual.split("## A tighter set-up")[1].split("```")[1].removeprefix("sh"))
    effective = guest.run(f"grep CapEff /proc/{main_pid(guest)}/status").stdout.split()[1]
    assert not int(effective, 16) & CAP_SYS_ADMIN
    work(guest, "tight")
    assert_profiled(guest, "tight")
    assert "CAP_SYS_ADMIN" in GuestProfctl(guest).run("watch", "/srv/shop", status=1).stderr
    assert [w["state"] for w in GuestProfctl(guest).json("watch", "/srv/shop", "--unprotected")["watches"]] == ["armed"]


def test_upgrade_and_removal_keep_the_data(guest):
    """The last to use this guest, which it leaves without profd."""
    work(guest, "kept")
    pid = main_pid(guest)
    guest.run("dpkg --install /srv/profd.deb")
    wait_for_service(guest)
    assert main_pid(guest) != pid
    guest.run("dpkg --remove profd && ! systemctl is-active profd.service profd.socket profd-deadcode.timer")
    assert "/tmp/kept" in guest.run("dpkg-deb --extract /srv/profd.deb spare &&"
                                    " spare/usr/bin/profctl --db /var/lib/profd/profd.db binaries --binary kept").stdout


def breakpoints(guest):
    """How many bytes of the code of the unit `shop` differ from its file."""
    return int(guest.run("""pid=$(systemctl show --property MainPID --value shop)
        set -- $(grep 'r-xp.*/srv/shop' /proc/$pid/maps | tr - ' ')
        cmp -l -n $((0x$2 - 0x$1)) -i $((0x$1)):$((0x$5)) /proc/$pid/mem /srv/shop | wc -l""").stdout)


def assert_watches_a_service(guest):
    """Leaves the guest with a new daemon, whose watch is armed."""
    profctl = GuestProfctl(guest)
    [watch] = profctl.json("watch", "/srv/shop")["watches"]
    assert (watch["state"], watch["protected"]) == ("armed", True)
    guest.run("mkfifo /run/orders && systemd-run --unit shop sh -c 'exec /srv/shop <>/run/orders >/run/answers' &&"
              " printf 'run 10 12 1\\nrun 50 50 1000000\\nfork 70\\n' >/run/orders &&"
              " until [ $(wc -l </run/answers) = 4 ]; do sleep 0.5; done")
    guest.run("echo run 99 99 1 | /srv/shop")
    [binary] = profctl.json("deadcode", "--min-watched", "0s")["binaries"]
    assert {function["name"] for function in binary["functions"]} - {"wait_for_line"} == \
        {f"step_{n}" for n in set(range(10, 100)) - {10, 11, 12, 50, 70, 99}}, binary

    pid = main_pid(guest)
    assert not int(guest.run(f"grep CapPrm /proc/{pid}/status").stdout.split()[1], 16) & CAP_DAC_OVERRIDE
    assert breakpoints(guest) >= 84
    guest.run(f"echo p:others/kept /opt/workload:0x1000 >>{DEFINITIONS}; kill -9 {pid};"
              " until systemctl show --property SubState profd | grep -q auto-restart; do sleep 0.2; done")
    assert guest.run(f"cut -d' ' -f1 {DEFINITIONS}").stdout == "p:others/kept\n"
    assert breakpoints(guest) == 0
    wait_until(lambda: [w["state"] for w in profctl.json("watch")["watches"]] == ["armed"], "the next daemon", 300)


@pytest.mark.parametrize("kernel", ["stock", "5.10"])
def test_older_kernels_watch_a_service_and_nothing_is_left(disk, downloads, kernel):
    with debian.boot(disk, downloads[kernel].result()) as guest:
        wait_for_service(guest)
        release = "5.10." if kernel == "5.10" else "6.1." if DEBIAN_RELEASE == "bookworm" else "6.12."
        assert guest.run("uname -r").stdout.startswith(release)
        assert_watches_a_service(guest)
        assert GuestProfctl(guest, user=MEMBER).json("status")["samples"] > 0
        guest.run("dpkg --purge profd")
        assert guest.run(f"cut -d' ' -f1 {DEFINITIONS}").stdout == "p:others/kept\n"


def test_units_are_valid_and_confined(root):
    units = "profd.service profd.socket profd-deadcode.service profd-deadcode.timer profd-push.service profd-push.timer"
    assert root.run(f"systemd-analyze verify --man=no {units}").stderr == ""
    run([need("systemd-analyze"), "security", "--offline=yes", f"--root={root.path}", "--threshold=30",
         "profd.service", "profd-deadcode.service", "profd-push.service"])


def test_package_is_clean_under_lintian(package):
    result = run([need("lintian"), "--fail-on=error,warning", package], status=None, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr


def test_clone_installed_in_a_prefix_runs_the_main_job(package, workload, tmp_path):
    """Takes over the package's objects, which do not depend on the prefix."""
    clone, prefix = package.with_name("clone"), tmp_path / "prefix"
    run(["meson", "configure", "build-deb", f"--prefix={prefix}", "-Dunit_directory=lib/systemd/system"], cwd=clone)
    run(["meson", "install", "-C", "build-deb"], cwd=clone, timeout=900)
    shutil.rmtree(clone)
    profctl = prefix / "bin/profctl"
    run([profctl, "record", "--", workload, "work", 300], cwd=tmp_path)
    heatmap = json.loads(run([profctl, "--db", "profd.db", "heatmap", "--json"], cwd=tmp_path).stdout)
    assert heatmap["binaries"][0]["path"] == str(workload) and heatmap["binaries"][0]["buckets"]
    assert f"ExecStart={prefix}/bin/profd\n" in (prefix / "lib/systemd/system/profd.service").read_text()
