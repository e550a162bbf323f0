#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "collector/probes/presence.h"
#include "common/child.h"
#include "common/io.h"
#include "tests/unit/test.h"

/* A process that has mapped the file. A byte on its channel makes it unmap, and the channel's end makes it exit. */
struct holder {
	int32_t pid;
	int channel;
};

/* It is a grandchild, as our own children do not count. */
static struct holder hold(int fd)
{
	struct holder holder;
	int ends[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);

	pid_t child = fork();
	if (!child && !fork()) {
		void *page = mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
		int32_t pid = getpid();
		char byte;

		close(ends[0]);
		while (write_all(ends[1], &pid, sizeof(pid)) == 0 && read(ends[1], &byte, 1) == 1)
			munmap(page, 1);
	}
	if (!child)
		_exit(0);
	child_wait(child);
	close(ends[1]);
	assert_int_equal(read(ends[0], &holder.pid, sizeof(holder.pid)), sizeof(holder.pid));
	holder.channel = ends[0];
	return holder;
}

static struct presence_totals totals_now(struct presence *presence)
{
	presence_update(presence, true);
	return presence_take(presence);
}

static void test_time_counts_only_while_another_process_has_the_file(void **state)
{
	CLEANUP(closep) int fd = memory_file("code", 4);
	CLEANUP(presence_freep) struct presence *presence = NULL;
	struct error err;

	assert_int_equal(presence_new(fd, &presence, &err), 0);
	presence_begin(presence, true);
	assert_int_equal(totals_now(presence).loaded_ns, 0);

	struct holder holder = hold(fd);
	int64_t started_ns = clock_monotonic_ns();
	presence_note_start(presence, holder.pid, started_ns);

	int64_t least_ns = clock_monotonic_ns() - started_ns;
	struct presence_totals totals = totals_now(presence);
	assert_int_equal(totals.starts, 1);
	assert_int_equal(presence_count(presence), 1);
	assert_in_range(totals.loaded_ns, least_ns, clock_monotonic_ns() - started_ns);

	assert_int_equal(write_all(holder.channel, "", 1), 0);
	assert_int_equal(read(holder.channel, &holder.pid, sizeof(holder.pid)), sizeof(holder.pid));
	assert_int_equal(totals_now(presence).loaded_ns, 0);
	assert_int_equal(presence_count(presence), 0);
	close(holder.channel);
}

static void test_a_process_from_before_the_probes_is_no_start_and_its_exit_is_heard(void **state)
{
	CLEANUP(closep) int fd = memory_file("code", 4);
	CLEANUP(presence_freep) struct presence *presence = NULL;
	struct holder holder = hold(fd);
	struct error err;

	assert_int_equal(presence_new(fd, &presence, &err), 0);
	presence_begin(presence, true);
	presence_note_start(presence, holder.pid, clock_monotonic_ns());
	assert_int_equal(totals_now(presence).starts, 0);

	close(holder.channel);
	assert_int_equal(poll(&(struct pollfd){ presence_fd(presence), POLLIN }, 1, 60000), 1);
	presence_update(presence, false);
	presence_take(presence);
	assert_int_equal(presence_count(presence), 0);
	assert_int_equal(totals_now(presence).loaded_ns, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_time_counts_only_while_another_process_has_the_file),
		cmocka_unit_test(test_a_process_from_before_the_probes_is_no_start_and_its_exit_is_heard),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
