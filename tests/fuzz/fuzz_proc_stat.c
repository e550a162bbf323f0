/* /proc/PID/stat: as any text, and as the name in a line that the kernel wrote. */
#include "collector/live/procfs.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(freep) char *text = xstrndup((const char *)data, size);
	CLEANUP(freep)
	char *line =
		xasprintf("7 (%s) S 4 5 6 7 8 0 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29", text);
	struct procfs_stat stat;

	if (procfs_parse_stat(text, &stat))
		REQUIRE(memchr(stat.comm, '\0', sizeof(stat.comm)));

	/* No name can forge a field. */
	REQUIRE(procfs_parse_stat(line, &stat));
	REQUIRE(strncmp(stat.comm, text, sizeof(stat.comm) - 1) == 0);
	REQUIRE(stat.state == 'S' && stat.parent_pid == 4 && stat.execed);
	REQUIRE(stat.start_ticks == 22 && stat.stack_start == 28);
	return 0;
}
