/*
 * A process whose life is scripted by its arguments, and whose CPU time is divided 3:1 between two functions.
 *
 *   work MS            spend that much CPU time in the current pair of functions, at first heavy() and light()
 *   vdso MS, kernel MS spend it there instead
 *   wait               print "waiting PID", then wait for a byte on stdin
 *   thread [ ... ]     run the inner script in a new thread,
 *   fork [ ... ]       in a new process,
 *   refork [ ... ]     or in a new process with the PID of the previous one
 *   join               wait for those threads and processes
 *   repeat N [ ... ]
 *   exec PATH ...      with the rest of the script as arguments
 *   exit-thread        end this thread alone
 *   dlopen PATH        make that library's functions the current pair, and print "library ADDRESS"
 *   dlclose
 *   jit                make the current pair anonymous code; after dlclose, where the library's functions were
 *   remap HOW          put text on anonymous huge pages: "copy" or "move" 2 MiB of it (needs -DHUGE_TEXT), "move-all"
 *   storm N            map and unmap code N times
 *   scatter N          the same, each time at a new address
 *   user ID            become that user and group
 *   isolate FROM TO    enter a mount namespace in which TO is the file FROM; children get a PID namespace
 *   comm NAME
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <link.h>
#include <linux/sched.h>
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define HUGE_PAGE (2ul << 20)
#ifdef HUGE_TEXT
#define HEAVY_PLACE section("hot"), aligned(HUGE_PAGE)
#define LIGHT_PLACE section("hot")
#endif
#include "spin.h"
#ifdef HUGE_TEXT
/* With -fno-toplevel-reorder this leaves the two functions alone on their huge page. */
__attribute__((used, HEAVY_PLACE)) static void end_of_huge_page(void)
{
}
#endif

#define MUST(condition) ((condition) ? (void)0 : err(1, "%s", #condition))
#define FUNCTION_BYTES 64 /* at least the size of heavy() or light() */
#define MAX_THREADS 16

typedef void spinner(unsigned long rounds);

static spinner *pair[2] = { heavy, light };
static void *library;
static pthread_t threads[MAX_THREADS];
static size_t thread_count;
static pid_t last_child;

static void *run(void *script);

static double cpu_time_us(void)
{
	struct timespec now;

	MUST(clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now) == 0);
	return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

/* Learns the machine's speed, so that it seldom reads the clock: that would put samples in libc and the vDSO. */
static void spend(spinner *function, double time_us)
{
	static __thread double rounds_per_us = 10;
	double now = cpu_time_us(), end = now + time_us;

	while (end - now > time_us / 16) {
		double start = now, rounds = (end - now) * rounds_per_us + 1000;

		function(rounds);
		now = cpu_time_us();
		rounds_per_us = rounds / (now - start + 1);
	}
}

/* In short turns, so that a noisy spell of the machine costs both functions alike. */
static void work(long time_ms)
{
	for (; time_ms > 0; time_ms -= 8) {
		double turn_us = (time_ms < 8 ? time_ms : 8) * 1000;

		spend(pair[0], turn_us * 3 / 4);
		spend(pair[1], turn_us / 4);
	}
}

static void work_in_vdso(long time_ms)
{
	struct timespec now;

	for (double end = cpu_time_us() + time_ms * 1000; cpu_time_us() < end;)
		for (int i = 0; i < 100000; i++)
			clock_gettime(CLOCK_MONOTONIC_COARSE, &now); /* no system call, whatever the clock source */
}

static void work_in_kernel(long time_ms)
{
	static char buffer[1 << 20];
	int fd = open("/dev/zero", O_RDONLY);

	for (double end = cpu_time_us() + time_ms * 1000; cpu_time_us() < end;)
		MUST(read(fd, buffer, sizeof(buffer)) > 0);
	close(fd);
}

static void wait_for_test(void)
{
	char pid[16] = "", byte;

	MUST(readlink("/proc/self", pid, sizeof(pid) - 1) > 0); /* as the test sees it, in any PID namespace */
	dprintf(STDOUT_FILENO, "waiting %s\n", pid);
	if (read(STDIN_FILENO, &byte, 1) != 1)
		exit(0);
}

static void start_process(char **script, int reuse_pid)
{
	pid_t wanted = last_child;
	struct clone_args args = { .exit_signal = SIGCHLD, .set_tid = (uintptr_t)&wanted, .set_tid_size = 1 };

	last_child = reuse_pid ? syscall(SYS_clone3, &args, sizeof(args)) : fork();
	MUST(last_child >= 0);
	if (last_child == 0) {
		run(script);
		_exit(0);
	}
}

static void join(void)
{
	int status;

	while (thread_count)
		MUST(pthread_join(threads[--thread_count], NULL) == 0);
	while (wait(&status) > 0)
		MUST(status == 0);
}

static void load(const char *path)
{
	library = dlopen(path, RTLD_NOW);
	if (!library)
		errx(1, "%s", dlerror());
	memcpy(pair, dlsym(library, "functions"), sizeof(pair));
	dprintf(STDOUT_FILENO, "library %p\n", (void *)pair[0]);
}

static char *map_anonymous(void *address, size_t size, int flags)
{
	char *memory = mmap(address, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);

	MUST(memory != MAP_FAILED);
	return memory;
}

static void make_executable(char *memory, size_t size)
{
	__builtin___clear_cache(memory, memory + size);
	MUST(mprotect(memory, size, PROT_READ | PROT_EXEC) == 0);
}

