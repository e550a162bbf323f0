#include "collector/pmu_plan_branches.h"

#include "common/io.h"
#include "common/units.h"

#define MAX_DEPTH 1024
/* An estimate for a busy core: one taken branch in eight cycles, at 3.2 GHz. */
#define TAKEN_BRANCHES_PER_SECOND 400000000
/* The kernel refuses a period that the 16 recorded branches would use up. */
#define BRS_MIN_PERIOD 17

static bool has_file(const char *devices, const char *pmu, const char *name)
{
	CLEANUP(freep) char *text = read_text("%s/%s/%s", devices, pmu, name);

	return text != NULL;
}

struct branch_hardware branch_hardware_detect(const char *devices, const char *pmu)
{
	CLEANUP(freep) char *depth_text = read_text("%s/%s/caps/branches", devices, pmu);
	struct branch_hardware hardware = { 0 };
	uint64_t depth;

	if (depth_text && parse_number(depth_text, 1, MAX_DEPTH, &depth, NULL) >= 0)
		hardware.depth = (unsigned)depth;
	hardware.brs = hardware.depth && has_file(devices, pmu, "events/branch-brs");
	if (hardware.brs)
		hardware.name = "AMD BRS";
	else if (!starts_with(pmu, "cpu"))
		hardware.name = "Arm BRBE";
	else /* Of the two x86 drivers, only Intel's publishes the name of the model. */
		hardware.name = has_file(devices, pmu, "caps/pmu_name") ? "Intel LBR" : "AMD LbrExtV2";
	return hardware;
}

uint64_t brs_period(uint64_t frequency_hz)
{
	/* Odd, so that it does not keep step with loops of a round length. */
	return MAX(TAKEN_BRANCHES_PER_SECOND / MAX(frequency_hz, 1), BRS_MIN_PERIOD) | 1;
}

void branch_hardware_configure(const struct branch_hardware *hardware, struct perf_event_attr *attr)
{
	attr->sample_type |= PERF_SAMPLE_BRANCH_STACK;
	/* The one mask that all four accept: each further bit is refused by at least one of them. */
	attr->branch_sample_type = PERF_SAMPLE_BRANCH_ANY | (attr->exclude_user ? 0 : PERF_SAMPLE_BRANCH_USER) |
				   (attr->exclude_kernel ? 0 : PERF_SAMPLE_BRANCH_KERNEL);
	if (hardware->brs) {
		attr->freq = 0;
		attr->sample_period = brs_period(attr->sample_freq);
	}
}
