"""Containers are named from the node's files, and watched from their start. The tests lay out those files."""
import json
import os
import shutil
import signal
import time

import pytest

from support import Profctl, run, wait_until
from support.database import db_rows
from support.watching import STEPS, dead_steps

ID = "0123456789abcdef" * 4
TASKS = "run/containerd/io.containerd.runtime.v2.task/k8s.io"
IMAGE = "example.org:5000/shop/web:1.2"
CRI = {"io.kubernetes.cri.container-name": "web", "io.kubernetes.cri.image-name": IMAGE,
       "io.kubernetes.cri.sandbox-name": "web-7", "io.kubernetes.cri.sandbox-namespace": "prod"}
CRIO = {"io.kubernetes.container.name": "web", "io.kubernetes.cri-o.ImageName": IMAGE,
        "io.kubernetes.pod.name": "web-7", "io.kubernetes.pod.namespace": "prod"}
IN_POD, ALONE = ("web", IMAGE, "web-7", "prod"), ("web", IMAGE, None, None)
# The cgroup, a file and its contents, and the names.
RUNTIMES = [
    ("docker-{}.scope", "var/lib/docker/containers/{}/config.v2.json", {"Name": "/web", "Config": {"Image": IMAGE}},
     ALONE),
    ("pod.slice:cri-containerd:{}", TASKS + "/{}/config.json", {"annotations": CRI}, IN_POD),
    ("crio-{}.scope", "run/containers/storage/overlay-containers/{}/userdata/config.json", {"annotations": CRIO},
     IN_POD),
    ("libpod-{}.scope", "var/lib/containers/storage/overlay-containers/containers.json",
     [{"id": "3" + ID[1:], "names": ["web"], "metadata": json.dumps({"image-name": IMAGE})}], ALONE),
    ("{}", "var/log/containers/web-7_prod_web-{}.log", "", ("web", None, "web-7", "prod")),
    ("{}", TASKS + "/{}/config.json", {"annotations": {"nerdctl/name": "a\x1b[2J", "io.kubernetes.pod.name": 7}},
     ("a\\x1b[2J", None, None, None)),
]


def write(path, contents):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(contents))


@pytest.fixture
def node(tmp_path, monkeypatch):
    (tmp_path / "node").mkdir()
    monkeypatch.setenv("PROFD_NODE_ROOT", str(tmp_path / "node"))
    return tmp_path / "node"


@pytest.mark.sanitize
def test_each_runtimes_containers_are_named_and_selected(node, cgroup, start_daemon, spawn, workload, tmp_path):
    daemon = start_daemon("--cgroup", cgroup.path, frequency=999)
    expected = {}
    for number, (group, file, contents, names) in enumerate(RUNTIMES):
        its_id = f"{number}{ID[1:]}"
        expected[its_id] = names
        write(node / file.format(its_id), contents)
        inside = cgroup.path / group.format(its_id)
        inside.mkdir()
        try:
            run([workload, "work", 80], preexec_fn=lambda at=inside: (at / "cgroup.procs").write_text("0"))
        finally:
            inside.rmdir()
    daemon.run("snapshot", tmp_path / "snapshot")
    merged = Profctl("--db", tmp_path / "merged.db")
    merged.run("merge", tmp_path / "snapshot")
    rows = db_rows(tmp_path / "merged.db", "SELECT container_id, container, image, pod, namespace FROM containers")
    assert {row[0]: tuple(row[1:]) for row in rows} == expected

    def chosen(*selector):
        return "".join(sorted({p["container_id"][0] for p in merged.json("processes", *selector)["processes"]}))

    assert chosen("--container", "web") == "01234"
    assert chosen("--container", ID[:12]) == "0"
    assert chosen("--image", "web") == chosen("--image", "shop/web:1.*") == chosen("--image", IMAGE) == "0123"
    assert chosen("--image", "eb") == chosen("--image", "web:1") == chosen("--namespace", "dev") == ""
    assert chosen("--pod", "web-*") == "124"
    assert chosen("--namespace", "prod", "--image", "web") == "12"
    assert "prod/web-7/web" in merged.run("processes").stdout


