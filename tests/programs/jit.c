/*
 * Runs code that is no loaded file's, as its arguments say. It prints its PID first.
 *   map | dump         log code to /tmp/perf-PID.map, or to jit-PID.dump in the current folder
 *   hold               the log stays in its buffer until the end, as Node's jitdump does
 *   code NAME          put new code, under that name, at the one address that all code has
 *   member ZIP OFFSET  use the code at that offset of the archive, which is mapped whole
 *   run MS             run it for that much CPU time
 *   wait               print a line, and wait for a byte
 */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "spin.h"

#define CODE_BYTES 256

static uint64_t now_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

static FILE *open_log(int is_dump)
{
	static char buffer[65536];
	char path[64];

	snprintf(path, sizeof(path), is_dump ? "jit-%d.dump" : "/tmp/perf-%d.map", getpid());

	FILE *log = fopen(path, "w+");
	setvbuf(log, buffer, _IOFBF, sizeof(buffer));
	if (is_dump) {
		fwrite((uint32_t[10]){ 0x4a695444, 1, 40, 0, 0, getpid() }, 40, 1, log);
		mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(log), 0);
	}
	return log;
}

static void log_load(FILE *log, const char *code, const char *name)
{
	const uint64_t size = 56 + strlen(name) + 1 + CODE_BYTES, address = (uintptr_t)code;

	fwrite((uint64_t[]){ size << 32, now_ns(CLOCK_MONOTONIC), 0, address, address, CODE_BYTES, 0 }, 56, 1, log);
	fwrite(name, strlen(name) + 1, 1, log);
	fwrite(code, CODE_BYTES, 1, log);
}

int main(int argc, char **argv)
{
	char *code = mmap((void *)0x500000000000, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS,
			  -1, 0);
	char *archive = NULL;
	int is_dump = 0, hold = 0;
	FILE *log = NULL;

	setlinebuf(stdout);
	printf("%d\n", getpid());
	memcpy(code, heavy, CODE_BYTES);
	__builtin___clear_cache(code, code + CODE_BYTES);
	while (*++argv) {
		if (!strcmp(*argv, "map") || !strcmp(*argv, "dump")) {
			log = open_log(is_dump = **argv == 'd');
		} else if (!strcmp(*argv, "hold")) {
			hold = 1;
		} else if (!strcmp(*argv, "code")) {
			if (is_dump)
				log_load(log, code, *++argv);
			else
				fprintf(log, "%lx %x %s\n", (uintptr_t)code, CODE_BYTES, *++argv);
			if (!hold)
				fflush(log);
		} else if (!strcmp(*argv, "member")) {
			const int fd = open(*++argv, O_RDONLY);

			archive = archive
					  ?: mmap(NULL, lseek(fd, 0, SEEK_END), PROT_READ | PROT_EXEC, MAP_PRIVATE, fd,
						  0);
			code = archive + atol(*++argv);
		} else if (!strcmp(*argv, "run")) {
			for (uint64_t end = now_ns(CLOCK_PROCESS_CPUTIME_ID) + atol(*++argv) * 1000000;
			     now_ns(CLOCK_PROCESS_CPUTIME_ID) < end;)
				((void (*)(unsigned long))code)(500000);
		} else if (puts("waiting") < 0 || getchar() < 0) {
			return 1;
		}
	}
	return 0;
}
