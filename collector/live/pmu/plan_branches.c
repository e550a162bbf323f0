#include "collector/live/pmu/plan_branches.h"

#include "common/base/io.h"
#include "common/base/text/quantity.h"

#define MAX_DEPTH 1024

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

void branch_hardware_configure(struct perf_event_attr *attr)
{
	attr->sample_type |= PERF_SAMPLE_BRANCH_STACK;
	/* The one mask that all four accept: each further bit is refused by at least one of them. */
	attr->branch_sample_type = PERF_SAMPLE_BRANCH_ANY | (attr->exclude_user ? 0 : PERF_SAMPLE_BRANCH_USER) |
				   (attr->exclude_kernel ? 0 : PERF_SAMPLE_BRANCH_KERNEL);
}
