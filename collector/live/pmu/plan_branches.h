/* The kinds of branch-record hardware: how sysfs tells them apart, and what each demands of an event. */
#pragma once

#include <linux/perf_event.h>

#include "common/base/base.h"

/* Retired taken branches: the only event that AMD BRS records on. */
#define BRS_EVENT 0xc4
#define BRS_EVENT_NAME "branch-brs"

/* What a PMU would record with. Only a trial open shows whether it does. */
struct branch_hardware {
	const char *name;
	unsigned depth; /* 0 if sysfs does not tell */
	bool brs;
};

/* `devices` is the sysfs directory that holds the PMUs. */
struct branch_hardware branch_hardware_detect(const char *devices, const char *pmu);
/* Adds a branch stack to an event whose privilege levels are set. */
void branch_hardware_configure(struct perf_event_attr *attr);
