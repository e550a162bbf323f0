#include "collector/live/procfs.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>

#include "collector/pipeline/kernel_text.h"
#include "common/base/io.h"

/* The kernel's PF_FORKNOEXEC. */
#define FORKED_WITHOUT_EXEC 0x40

bool procfs_parse_stat(const char *text, struct procfs_stat *ret)
{
	const char *open = strchr(text, '('), *field = open ? strrchr(open, ')') : NULL;

	if (!field || !field[1])
		return false;
	*ret = (struct procfs_stat){ .state = field[2] };
	snprintf(ret->comm, COMM_SIZE, "%.*s", (int)(field - open - 1), open + 1);
	for (int number = 3; (field = strchr(field + 1, ' ')); number++) {
		if (number == 4)
			ret->parent_pid = (int32_t)strtol(field, NULL, 10);
		if (number == 9)
			ret->execed = !(strtoul(field, NULL, 10) & FORKED_WITHOUT_EXEC);
		if (number == 22)
			ret->start_ticks = strtoull(field, NULL, 10);
		if (number == 28) {
			ret->stack_start = strtoull(field, NULL, 10);
			return true;
		}
	}
	return false;
}

bool procfs_read_stat(int32_t pid, struct procfs_stat *ret)
{
	CLEANUP(freep) char *text = read_text("/proc/%d/stat", pid);

	return text && procfs_parse_stat(text, ret);
}

/* The unified hierarchy's path, unless only an older one says more than "/". */
char *procfs_read_cgroup(int32_t pid)
{
	static const char *const hierarchies[] = { "0::", ":perf_event:", ":name=systemd:" };
	CLEANUP(freep) char *text = read_text("/proc/%d/cgroup", pid);

	for (size_t i = 0; text && i < ARRAY_SIZE(hierarchies); i++) {
		const char *path = strstr(text, hierarchies[i]);

		if (path && strcspn(path += strlen(hierarchies[i]), "\n") > 1)
			return xstrndup(path, strcspn(path, "\n"));
	}
	return text ? xstrdup("/") : NULL;
}

bool procfs_read_facts(const struct process *process, struct process_facts *ret)
{
	CLEANUP(freep) char *directory = xasprintf("/proc/%d", process->pid);
	CLEANUP(freep) char *cgroup = procfs_read_cgroup(process->pid);
	struct procfs_stat stat_line;
	struct stat status;

	/* The start time comes last, so that it vouches for the rest. */
	if (!cgroup || stat(directory, &status) < 0 || !procfs_read_stat(process->pid, &stat_line) ||
	    !process_started_at(process, stat_line.start_ticks))
		return false;
	*ret = (struct process_facts){
		.known = true,
		.start_ticks = stat_line.start_ticks,
		.uid = status.st_uid,
		.cgroup = TAKE(cgroup),
	};
	return true;
}

uint64_t procfs_status_number(int32_t pid, const char *name, int base)
{
	CLEANUP(freep) char *text = read_text("/proc/%d/status", pid), *key = xasprintf("\n%s:", name);
	const char *line = text ? strstr(text, key) : NULL;

	return line ? strtoull(line + strlen(key), NULL, base) : 0;
}

int32_t procfs_process_of(int32_t tid)
{
	return (int32_t)procfs_status_number(tid, "Tgid", 10);
}

/* "NUMBER [ARGUMENT]... SP PC", or "running". */
int procfs_read_call(int32_t tid, struct procfs_call *ret)
{
	CLEANUP(freep) char *text = read_text("/proc/%d/syscall", tid);
	char *last = text ? strrchr(text, ' ') : NULL;

	if (!last)
		return text ? -EBUSY : -ESRCH;
	*last = '\0';
	*ret = (struct procfs_call){ .sp = strtoull(strrchr(text, ' ') ?: "", NULL, 16),
				     .pc = strtoull(last + 1, NULL, 16) };
	ret->number = strtol(text, &last, 10);
	for (size_t i = 0; i < ARRAY_SIZE(ret->arguments); i++)
		ret->arguments[i] = strtoull(last, &last, 16);
	return 0;
}

static void list_numbers(const char *path, struct id_list *ids)
{
	CLEANUP(closedirp) DIR *directory = opendir(path);

	for (const struct dirent *entry; directory && (entry = readdir(directory));) {
		int32_t id = (int32_t)strtol(entry->d_name, NULL, 10);

		if (id > 0)
			vec_push(ids, id);
	}
}

void procfs_list_processes(struct id_list *pids)
{
	list_numbers("/proc", pids);
}

void procfs_list_threads(int32_t pid, struct id_list *tids)
{
	CLEANUP(freep) char *path = xasprintf("/proc/%d/task", pid);

	list_numbers(path, tids);
}

static void parse_ids(const char *text, struct id_list *ids)
{
	for (char *end; text && *text; text = end) {
		int32_t id = (int32_t)strtol(text, &end, 10);

		if (end == text)
			break;
		if (id > 0)
			vec_push(ids, id);
	}
}

void procfs_list_children(int32_t pid, struct id_list *pids)
{
	CLEANUP(id_list_clear) struct id_list ids = { 0 };
	struct procfs_stat stat;

	/* A kernel may be built without these lists. */
	if (access("/proc/thread-self/children", F_OK) < 0) {
		procfs_list_processes(&ids);
		vec_each(other, &ids)
			if (procfs_read_stat(*other, &stat) && stat.parent_pid == pid)
				vec_push(pids, *other);
		return;
	}
	procfs_list_threads(pid, &ids);
	vec_each(tid, &ids) {
		CLEANUP(freep) char *children = read_text("/proc/%d/task/%d/children", pid, *tid);

		parse_ids(children, pids);
	}
}

void procfs_list_cgroup(const char *directory, struct id_list *pids)
{
	CLEANUP(freep) char *members = read_text("%s/cgroup.procs", directory);
	CLEANUP(closedirp) DIR *children = opendir(directory);

	parse_ids(members, pids);
	for (const struct dirent *entry; children && (entry = readdir(children));) {
		if (entry->d_type != DT_DIR || streq(entry->d_name, ".") || streq(entry->d_name, ".."))
			continue;

		CLEANUP(freep) char *child = xasprintf("%s/%s", directory, entry->d_name);
		procfs_list_cgroup(child, pids);
	}
}

int64_t procfs_boot_offset_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_BOOTTIME, &now);
	return MAX(now.tv_sec * NS_PER_SECOND + now.tv_nsec - clock_monotonic_ns(), 0);
}

bool procfs_kernel_slide(uint64_t *ret)
{
#ifdef __aarch64__
	const uint64_t linked_at = AARCH64_KERNEL_STEXT;
#else
	const uint64_t linked_at = X86_64_KERNEL_TEXT;
#endif
	CLEANUP(fclosep) FILE *symbols = fopen("/proc/kallsyms", "re");
	char line[1024];

	while (symbols && fgets(line, sizeof(line), symbols)) {
		if (!strstr(line, " _stext\n"))
			continue;

		uint64_t address = strtoull(line, NULL, 16);
		*ret = address - linked_at;
		return address != 0;
	}
	return false;
}

int procfs_open_memory(int32_t tid)
{
	CLEANUP(freep) char *path = xasprintf("/proc/%d/mem", tid);
	const int fd = open(path, O_RDONLY | O_CLOEXEC);

	return fd < 0 ? -errno : fd;
}
