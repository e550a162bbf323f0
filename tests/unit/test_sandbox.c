#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "common/child.h"
#include "daemon/query/sandbox.h"
#include "tests/unit/test.h"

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

	void *volatile too_much = malloc(128 * MIB);
	_exit(too_much ? 6 : 0);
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
