"""A QEMU guest with the smallest Debian that has systemd, of the host's release. Building it needs root."""
import contextlib
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from guest.machine import KERNEL_OPTIONS, USERS, X86_64, Guest
from support import need, process_group, run
from support.environment import CACHE_DIR, DEBIAN_RELEASE

# systemd, and the libraries that the package depends on.
PACKAGES = ("systemd", "libdw1", "libevent-core-2.1-7", "libjansson4", "libnettle8", "libpfm4",
            "libsqlite3-0", "libxxhash0", "libzydis4.0" if DEBIAN_RELEASE == "bookworm" else "libzydis4.1")

CONSOLE_UNIT = """[Service]
ExecStart=/usr/local/bin/console
StandardInput=tty
TTYPath=/dev/ttyS0
"""


def fetch_root() -> Path:
    """An archive of the root, made once from the host's mirror."""
    archive = CACHE_DIR / f"{DEBIAN_RELEASE}-{len(PACKAGES)}.tar"
    if not archive.exists():
        CACHE_DIR.mkdir(parents=True, exist_ok=True)
        sources = [path for path in map(Path, ("/etc/apt/sources.list.d/debian.sources", "/etc/apt/sources.list"))
                   if path.exists()]
        with tempfile.TemporaryDirectory(dir=CACHE_DIR) as folder:
            run([need("mmdebstrap"), "--variant=essential", f"--include={','.join(PACKAGES)}",
                 "--dpkgopt=force-unsafe-io",
                 *(f"--dpkgopt=path-exclude=/usr/share/{name}/*" for name in ("doc", "info", "locale", "man")),
                 DEBIAN_RELEASE, f"{folder}/root.tar", *sources[:1]], timeout=600, max_file_bytes=1 << 30)
            Path(folder, "root.tar").rename(archive)
    return archive


class Root:
    """The files of a guest, with the users of machine.py."""

    def __init__(self, path: Path, archive: Path) -> None:
        self.path = path
        path.mkdir()
        run(["tar", "-xf", archive, "-C", path])
        for name in ("alice", "bob"):
            self.run(f"systemd-sysusers --inline 'u {name} {USERS[name]}'")
        self.add_file(Path(__file__).with_name("console"), "/usr/local/bin/console")
        units = path / "etc/systemd/system"
        (units / "console.service").write_text(CONSOLE_UNIT)
        (units / "multi-user.target.wants/console.service").symlink_to("../console.service")
        # Work for a first boot or a login, which is slow when emulated.
        for unit in ("getty.target", "ldconfig.service", "systemd-firstboot.service", "first-boot-complete.target",
                     "systemd-journal-catalog-update.service", "modprobe@.service"):
            (units / unit).symlink_to("/dev/null")
        # They would all run at each reload, and find nothing to do.
        shutil.rmtree(path / "usr/lib/systemd/system-generators")
        (path / "etc/machine-id").write_text("0123456789abcdef" * 2 + "\n")

    def add_file(self, source: Path, destination: str) -> None:
        target = self.path / destination.lstrip("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target)

    def run(self, command: str) -> subprocess.CompletedProcess:
        """Runs a command among these files, but on the host's CPU, where no systemd is running."""
        return run(["chroot", self.path, "sh", "-ec", command], env={"PATH": "/usr/sbin:/usr/bin"})

    def pack(self) -> Path:
        disk = self.path.with_suffix(".ext4")
        run([need("mke2fs"), "-q", "-t", "ext4", "-d", self.path, disk, "400M"], max_file_bytes=1 << 30)
        return disk


@contextlib.contextmanager
def boot(disk: Path, kernel: Path) -> Iterator[Guest]:
    """Leaves the disk as it is. Debian's cloud kernels have NVMe and ext4 built in, so there is no initramfs."""
    argv = [need(X86_64.qemu[0]), *X86_64.qemu[1:], "-accel", "tcg", "-m", 1024,
            "-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot", "-kernel", kernel,
            "-drive", f"file={disk},format=raw,if=none,id=root,snapshot=on", "-device", "nvme,drive=root,serial=1",
            "-append", f"root=/dev/nvme0n1 rw init=/lib/systemd/systemd console=ttyS0 {KERNEL_OPTIONS} "
                       "systemd.show_status=no systemd.unit=multi-user.target"]
    with process_group(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                       bufsize=0) as qemu:
        yield Guest(qemu)
