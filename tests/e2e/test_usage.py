"""Mistakes get a message with the next step, and the manual matches --help."""
import json
import os
import re
import shutil
import signal
import socket
import subprocess

import pytest

from support import BUILD_DIR, CHECKOUT, Profctl, profctl, run, wait_until
from support.workload import WORK, Profile


def check_config(tmp_path, text, *flags, status=0):
    (tmp_path / "conf").write_text(text)
    return run([BUILD_DIR / "profd", "--config", tmp_path / "conf", "--check-config", *flags], status=status)


@pytest.mark.parametrize("arguments, status, advice", [
    ("status", 1, "no daemon is listening .* start profd"),
    ("heatmpa", 2, "did you mean heatmap"),
    ("top --pdi 1", 2, "did you mean --pid"),
    ("top --pid", 2, "needs a value"),
    ("top --comm a --comm b", 2, "given twice"),
    ("annotate --function a --function b", 2, "--function is given twice"),
    ("--socket x top", 2, "--socket is given twice"),
    ("top --pid 12k", 2, "not a whole number"),
    ("top --since 3M", 2, "minutes or months"),
    ("top --since 01/12/2026", 2, "the day from the month"),
    ("deadcode --min-watched 3M", 2, "minutes or months"),
    ("density --cutoff 0.99", 2, "0.99% or 99%"),
    ("fleet binaries", 2, "leave out --socket"),
    ("top redis", 2, "--binary NAME"),
    ("top --since yesteryear", 2, "2026-12-01"),
    ("top --db x", 2, "either --socket"),
])
def test_mistakes_on_the_command_line(tmp_path, arguments, status, advice):
    result = profctl("--socket", tmp_path / "absent", *arguments.split(), status=status)
    assert re.search(advice, result.stderr) and not result.stdout


def test_selectors_that_find_nothing(attach, workload):
    process, daemon = attach(workload, "wait work 20 wait")
    assert "no samples yet" in daemon.run("heatmap", status=1).stderr
    assert "give it work" in daemon.run("heatmap", "--pid", process.pid, status=1).stderr
    process.step()
    for selector, advice in (("--pid 2147483647", "profctl processes"), ("--binary nosuch", "profctl binaries"),
                             ("--comm nosuch", "no samples match"), ("--until 2020-01-01", "there are some from"),
                             ("--event nosuch", daemon.json("status")["event"])):
        assert advice in daemon.run("heatmap", *selector.split(), status=1).stderr


def test_an_ambiguous_name_lists_the_choices(compile_program, tmp_path):
    recording = Profctl("--db", tmp_path / "db")
    programs = [compile_program("releases.c", name="workload"), compile_program("workload.c", "-pthread")]
    for program, arguments in zip(programs, (["a"], ["work", 20])):
        recording.run("record", "--frequency", 4000, program, *arguments)
    message = recording.run("top", "--binary", "workload", status=1).stderr
    assert "ambiguous" in message and all(str(program) in message for program in programs)
    build_id = recording.json("binaries", "--binary", programs[1])["binaries"][0]["build_id"]
    assert recording.json("top", "--binary", build_id[:8])["functions"][0]["binary"] == str(programs[1])


def test_record_reports_the_command_s_failure(tmp_path):
    assert "cannot run nosuch" in profctl("record", "nosuch", cwd=tmp_path, status=1).stderr
    result = profctl("record", "sh", "-c", "echo out; exit 7", cwd=tmp_path, status=1)
    assert result.stdout == "out\n" and "status 7" in result.stderr and (tmp_path / "profd.db").exists()


def test_record_does_not_run_the_command_if_it_cannot_sample(tmp_path):
    assert "nosuch" in profctl("record", "--event", "nosuch", "touch", "ran", cwd=tmp_path, status=None).stderr
    assert not list(tmp_path.iterdir())


def test_record_says_once_what_is_wrong_with_its_flags(tmp_path):
    assert len(profctl("record", "--frequency", 0, "true", cwd=tmp_path, status=2).stderr.splitlines()) == 1
    assert "only with --probe" in profctl("record", "--unprotected", "true", cwd=tmp_path, status=2).stderr


def test_record_counts_what_it_stored_and_says_when_it_adds(spawn, workload, tmp_path):
    process = spawn([workload, "work", 60000])
    recording = Profctl("--db", tmp_path / "db")
    arguments = ("record", "--pid", process.pid, "--duration", "200ms", "--frequency", 10000)
    assert recording.json(*arguments)["samples"] == recording.json("status")["samples"]
    assert "--since" in recording.run(*arguments).stderr
    assert json.loads(recording.run("record", "--json", "echo", "not JSON").stdout)["lost"] == 0


