#include <fcntl.h>
#include <linux/sched.h>
#include <pthread.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "common/base/child.h"
#include "tests/unit/test.h"
#include "worker/sandbox.h"

static void *try_to_open(void *refused)
{
	*(bool *)refused = open("/dev/null", O_RDONLY) < 0;
	return NULL;
}

static bool has_confined_threads(void)
{
	pthread_t thread;
	bool refused = false;

	return pthread_create(&thread, NULL, try_to_open, &refused) == 0 && pthread_join(thread, NULL) == 0 && refused;
}

/* The number of the first thing that a confined process can do but should not, or 0. */
static int first_escape(void)
{
	pid_t parent = getppid();
	int inherited = open("/proc/self/status", O_RDONLY);
	char status[4096] = "";

	if (sandbox_enter(64 * MIB, NULL) < 0 || read(inherited, status, sizeof(status) - 1) <= 0)
		return 1;
	if (!strstr(status, "CapPrm:\t0000000000000000") || strstr(status, "Uid:\t0\t") ||
	    !strstr(status, "NoNewPrivs:\t1"))
		return 2;
	if (SANDBOX_SANITIZED)
		return 0;
	if (open("/dev/null", O_RDONLY) >= 0)
		return 3;
	if (socket(AF_UNIX, SOCK_STREAM, 0) >= 0)
		return 4;
	if (kill(parent, 0) == 0 || fork() >= 0)
		return 5;
	if (syscall(SYS_clone3, &(struct clone_args){ .exit_signal = SIGCHLD }, sizeof(struct clone_args)) >= 0)
		return 6;
	if (!has_confined_threads())
		return 7;

	void *volatile too_much = malloc(128 * MIB);
	_exit(too_much ? 8 : 0);
}

static void test_the_worker_keeps_only_its_descriptors(void **state)
{
	pid_t child = fork();

	if (!child)
		_exit(first_escape());

	int status = child_wait(child);
	assert_true(WIFEXITED(status));
	assert_int_equal(WEXITSTATUS(status), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(test_the_worker_keeps_only_its_descriptors) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