@pytest.fixture
def prepare(node, build):
    """prepare(number, ...) -> the program of a new container whose bundle is ready, as containerd lays it out."""
    def bundle(number, *flags, args=("server",), name="web", cgroup="", folder=None):
        folder = folder or node / TASKS / f"{number}{ID[1:]}"
        (folder / "rootfs/app").mkdir(parents=True)
        program = build(f"built-{number}", *flags).rename(folder / "rootfs/app/server")
        (folder / "rootfs/bin").symlink_to("/app")
        write(folder / "config.json", {"root": {"path": "rootfs"}, "process": {"args": args, "env": ["PATH=/x:/bin"]},
                                       "linux": {"cgroupsPath": cgroup},
                                       "annotations": {**CRI, "io.kubernetes.cri.container-name": name}})
        return program
    return bundle


def wait_for_gate(daemon, program):
    """A real runtime takes some milliseconds from here to the start."""
    def marks():
        return "".join(run(["sh", "-c", f"cat /proc/{daemon.process.pid}/task/*/fdinfo/*"], status=None).stdout)
    wait_until(lambda: f"fanotify ino:{program.parent.stat().st_ino:x} " in marks(), "the gate")


def test_rollouts_are_one_program_through_a_restart(prepare, blind_daemon):
    daemon = blind_daemon()
    daemon.run("watch", "--container", "web")
    for release in 1, 2, 3:
        other = prepare(release + 5, "-DVERSION=9", name="other")
        program = prepare(release, f"-DVERSION={release}")
        wait_for_gate(daemon, program)
        run([program], input=f"run {release}0 {release}0 1\n")
        run([other], input="run 70 70 1\n")
        daemon.run("watch")
        shutil.rmtree(program.parents[2])
        if release == 2:
            daemon.stop()
            daemon = blind_daemon(db=daemon.db)
    assert dead_steps(daemon, "/app/server") == STEPS - {10, 20, 30}
    assert [b["path"] for b in daemon.json("deadcode", "--container", "web")["binaries"]] == ["/app/server"]
    daemon.run("unwatch", "--container", "web")
    assert daemon.json("watch")["watches"] == []


def test_sampled_files_that_are_not_watched_stay_out_of_the_report(prepare, cgroup, start_daemon, workload):
    program, daemon = prepare(1), start_daemon("--cgroup", cgroup.path, frequency=999)
    daemon.run("watch", "--image", "web")
    inside = cgroup.path / f"1{ID[1:]}"
    inside.mkdir()
    try:
        for argv in [program], [workload, "work", 80]:
            run(argv, input="run 10 10 20000000\n", preexec_fn=lambda: (inside / "cgroup.procs").write_text("0"))
    finally:
        inside.rmdir()

    def reported(*selector):
        return {os.path.basename(b["path"]) for b in daemon.json("deadcode", *selector)["binaries"]}

    assert reported("--image", "web") == {"server"}
    assert reported("--namespace", "prod") == {"server", os.path.basename(workload)}


def test_a_container_that_was_running_gives_no_verdict(prepare, blind_daemon, serve):
    server, daemon = serve(prepare(1)), blind_daemon()
    server.step(10)
    [watch] = daemon.json("watch", "--image", "web")["watches"]
    assert watch["unseen_pids"] == [server.process.pid]
    assert not dead_steps(daemon, "/app/server")


def test_a_start_that_was_never_heard_voids_the_time(prepare, blind_daemon):
    daemon = blind_daemon()
    daemon.run("watch", "--container", "web")
    first = prepare(1)
    wait_for_gate(daemon, first)
    run([first], input="run 10 10 1\n")
    assert dead_steps(daemon, "/app/server") == STEPS - {10}
    second = prepare(2, "-DVERSION=2")
    wait_until(lambda: len(daemon.json("watch")["watches"]) == 2, "the second build")
    shutil.rmtree(second.parents[2])
    wait_until(lambda: not dead_steps(daemon, "/app/server"), "the time to be void")