def test_a_query_leaves_an_empty_file_empty(tmp_path):
    (tmp_path / "db").touch()
    assert "is empty" in profctl("--db", tmp_path / "db", "status", status=1).stderr
    assert (tmp_path / "db").read_bytes() == b""


def test_an_interrupted_recording_is_kept(spawn, workload, tmp_path):
    recorder = spawn([BUILD_DIR / "profctl", "--db", tmp_path / "db", "record", "--frequency", 4000, workload,
                      *WORK.split(), "wait"], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                     preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))  # a background job ignores it
    recorder.stdout.readline()
    os.kill(recorder.pid, signal.SIGINT)
    assert recorder.wait(60) == 0
    Profile(Profctl("--db", tmp_path / "db")).assert_only(workload)


def test_record_leaves_a_running_process_running(spawn, workload, tmp_path):
    process = spawn([workload, "work", 60000])
    recording = Profctl("--db", tmp_path / "db")
    wait_until(lambda: recording.json("record", "--pid", process.pid, "--duration", "100ms")["samples"])
    assert process.poll() is None and recording.json("processes")["processes"][0]["pid"] == process.pid


@pytest.mark.parametrize("text, advice", [
    ("[sampling]\nfrequncy = 5", r"conf:2: .* did you mean 'frequency' in \[sampling\]"),
    ("frequency = 5", r"conf:1: .* 'frequency' in \[sampling\]"),
    ("[sampling]\nfrequency = 5\nfrequency = 6", "conf:3: frequency: it is set twice"),
    ("[storage]\nflush_interval = 10", "give it a unit"),
    ("[storage]\nflush_interval = 2d", "at most 3600s"),
    ("[storage]\ndatabase", "conf:2: expected 'key = value'"),
    ("[storage]\nhost_id =\u00a0web1", "conf:2: the value has a no-break space"),
    ("[storage]\nhost_id = web1\u200b", "conf:2: the value has a zero-width space"),
    ("[storage]\nhost_name = \u201cweb1\u201d", "conf:2: the value has a curly quote"),
    ("[storage]\r\r\n\rdatabase\r", "conf:4: expected 'key = value'"),
    ("# a\n[storage # b]", "conf:2: expected 'key = value'"),
    ("[storage]\ndatabase # = a", "conf:2: expected 'key = value'"),
    pytest.param("[storage]\nhost_id = " + "a" * 8180, "conf:2: a line may be at most 8189", id="long line"),
    ("[storage] oops\nretention = 9d", "conf:1: expected 'key = value'"),
    ("[storage] retention = 9d\n[watch] hold = 3M", "conf:2: hold: .* minutes or months"),
    ("[storage]\nhost_id = a host_name = b", "'host_name' needs a line of its own"),
    ("[storage]\nhost_id == a", "with one '='"),
    ("[storage]\ndatabase = ~/profd.db", "needs a shell"),
    ("[filter]\nexclude_units = a ; b", "a comment or more of the list"),
    ("[filter]\nexclude_units = a ; b, c", "a comment or more of the list"),
    ("[filter]\nexclude_units = a\u00a0b", "no-break space"),
    ("[filter]\nexclude_units = [\na]", "conf:2: .* bracket"),
    ("[filter]\ninclude_units = !a", "no negation"),
    ("[sampling]\nevent = nosuch", "nosuch"),
    ("[zzz]\nqqqqq = 1", r"unknown section \[zzz\]"),
    ("[sampling]\npid = 1\ncgroup = /", "either PIDs or cgroups"),
])
def test_mistakes_in_the_config(tmp_path, text, advice):
    assert re.search(advice, check_config(tmp_path, text, status=2).stderr)


def test_flags_override_the_config_and_the_printed_form_reads_back(tmp_path):
    text = '\ufeff[Sampling]\r\n  Frequency = 7 # slow\r\n  pid = 1, 2\r\n[storage]\r\nflush-interval = "1.5 s"\r\n'
    printed = check_config(tmp_path, text).stdout
    assert {"frequency = 7", "pid = 1 2", "flush_interval = 1500ms"} <= set(printed.splitlines())
    assert check_config(tmp_path, printed).stdout == printed
    overridden = check_config(tmp_path, text, "--frequency", 9, "--cgroup", "/a").stdout
    assert {"frequency = 9", "pid =", "cgroup = /a"} <= set(overridden.splitlines())


