"""Rollouts of an image under a real runtime, crun, with a new overlay for each container."""
import json
import platform
import re
import tempfile
from pathlib import Path

import pytest

from guest.machine import X86_64, GuestProfctl, Image, boot, fetch_kernel
from support import need, run, wait_until
from support.environment import CACHE_DIR
from support.watching import STEPS

pytestmark = [pytest.mark.guest, pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 host")]


def fetch_overlayfs() -> Path:
    release = re.search(rb"(\d+\.\d+\.[\w.+-]+-amd64) \(", fetch_kernel(X86_64).read_bytes())[1].decode()
    module = CACHE_DIR / f"overlay-{release}.ko"
    if not module.exists():
        with tempfile.TemporaryDirectory(dir=CACHE_DIR) as folder:
            run(["apt-get", "download", f"linux-image-{release}"], cwd=folder, timeout=300)
            run(["sh", "-c", "dpkg --fsys-tarfile ./*.deb | tar xO --wildcards '*/overlay.ko.xz' | xz -d >ko"],
                cwd=folder)
            Path(folder, "ko").rename(module)
    return module


def config(name, release):
    return {"ociVersion": "1.0.0", "root": {"path": f"/c/{name}/root"},
            "process": {"args": ["server"], "env": ["PATH=/bin:/app"], "cwd": "/", "user": {"uid": 0, "gid": 0}},
            "mounts": [{"destination": "/proc", "type": "proc", "source": "proc"},
                       {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"}],
            "annotations": {"io.kubernetes.cri.container-name": "web", "io.kubernetes.cri.sandbox-name": name,
                            "io.kubernetes.cri.sandbox-namespace": "prod",
                            "io.kubernetes.cri.image-name": f"example.org/shop/web:{release}"},
            "linux": {"cgroupsPath": f"/{name}", "namespaces": [{"type": "pid"}, {"type": "mount"}]}}


def test_three_rollouts_give_one_report(build_dir, compile_program, tmp_path):
    image = Image(tmp_path / "root")
    for program in (build_dir / "profd", build_dir / "profctl", build_dir / "profd-worker", Path(need("crun"))):
        image.add_program(program)
    image.add_file(fetch_overlayfs(), "/overlay.ko")
    for release in 1, 2, 3:
        for library in re.findall(r"(/\S+) \(0x", run(["ldd", compile_program("watched.c", "-g")]).stdout):
            image.add_file(library, f"/images/base{library}")
        image.add_file(compile_program("watched.c", "-g", f"-DVERSION={release}"), f"/images/{release}/app/server")
        (image.root / f"web-{release}.json").write_text(json.dumps(config(f"web-{release}", release)))
    with boot(image) as guest:
        guest.run("insmod /overlay.ko && mkdir /c && mount -t tmpfs c /c && cp -a /images /c")
        # An emulated CPU on a busy host may need longer than the default to arm a file.
        guest.run("printf '[watch]\\nhold = 60s\\n' >/profd.conf")
        guest.run("profd --config /profd.conf --db /run/db --socket /run/sock --frequency 200 >log 2>&1 &")
        daemon = GuestProfctl(guest, "--socket", "/run/sock")
        wait_until(lambda: daemon.run("status", status=None).returncode == 0, "profd to answer", timeout=300)
        daemon.run("watch", "--image", "shop/web")
        for release in 1, 2, 3:
            # The first step runs once, at the very start. A busy mount would fail the last command.
            guest.run(f"""set -e; mkdir /c/web-{release}; cd /c/web-{release}; mkdir upper work root
                cp /web-{release}.json config.json
                mount -t overlay none -o lowerdir=/c/images/{release}:/c/images/base,upperdir=$PWD/upper,\\
workdir=$PWD/work root
                printf 'run {release}0 {release}0 1\\nrun 50 50 500000\\n' | crun run --no-pivot web-{release}
                umount root""")
        listed = daemon.json("deadcode", "--image", "shop/web", "--min-watched", 0)["binaries"]
        assert [binary["path"] for binary in listed] == ["/app/server"]
        [report] = listed
        dead = {int(f["name"][5:]) for f in report["functions"] if f["name"].startswith("step_")}
        assert (report["path"], dead) == ("/app/server", STEPS - {10, 20, 30, 50}), \
            (report["observed"], guest.run("cat log").stdout)
        assert report["observed"]["blind_ns"] == 0
        servers = [p for p in daemon.json("processes", "--namespace", "prod")["processes"] if p["comm"] == "server"]
        assert {(p["pod"], p["image"]) for p in servers} == \
            {(f"web-{n}", f"example.org/shop/web:{n}") for n in (1, 2, 3)}