@pytest.mark.parametrize("directory_is_seen", [False, True])
def test_a_container_that_came_and_went_unseen_voids_the_time(prepare, blind_daemon, directory_is_seen):
    first, daemon = prepare(1), blind_daemon()
    daemon.run("watch", "--container", "web")
    run([first], input="run 10 10 1\n")
    assert dead_steps(daemon, "/app/server") == STEPS - {10}
    if directory_is_seen:
        first.parents[2].with_name("2" + ID[1:]).mkdir()
        daemon.run("watch", "--container", "web")
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        os.waitid(os.P_PID, daemon.process.pid, os.WSTOPPED)
        second = prepare(2, "-DVERSION=2")
        run([second], input="run 20 20 1\n")
        shutil.rmtree(second.parents[2])
    finally:
        daemon.process.send_signal(signal.SIGCONT)
    wait_until(lambda: daemon.json("deadcode", "--binary", "/app/server")["binaries"][0]["observed"]["restart"],
               "the time to be void")


@pytest.mark.parametrize("removed", ["container", "runtime"])
def test_a_container_that_went_before_its_runtime_was_noticed_voids_the_time(prepare, blind_daemon, node, removed):
    first, daemon = prepare(1), blind_daemon()
    daemon.run("watch", "--container", "web")
    run([first], input="run 10 10 1\n")
    assert dead_steps(daemon, "/app/server") == STEPS - {10}
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        os.waitid(os.P_PID, daemon.process.pid, os.WSTOPPED)
        bundle = node / "run/crun/web"
        bundle.mkdir(parents=True)
        run([prepare(2, "-DVERSION=2", folder=bundle)], input="run 20 20 1\n")
        wait_until(lambda: time.time() > bundle.stat().st_ctime + 0.05, "as long as a real container lives")
        shutil.rmtree(bundle if removed == "container" else bundle.parent)
    finally:
        daemon.process.send_signal(signal.SIGCONT)
    wait_until(lambda: daemon.json("deadcode", "--binary", "/app/server")["binaries"][0]["observed"]["restart"],
               "the time to be void")


def test_launchers_and_links_out_of_the_root_get_no_probes(prepare, blind_daemon, build, cgroup):
    within = str(cgroup.path).removeprefix(run(["findmnt", "-no", "TARGET", "-T", cgroup.path]).stdout.strip())
    program = prepare(1, args=("sh", "-c", "escape; climb && exec server"), cgroup=f"{within}/one")
    prepare(2, "-DVERSION=2", cgroup=f"{within}-other/one")
    shutil.copy(program, program.with_name("sh"))
    outside = build("outside")
    program.with_name("escape").symlink_to(outside)
    program.with_name("climb").symlink_to(os.path.relpath(outside, program.parent))
    assert [w["path"] for w in blind_daemon().json("watch", "--cgroup", cgroup.path)["watches"]] == ["/app/server"]


def test_a_dry_run_arms_nothing(prepare, blind_daemon):
    program, daemon = prepare(1), blind_daemon()
    [row] = daemon.json("watch", "--dry-run", "--image", "web")["planned"]
    assert (row["path"], row["refusal"]) == ("/app/server", None) and row["armed"] >= len(STEPS)
    assert daemon.json("watch")["targets"] == []
    assert run([program], input="").stdout == "ready\n"


def test_a_release_that_cannot_be_watched_voids_the_time(prepare, blind_daemon):
    first, daemon = prepare(1), blind_daemon()
    daemon.run("watch", "--image", "web")
    run([first], input="run 10 10 1\n")
    assert dead_steps(daemon, "/app/server") == STEPS - {10}
    daemon.stop()
    with prepare(2, "-DVERSION=2").open("r+b") as second:
        second.truncate(64)
    daemon = blind_daemon(db=daemon.db)
    assert "failed" in [watch["state"] for watch in daemon.json("watch")["watches"]]
    run([first], input="run 10 10 1\n")
    assert not dead_steps(daemon, "/app/server")