def test_settings_read_as_they_were_meant(tmp_path):
    typed = ('[storage] retention = 3 months\nmax size = 1.2 GB;\nhost_name = "Bob\'s"\n'
             '[filter]\nexclude_binaries = a;b ; two agents\nexclude_binaries = ["c d", e]\ninclude_binaries = [vdso]\n'
             '[symbols]\ndebug_directories = /a:/b\n[watch] unprotected = True\nexec_rate = 50,000\n'
             '[sampling]\ncpu_budget = 0,5 %\nbranches = no\nfrequency = 1 kHz')
    printed = check_config(tmp_path, typed).stdout
    assert {"retention = 90d", "max_size = 1288490189", "host_name = \"Bob's\"", 'include_binaries = ["[vdso]"]',
            'exclude_binaries = ["a", "b", "c d", "e"]', "debug_directories = /a /b", "unprotected = yes",
            "exec_rate = 50000", "cpu_budget = 0.5%", "branches = off", "frequency = 1000"} <= set(printed.splitlines())
    assert check_config(tmp_path, printed).stdout == printed


def test_a_doubtful_value_is_read_as_documented_and_named(tmp_path):
    result = check_config(tmp_path, '[filter]\nexclude_binaries = "a b"\n[watch]\nmemory = 512')
    assert {"exclude_binaries = a b", "memory = 512"} <= set(result.stdout.splitlines())
    assert 'write ["a b"]' in result.stderr and "512M" in result.stderr


def test_the_daemon_says_which_of_two_values_it_takes(tmp_path):
    result = check_config(tmp_path, "", "--frequency", 5, "--frequency", 9, "--pid", 1, "--pid", 2)
    assert {"frequency = 9", "pid = 1 2"} <= set(result.stdout.splitlines())
    assert result.stderr == "profd: warning: --frequency is given twice, so '5' gives way to '9'\n"


def test_lists_in_flags_add_up_and_slips_in_requests_are_named(attach, workload):
    process, daemon = attach(workload, "wait work 20 wait")
    process.step()
    sizes = daemon.json("heatmap", "--binary", workload, "--block-size", "64,4K,256K")["binaries"]
    assert daemon.json("heatmap", "--binary", workload, "--block-size", "64; 4 KiB", "--block-size", "256k")[
        "binaries"] == sizes
    listed = daemon.json("coverage", "--binary", workload, "--state", "[executed]", "--state", "inlined; unseen")
    assert {function["state"] for function in listed["binaries"][0]["functions"]} == {"executed", "unseen"}
    for fields, cause in (('"method":"top","limit":1', "no parameter 'limit'"),
                          ('"method":"top","params":{"comm":"a","comm":"b"}', "duplicate"),
                          ('"method":"deadcode","params":{"min_watched":"3M"}', "minutes or months"),
                          ('"method":"boost","params":{"duration":"0","hz":9}', "no parameter 'hz'"),
                          ('"method":"watch","params":{"path":["/a"]}', "must be a string"),
                          ('"method":"watch","params":{"path":"/a","rearm":"yes"}', "true or false")):
        with socket.socket(socket.AF_UNIX) as client:
            client.connect(str(daemon.socket))
            client.sendall(f'{{"version":1,{fields}}}'.encode())
            client.shutdown(socket.SHUT_WR)
            assert cause in json.loads(client.makefile().readline())["error"]["message"]


def test_the_manual_has_every_command_flag_and_key(tmp_path):
    def page(name):
        return (CHECKOUT / "docs/man" / name).read_text().replace("\\-", "-")

    def flags(text):
        return set(re.findall(r"^  (--[a-z-]+)", text, re.M))

    commands = re.findall(r"^  ([a-z]+)  ", profctl("--help").stdout, re.M)
    documented = set(re.findall(r"[a-z-]+", " ".join(re.findall(r"^\.(?:SS|B[IR]?) .*", page("profctl.1"), re.M))))
    assert "heatmap" in commands and set(commands) <= documented
    for command in commands:
        assert flags(profctl(command, "--help").stdout) <= documented
    assert flags(run([BUILD_DIR / "profd", "--help"]).stdout) <= set(re.findall(r"--[a-z-]+", page("profd.8")))
    keys = re.findall(r"^(\w+) =", check_config(tmp_path, "").stdout, re.M)
    assert sorted(keys) == sorted(re.findall(r'^\.BI (\w+) " =', page("profd.conf.5"), re.M))


def test_the_installed_programs_work_after_a_move(workload, tmp_path):
    run(["meson", "install", "-C", BUILD_DIR, "--no-rebuild", "--destdir", tmp_path / "staged"])
    shutil.move(next((tmp_path / "staged").rglob("bin")).parent, tmp_path / "moved")
    installed = [tmp_path / "moved/bin/profctl", "--db", tmp_path / "db"]
    run([*installed, "record", "--frequency", 4000, workload, "work", 20])
    assert "heavy" in run([*installed, "heatmap"]).stdout
    assert (tmp_path / "moved/share/man/man1/profctl.1").exists()
