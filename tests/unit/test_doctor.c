#include "tests/unit/test.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "client/render/doctor.h"
#include "collector/live/pmu/perf_access.h"
#include "collector/probes/probe_access.h"
#include "daemon/server/status.h"

#define NOBODY 65534

/* The checks of a child that `restrict_self` has changed. */
static json_t *examine_child(bool (*restrict_self)(int), int argument)
{
	int ends[2], status;

	assert_int_equal(pipe(ends), 0);

	pid_t child = fork();
	if (child == 0)
		_exit(!restrict_self(argument) ||
		      json_dumpfd(json_object_get(status_doctor(), "checks"), ends[1], JSON_STYLE) < 0);
	close(ends[1]);

	json_t *checks = json_loadfd(ends[0], 0, NULL);
	close(ends[0]);
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
	assert_non_null(checks);
	return checks;
}

static const char *field(const json_t *checks, const char *id, const char *key)
{
	const json_t *check;
	size_t i;

	json_array_foreach(checks, i, check)
		if (streq(json_get_text(check, "id"), id))
			return json_get_text(check, key);
	return "absent";
}

static bool become_user(int uid)
{
	return geteuid() != 0 || (setuid((uid_t)uid) == 0 && prctl(PR_SET_DUMPABLE, 1) == 0);
}

static bool refuse_perf_events(int code)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (unsigned)code),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	const struct sock_fprog program = { ARRAY_SIZE(filter), filter };

	return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
}

static bool limit_descriptors(int count)
{
	return setrlimit(RLIMIT_NOFILE, &(struct rlimit){ (rlim_t)count, (rlim_t)count }) == 0;
}

static void test_a_plain_user_gets_what_the_paranoid_level_allows(void **state)
{
	json_auto_t *checks = examine_child(become_user, NOBODY);
	const json_t *check;
	long level = 0;
	size_t i;

	assert_true(kernel_setting(NULL, "perf_event_paranoid", &level));
	if (level <= 2) {
		assert_string_equal(field(checks, "own-processes", "status"), "ok");
		assert_string_equal(field(checks, "whole-host", "status"), level <= 0 ? "ok" : "warning");
		assert_string_equal(field(checks, "kernel", "status"), level <= 1 ? "ok" : "warning");
		assert_contains(field(checks, "event", "message"), "would sample ");
		assert_contains(field(checks, "event", "message"), "branch records");
	}
	if (level >= 2)
		assert_contains(field(checks, "kallsyms", "remedy"), "CAP_SYSLOG");
	assert_string_equal(field(checks, "probes", "status"), "warning");
	assert_contains(field(checks, "other-users", "remedy"), "CAP_SYS_PTRACE");
	assert_contains(field(checks, "deleted-binaries", "remedy"), "CAP_CHECKPOINT_RESTORE");
	json_array_foreach(checks, i, check)
		assert_int_equal(streq(json_get_text(check, "status"), "ok"), !json_object_get(check, "remedy"));
}

static void test_a_blocked_system_call_is_one_error(void **state)
{
	json_auto_t *filtered = examine_child(refuse_perf_events, EPERM);
	json_auto_t *absent = examine_child(refuse_perf_events, ENOSYS);

	assert_string_equal(field(filtered, "own-processes", "status"), "error");
	assert_contains(field(filtered, "own-processes", "message"), "seccomp");
	assert_string_equal(field(filtered, "event", "status"), "absent");
	assert_contains(field(absent, "own-processes", "remedy"), "CONFIG_PERF_EVENTS");
}

static void test_obstacles_to_probes_are_told_apart(void **state)
{
	const struct probe_standing plain = { .filtered = true }, capable = { .capable = true },
				    filtered = { .capable = true, .filtered = true },
				    locked = { .capable = true, .locked_down = true };

	assert_contains(probe_access_explain(-EINVAL, capable).remedy, "5.10");
	assert_contains(probe_access_explain(-EPERM, plain).cause, "CAP_BPF");
	assert_contains(probe_access_explain(-EPERM, filtered).cause, "seccomp");
	assert_contains(probe_access_explain(-EPERM, locked).remedy, "lockdown");
	assert_contains(probe_access_explain(-EACCES, capable).remedy, "SELinux");
	assert_contains(probe_access_explain(-ENOSYS, capable).remedy, "CONFIG_BPF_SYSCALL");
}

static void test_few_descriptors_are_a_warning(void **state)
{
	json_auto_t *checks = examine_child(limit_descriptors, 64);

	assert_contains(field(checks, "descriptors", "message"), "64 descriptors");
	assert_contains(field(checks, "descriptors", "remedy"), "LimitNOFILE=");
}

static void test_text_wraps_but_keeps_commands_whole(void **state)
{
	json_auto_t *result = json_pack("{s[{ssss}{ssssss}]}", "checks", "status", "ok", "message", "fine", "status",
					"warning", "message", "the whole host cannot be sampled now", "remedy",
					"run as root, or `sudo sysctl a=0` once");
	CLEANUP(freep) char *text = NULL;
	size_t size;
	const struct terminal terminal = { .out = open_memstream(&text, &size), .columns = 36 };

	doctor_print(&terminal, result);
	assert_int_equal(fclose(terminal.out), 0);
	assert_string_equal(text, "ok       fine\n"
				  "warning  the whole host cannot be\n"
				  "         sampled now\n"
				  "         remedy: run as root, or\n"
				  "                 `sudo sysctl a=0`\n"
				  "                 once\n");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_plain_user_gets_what_the_paranoid_level_allows),
		cmocka_unit_test(test_a_blocked_system_call_is_one_error),
		cmocka_unit_test(test_obstacles_to_probes_are_told_apart),
		cmocka_unit_test(test_few_descriptors_are_a_warning),
		cmocka_unit_test(test_text_wraps_but_keeps_commands_whole),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
