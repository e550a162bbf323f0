/* The kinds of branch-record hardware: how sysfs tells them apart, and what each demands of an event. */
#pragma once

#include <linux/perf_event.h>

#include "common/base.h"

/* Retired taken branches: the only event that AMD BRS records on. */
#define BRS_EVENT 0xc4

/* What a PMU would record with. Only a trial open shows whether it does. */
struct branch_hardware {
	const char *name;
	unsigned depth; /* 0 if sysfs does not tell */
	bool brs;
};

/* `devices` is the sysfs directory that holds the PMUs. */
struct branch_hardware branch_hardware_detect(const char *devices, const char *pmu);
/* Adds a branch stack to an event whose frequency and privilege levels are set. */
void branch_hardware_configure(const struct branch_hardware *hardware, struct perf_event_attr *attr);
/* The fixed period that stands in for a frequency, which BRS refuses. */
uint64_t brs_period(uint64_t frequency_hz);
