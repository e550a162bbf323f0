"""profd under a service manager: socket activation, notifications, the watchdog and reloads."""
import signal
import socket

import pytest

from support import need, wait_until


@pytest.fixture
def messages(cleanup, monkeypatch, tmp_path):
    """An iterator over what the daemon notifies."""
    listener = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    listener.bind("")
    listener.settimeout(60)
    monkeypatch.setenv("NOTIFY_SOCKET", "@" + listener.getsockname()[1:].decode())
    return iter(lambda: listener.recv(4096).decode(), None)


def reload(daemon, messages, config):
    (daemon.socket.parent / "profd.conf").write_text(config)
    daemon.process.send_signal(signal.SIGHUP)
    assert next(messages).startswith("RELOADING=1")
    return next(messages)


def test_it_says_when_it_is_ready_alive_and_stopping(attach, workload, messages, monkeypatch):
    monkeypatch.setenv("WATCHDOG_USEC", "600000")
    _, daemon = attach(workload, "wait")
    assert [next(messages), next(messages)] == ["READY=1", "WATCHDOG=1"]
    daemon.stop()
    assert next(message for message in messages if message != "WATCHDOG=1") == "STOPPING=1"


def test_it_takes_over_a_socket_and_leaves_it_in_place(start_workload, start_daemon, workload):
    process = start_workload(workload, "wait")
    activate = f'exec {need("systemd-socket-activate")} --listen "$6" "$0" "$@"'
    daemon = start_daemon("--pid", process.pid, wrapper=("sh", "-c", activate))
    daemon.stop()
    assert daemon.socket.is_socket()


def test_a_reload_applies_what_it_can_and_a_bad_config_changes_nothing(attach, workload, messages):
    _, daemon = attach(workload, "wait", frequency=None, config="[sampling]\nfrequency = 50\n")
    assert next(messages) == "READY=1"

    def rate():
        return daemon.json("status")["daemon"]["frequency_hz"]

    assert reload(daemon, messages, "[sampling]\nfrequency = 200\nring_size = 1M\n") == "READY=1\nSTATUS="
    wait_until(lambda: rate() == 200, "the new rate")
    assert "'ring_size' in [sampling] takes effect at the next restart" in daemon.log
    assert "frequncy" in reload(daemon, messages, "[sampling]\nfrequency = 300\nfrequncy = 1\n")
    assert "the old settings stay in force" in daemon.log and rate() == 200
    assert "profd_reload_failed 1" in daemon.run("status", "--format", "prometheus").stdout
    reload(daemon, messages, "[filter]\ninclude_units = ngnix\n")
    text = daemon.run("status").stdout
    assert "include_units = ngnix" in text and "refused" not in text