static void jit(void)
{
	size_t page = getpagesize(), offset = (uintptr_t)pair[0] % page;
	char *memory = pair[0] == heavy ? map_anonymous(NULL, page, 0)
					: map_anonymous((char *)pair[0] - offset, page, MAP_FIXED_NOREPLACE);

	MUST(offset + 2 * FUNCTION_BYTES <= page);
	pair[0] = memcpy(memory + offset, heavy, FUNCTION_BYTES);
	pair[1] = memcpy(memory + offset + FUNCTION_BYTES, light, FUNCTION_BYTES);
	make_executable(memory, page);
}

struct range {
	char *start;
	size_t size;
};

static int find_text(struct dl_phdr_info *program, size_t info_size, void *result)
{
	struct range *text = result;
	uintptr_t mask = getpagesize() - 1;

	(void)info_size;
	for (const ElfW(Phdr) *p = program->dlpi_phdr; p < program->dlpi_phdr + program->dlpi_phnum; p++) {
		uintptr_t start = program->dlpi_addr + p->p_vaddr, end = start + p->p_memsz;

		if (p->p_type == PT_LOAD && (uintptr_t)heavy >= start && (uintptr_t)heavy < end)
			*text = (struct range){ (char *)(start & ~mask), ((end + mask) & ~mask) - (start & ~mask) };
	}
	return 1; /* the program comes first */
}

static void remap(const char *how)
{
	struct range text = { (char *)((uintptr_t)heavy & -HUGE_PAGE), HUGE_PAGE };

	if (strcmp(how, "move-all") == 0)
		dl_iterate_phdr(find_text, &text);

	char *copy = (char *)(((uintptr_t)map_anonymous(NULL, text.size + HUGE_PAGE, 0) + HUGE_PAGE - 1) & -HUGE_PAGE);

	madvise(copy, text.size, MADV_HUGEPAGE);
	memcpy(copy, text.start, text.size);
	if (strcmp(how, "copy") == 0) {
		madvise(map_anonymous(text.start, text.size, MAP_FIXED), text.size, MADV_HUGEPAGE);
		make_executable(memcpy(text.start, copy, text.size), text.size);
	} else {
		make_executable(copy, text.size);
		MUST(mremap(copy, text.size, text.size, MREMAP_MAYMOVE | MREMAP_FIXED, text.start) == text.start);
	}
}

static void storm(long count)
{
	while (count--)
		MUST(munmap(mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1) == 0);
}

static void scatter(long count)
{
	const size_t step = 2 * (size_t)getpagesize();
	char *room = mmap(NULL, count * step, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (long i = 0; i < count; i++)
		MUST(mprotect(room + i * step, 1, PROT_READ | PROT_EXEC) == 0);
	MUST(munmap(room, count * step) == 0);
}

static void become(int id)
{
	MUST(setgid(id) == 0 && setuid(id) == 0 && prctl(PR_SET_DUMPABLE, 1) == 0);
}

static void isolate(const char *from, const char *to)
{
	MUST(unshare(CLONE_NEWNS | CLONE_NEWPID) == 0);
	MUST(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
	MUST(mount(from, to, NULL, MS_BIND, NULL) == 0);
}

/* The word after the "]" that closes the block in which `word` stands. */
static char **after_block(char **word)
{
	for (int depth = 1; *word && depth; word++)
		depth += (strcmp(*word, "[") == 0) - (strcmp(*word, "]") == 0);
	return word;
}

/* Returns the script inside the block that opens at *word, and moves *word past it. */
static char **take_block(char ***word)
{
	char **inner = *word + 1;

	*word = after_block(inner);
	return inner;
}

static void exec(char **argv)
{
	char **end = after_block(argv);

	if (strcmp(end[-1], "]") == 0)
		end[-1] = NULL;
	execv(argv[0], argv);
	err(1, "%s", argv[0]);
}

static void *run(void *script)
{
	for (char **word = script; *word && strcmp(*word, "]") != 0;) {
		const char *command = *word++;

#define IS(name) (strcmp(command, name) == 0)
		if (IS("work")) {
			work(atol(*word++));
		} else if (IS("vdso")) {
			work_in_vdso(atol(*word++));
		} else if (IS("kernel")) {
			work_in_kernel(atol(*word++));
		} else if (IS("wait")) {
			wait_for_test();
		} else if (IS("thread")) {
			MUST(thread_count < MAX_THREADS);
			MUST(pthread_create(&threads[thread_count++], NULL, run, take_block(&word)) == 0);
		} else if (IS("fork") || IS("refork")) {
			start_process(take_block(&word), IS("refork"));
		} else if (IS("join")) {
			join();
		} else if (IS("repeat")) {
			long count = atol(*word++);

			for (char **inner = take_block(&word); count--;)
				run(inner);
		} else if (IS("exec")) {
			exec(word);
		} else if (IS("exit-thread")) {
			syscall(SYS_exit, 0);
		} else if (IS("dlopen")) {
			load(*word++);
		} else if (IS("dlclose")) {
			MUST(dlclose(library) == 0);
		} else if (IS("jit")) {
			jit();
		} else if (IS("remap")) {
			remap(*word++);
		} else if (IS("storm")) {
			storm(atol(*word++));
		} else if (IS("scatter")) {
			scatter(atol(*word++));
		} else if (IS("user")) {
			become(atoi(*word++));
		} else if (IS("isolate")) {
			isolate(word[0], word[1]);
			word += 2;
		} else if (IS("comm")) {
			MUST(prctl(PR_SET_NAME, *word++) == 0);
		} else {
			errx(2, "unknown command %s", command);
		}
	}
	return NULL;
}

int main(int argc, char **argv)
{
	(void)argc;
	run(argv + 1);
	return 0;
}
