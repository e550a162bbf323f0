/* Sets of CPUs as sysfs writes them: "0-3,8". */
#pragma once

#include "common/base/error.h"
#include "common/base/vec.h"

/* Ascending. */
DEFINE_VEC(cpu_list, int)

/* CPU numbers are below this: eight times what the kernel can be built for. */
#define CPU_LIST_LIMIT 65536

/* 0 or -EINVAL. Empty text is the empty set. */
int cpu_list_parse(const char *text, struct cpu_list *ret);
/* `path` is below `sysfs`, such as "devices/system/cpu/online". */
int cpu_list_read(const char *sysfs, const char *path, struct cpu_list *ret, struct error *err);
bool cpu_list_has(const struct cpu_list *list, int cpu);
/* The caller frees it. */
char *cpu_list_format(const struct cpu_list *list);

/* Never 0, and different each time the CPU has been offline, however briefly. Costs one stat(). */
uint64_t cpu_life(const char *sysfs, int cpu);
