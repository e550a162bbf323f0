#include "collector/live/pmu/cpu_list.h"

#include <sys/stat.h>

#include <ctype.h>

#include "common/base/io.h"

static bool take_cpu(const char **text, int *ret)
{
	char *end;

	if (!isdigit((unsigned char)**text))
		return false;

	unsigned long cpu = strtoul(*text, &end, 10);
	*text = end;
	*ret = (int)cpu;
	return cpu < CPU_LIST_LIMIT;
}

int cpu_list_parse(const char *text, struct cpu_list *ret)
{
	CLEANUP(cpu_list_clear) struct cpu_list list = { 0 };

	while (*text) {
		int first, last;

		if ((list.count && *text++ != ',') || !take_cpu(&text, &first))
			return -EINVAL;
		last = first;
		if (*text == '-') {
			text++;
			if (!take_cpu(&text, &last))
				return -EINVAL;
		}
		if (last < first || (list.count && first <= *vec_last(&list)))
			return -EINVAL;
		for (int cpu = first; cpu <= last; cpu++)
			vec_push(&list, cpu);
	}
	*ret = list;
	list.items = NULL;
	return 0;
}

int cpu_list_read(const char *sysfs, const char *path, struct cpu_list *ret, struct error *err)
{
	CLEANUP(freep) char *text = read_text("%s/%s", sysfs, path);

	if (!text)
		return error_set(err, -errno, "cannot read %s/%s: %m; is sysfs mounted?", sysfs, path);
	if (cpu_list_parse(text, ret) < 0)
		return error_set(err, -EINVAL, "%s/%s is not a list of CPUs: \"%.40s\"", sysfs, path, text);
	return 0;
}

bool cpu_list_has(const struct cpu_list *list, int cpu)
{
	vec_each(item, list)
		if (*item >= cpu)
			return *item == cpu;
	return false;
}

char *cpu_list_format(const struct cpu_list *list)
{
	struct bytes text = { 0 };

	for (size_t first = 0, last = 0; first < list->count; first = ++last) {
		char range[32];

		while (last + 1 < list->count && list->items[last + 1] == list->items[last] + 1)
			last++;

		int length = snprintf(range, sizeof(range), "%s%d", first ? "," : "", list->items[first]);
		if (last > first)
			snprintf(range + length, sizeof(range) - (size_t)length, "-%d", list->items[last]);
		bytes_append(&text, range, strlen(range));
	}
	bytes_append(&text, "", 1);
	return (char *)text.items;
}

/* The kernel removes this directory with the CPU and makes it anew, and sysfs does not reuse inode numbers. */
uint64_t cpu_life(const char *sysfs, int cpu)
{
	CLEANUP(freep) char *path = xasprintf("%s/devices/system/cpu/cpu%d/topology", sysfs, cpu);
	struct stat status;

	return stat(path, &status) == 0 && status.st_ino ? status.st_ino : 1;
}
