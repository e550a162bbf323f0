#include "collector/live/pmu/plan.h"

#include "collector/live/pmu/event_name.h"
#include "collector/live/pmu/perf_access.h"
#include "collector/live/pmu/plan_branches.h"
#include "common/base/compare.h"
#include "common/base/io.h"
#include "common/base/text/quantity.h"

#define DEVICES "bus/event_source/devices"
#define DEEPEST_USUAL_STACK 64

/* The steps of the ladder, best first. The plan takes the first that every core type accepts. */
enum {
	STEP_CYCLES,
	STEP_CLOCK
};
static const struct event_spec ladder[] = {
	[STEP_CYCLES] = { .name = "cycles", .type = PERF_TYPE_HARDWARE, .config = PERF_COUNT_HW_CPU_CYCLES },
	[STEP_CLOCK] = { .name = "cpu-clock", .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CPU_CLOCK },
};

static const struct event_spec brs_event = { .name = BRS_EVENT_NAME, .type = PERF_TYPE_RAW, .config = BRS_EVENT };

/* What to leave out, best first. Arm refuses exclude_idle, Apple's PMU demands exclude_guest, IBS refuses both. */
static const struct {
	bool idle, guest;
} filters[] = { { true, true }, { false, true }, { false, false } };

/* Models on which a higher precise_ip takes something that exists only once. */
static const struct {
	const char *model;
	unsigned precise_ip;
} scarce_models[] = {
	/* One counter has PEBS. */
	{ "core2", 0 },
	{ "bonnell", 0 },
	{ "silvermont", 0 },
	{ "knights-landing", 0 },
	{ "goldmont", 0 },
	/* Level 2 corrects the address with branch records. */
	{ "nehalem", 1 },
	{ "westmere", 1 },
	{ "sandybridge", 1 },
	{ "ivybridge", 1 },
};

struct pmu {
	char name[64];
	uint32_t type;
	struct cpu_list cpus;
	int trial_cpu;
	unsigned precise_ip; /* the highest that leaves room for other profilers */
	struct branch_hardware branches;
};

struct planner {
	const struct pmu_host *host;
	const struct pmu_request *request;
	struct cpu_list online;
	struct pmu software;   /* has every CPU */
	VEC(struct pmu) cores; /* the hardware PMU of each core type that has a CPU online */
	bool kernel_allowed;
	struct pmu_plan plan;
};

static void plan_drop_choices(struct pmu_plan *plan)
{
	vec_each(choice, &plan->choices)
		cpu_list_clear(&choice->cpus);
	vec_clear(&plan->choices);
}

static void planner_clear(struct planner *planner)
{
	vec_each(pmu, &planner->cores)
		cpu_list_clear(&pmu->cpus);
	vec_clear(&planner->cores);
	cpu_list_clear(&planner->software.cpus);
	cpu_list_clear(&planner->online);
	pmu_plan_clear(&planner->plan);
}

static struct cpu_list cpu_list_copy(const struct cpu_list *list)
{
	struct cpu_list copy = { 0 };

	vec_each(cpu, list)
		vec_push(&copy, *cpu);
	return copy;
}

/* A core PMU is called "cpu" or lists its `cpus`. Uncore PMUs and Arm SPE have a `cpumask` instead. */
static void add_core_pmu(struct planner *planner, const char *name)
{
	CLEANUP(freep) char *type_text = read_text("%s/" DEVICES "/%s/type", planner->host->sysfs, name);
	CLEANUP(freep) char *cpus_path = xasprintf(DEVICES "/%s/cpus", name);
	struct pmu pmu = { 0 };
	uint64_t type;

	if (!type_text || parse_number(type_text, 0, UINT32_MAX, &type, NULL) < 0)
		return;
	if (streq(name, "cpu"))
		pmu.cpus = cpu_list_copy(&planner->software.cpus);
	else if (cpu_list_read(planner->host->sysfs, cpus_path, &pmu.cpus, NULL) < 0)
		return;
	pmu.type = (uint32_t)type;
	snprintf(pmu.name, sizeof(pmu.name), "%.63s", name);

	vec_each(cpu, &pmu.cpus) {
		if (cpu_list_has(&planner->online, *cpu)) {
			pmu.trial_cpu = *cpu;
			vec_push(&planner->cores, pmu);
			return;
		}
	}
	cpu_list_clear(&pmu.cpus);
}

DEFINE_COMPARE(compare_first_cpu, struct pmu, trial_cpu)

/* Our events are scheduled before those of a user's `perf record`, which gets nothing if we hold what it needs. */
static unsigned modest_precision(const char *devices, const char *pmu)
{
	CLEANUP(freep) char *model = read_text("%s/%s/caps/pmu_name", devices, pmu);
	CLEANUP(freep) char *ibs = read_text("%s/ibs_op/type", devices);

	/* Arm accepts any precise_ip and ignores it. On AMD it takes the one IBS engine. */
	if (!starts_with(pmu, "cpu") || ibs)
		return 0;
	for (size_t i = 0; model && i < ARRAY_SIZE(scarce_models); i++)
		if (streq(model, scarce_models[i].model))
			return scarce_models[i].precise_ip;
	/* Level 3, which is perf's default, has a single counter. */
	return 2;
}

static int find_pmus(struct planner *planner, struct error *err)
{
	const char *sysfs = planner->host->sysfs;

	if (cpu_list_read(sysfs, "devices/system/cpu/online", &planner->online, err) < 0)
		return err->code;
	if (!planner->online.count)
		return error_set(err, -ENODEV, "%s/devices/system/cpu/online lists no CPU", sysfs);
	planner->software = (struct pmu){ .name = "software", .trial_cpu = planner->online.items[0] };
	if (cpu_list_read(sysfs, "devices/system/cpu/possible", &planner->software.cpus, err) < 0)
		return err->code;

	CLEANUP(freep) char *path = xasprintf("%s/" DEVICES, sysfs);
	CLEANUP(closedirp) DIR *devices = opendir(path);
	for (const struct dirent *entry; devices && (entry = readdir(devices));)
		add_core_pmu(planner, entry->d_name);
	vec_each(pmu, &planner->cores) {
		pmu->branches = branch_hardware_detect(path, pmu->name);
		pmu->precise_ip = modest_precision(path, pmu->name);
	}
	vec_sort(&planner->cores, compare_first_cpu);
	return 0;
}

static struct perf_event_attr attr_for(const struct planner *planner, const struct event_spec *event)
{
	struct perf_event_attr attr = planner->request->base;

	attr.size = sizeof(attr);
	attr.type = event->type;
	attr.config = event->config;
	attr.config1 = event->config1;
	attr.config2 = event->config2;
	attr.freq = 1;
	attr.sample_freq = planner->request->frequency_hz;
	attr.exclude_user = event->exclude_user;
	attr.exclude_kernel = event->exclude_kernel || !planner->kernel_allowed;
	attr.exclude_hv = attr.exclude_kernel;
	return attr;
}

static int trial(const struct planner *planner, const struct pmu *pmu, const struct perf_event_attr *attr)
{
	return planner->host->try_open(planner->host->context, attr, pmu->trial_cpu);
}

/* These refusals say nothing about the event, so they are no reason to try a worse one. */
static bool is_fatal(int code)
{
	return code == -ESRCH || code == -EMFILE || code == -ENFILE || code == -ENOMEM;
}

static int cannot_sample(const struct planner *planner, int code, struct error *err)
{
	const struct refusal refusal = perf_access_explain(planner->host->procfs, code);

	return error_set(err, code, "cannot sample: %s; %s", refusal.cause, refusal.remedy);
}

/* Asks cpu-clock, which every kernel has, so that a PMU's own EPERM is never mistaken for a lack of privilege. */
static int find_privilege(struct planner *planner, const struct event_spec *named, struct error *err)
{
	planner->kernel_allowed = !named || !named->exclude_kernel;

	struct perf_event_attr attr = attr_for(planner, &ladder[STEP_CLOCK]);
	int r = trial(planner, &planner->software, &attr);
	if (r >= 0)
		return 0;
	if (!planner->kernel_allowed || (r != -EACCES && r != -EPERM))
		return cannot_sample(planner, r, err);

	planner->kernel_allowed = false;
	attr = attr_for(planner, &ladder[STEP_CLOCK]);
	r = trial(planner, &planner->software, &attr);
	if (r < 0)
		return cannot_sample(planner, r, err);

	const struct refusal refusal = perf_access_explain_kernel(planner->host->procfs);
	if (named && named->needs_kernel)
		return error_set(err, -EACCES, "cannot sample %s: %s; %s", named->name, refusal.cause, refusal.remedy);
	vec_push(&planner->plan.reasons,
		 xasprintf("only user space is sampled: %s; %s", refusal.cause, refusal.remedy));
	return 0;
}

/* Leaves the best precision and filters that open in `attr`. Otherwise returns the refusal of the plainest form. */
static int try_variants(const struct planner *planner, const struct pmu *pmu, const struct event_spec *event,
			struct perf_event_attr *attr)
{
	int best = (int)pmu->precise_ip, least = 0, r = -EINVAL;

	if (event->precise_ip)
		best = least = (int)event->precise_ip;
	/* A stack is exact without it. */
	if (attr->branch_sample_type)
		best = least = 0;
	for (int precise = best; precise >= least; precise--) {
		for (size_t i = 0; i < ARRAY_SIZE(filters); i++) {
			attr->precise_ip = (unsigned)precise;
			attr->exclude_idle = filters[i].idle;
			attr->exclude_guest = filters[i].guest;
			r = trial(planner, pmu, attr);
			if (r >= 0 || is_fatal(r))
				return r;
		}
	}
	return r;
}

static bool is_generic(const struct event_spec *event)
{
	return event->type == PERF_TYPE_HARDWARE || event->type == PERF_TYPE_HW_CACHE;
}

/* Completes `attr`, which is from attr_for(). */
static int try_on_pmu(const struct planner *planner, const struct pmu *pmu, const struct event_spec *event,
		      struct perf_event_attr *attr)
{
	const bool name_the_pmu = is_generic(event) && pmu->type != PERF_TYPE_RAW && planner->cores.count > 1;

	if (event->type == PERF_TYPE_RAW)
		attr->type = pmu->type;
	if (name_the_pmu)
		attr->config |= (uint64_t)pmu->type << PERF_PMU_TYPE_SHIFT;
	if (pmu != &planner->software) {
		attr->freq = 0;
		attr->sample_period = pmu_plan_period(&planner->plan, planner->request->frequency_hz);
	}

	int r = try_variants(planner, pmu, event, attr);
	if (r == -ENOENT && name_the_pmu) {
		/* Older Arm kernels take no PMU in config, and find it from the CPU. */
		attr->config = event->config;
		r = try_variants(planner, pmu, event, attr);
	}
	return r;
}

static int refused_by(const struct pmu *pmu, int code, struct error *why)
{
	const char *meaning = code == -ENOENT	    ? "it has no such event"
			      : code == -EOPNOTSUPP ? "it cannot sample that way"
			      : code == -EBUSY	    ? "another program holds its counters"
						    : strerror(-code);

	return error_set(why, code, "the %s PMU refuses it (%s)", pmu->name, meaning);
}

static int branches_refused_by(const struct pmu *pmu, int code, struct error *why)
{
	if (code == -EBUSY)
		return error_set(why, code, "another program holds the %s PMU's branch tracing", pmu->name);
	if (!pmu->branches.depth)
		return error_set(why, code, "the %s PMU has none, or the kernel or hypervisor does not offer them",
				 pmu->name);
	return error_set(why, code, "the %s PMU refuses %s (%s)", pmu->name, pmu->branches.name, strerror(-code));
}

static int check_cores(const struct planner *planner, const struct event_spec *event, struct error *why)
{
	if (!planner->cores.count)
		return error_set(why, -ENOENT, "this machine has no hardware PMU, as is usual in a virtual machine");
	if (planner->cores.count > 1 && event->model_specific)
		return error_set(why, -EINVAL, "it is an event of one core type, and this machine has %zu",
				 planner->cores.count);
	vec_each(cpu, &planner->online) {
		size_t owners = 0;

		vec_each(pmu, &planner->cores)
			owners += cpu_list_has(&pmu->cpus, *cpu);
		if (owners != 1)
			return error_set(why, -ENOENT, "CPU %d has no hardware PMU of its own", *cpu);
	}
	return 0;
}

static bool needs_core_pmu(const struct planner *planner, const struct event_spec *event)
{
	vec_each(pmu, &planner->cores)
		if (pmu->type == event->type)
			return true;
	return is_generic(event) || event->type == PERF_TYPE_RAW;
}

/* Chooses the event for every CPU or for none. `why` gets the reason as a clause. */
static int choose_event(struct planner *planner, const struct event_spec *event, struct error *why)
{
	struct pmu_plan *plan = &planner->plan;
	const bool hardware = needs_core_pmu(planner, event);

	int r = hardware ? check_cores(planner, event, why) : 0;
	if (r < 0)
		return r;
	plan->events_per_second = 0;
	plan->rate_is_guessed = false;
	if (hardware)
		pmu_plan_estimate_rate(plan, planner->host, &planner->online, event);

	const struct pmu *pmus = hardware ? planner->cores.items : &planner->software;
	const size_t count = hardware ? planner->cores.count : 1;

	for (size_t i = 0; i < count; i++) {
		struct pmu_choice choice = { .attr = attr_for(planner, event) };

		r = try_on_pmu(planner, &pmus[i], event, &choice.attr);
		if (r < 0) {
			plan_drop_choices(plan);
			return refused_by(&pmus[i], r, why);
		}
		memcpy(choice.name, pmus[i].name, sizeof(choice.name));
		choice.cpus = cpu_list_copy(&pmus[i].cpus);
		vec_push(&plan->choices, choice);
	}
	vec_each(choice, &plan->choices)
		if (hardware && !choice->attr.precise_ip)
			vec_push(&plan->reasons,
				 xasprintf("the %s PMU has no precise addresses to spare, so a sample may "
					   "land a few instructions late",
					   choice->name));
	memcpy(plan->event, event->name, sizeof(plan->event));
	plan->kernel = planner->kernel_allowed;
	return 0;
}

static int choose_named(struct planner *planner, const struct event_spec *event, struct error *err)
{
	struct error why;

	int r = choose_event(planner, event, &why);
	if (is_fatal(r))
		return cannot_sample(planner, r, err);
	if (r < 0)
		return error_set(err, r, "cannot sample %s: %s; leave out --event to get the best event that works",
				 event->name, why.message);
	return 0;
}

static int choose_best(struct planner *planner, struct error *err)
{
	int r = 0;

	for (size_t i = 0; i < ARRAY_SIZE(ladder) && !is_fatal(r); i++) {
		struct error why;

		r = choose_event(planner, &ladder[i], &why);
		if (r >= 0)
			return 0;
		vec_push(&planner->plan.reasons, xasprintf("%s is not used: %s", ladder[i].name, why.message));
	}
	return cannot_sample(planner, r, err);
}

/* Adds a second event to the choices that have been made. `why` gets a clause. */
static int choose_branches(struct planner *planner, const struct event_spec *sampled, struct error *why)
{
	struct pmu_plan *plan = &planner->plan;
	struct event_spec event = *sampled;

	if (!planner->cores.count)
		return check_cores(planner, sampled, why);
	if (!plan->events_per_second)
		return error_set(why, -EOPNOTSUPP, "%s is not an event of the CPU's own PMU", plan->event);
	if (planner->cores.items[0].branches.brs && (event.type != PERF_TYPE_RAW || event.config != BRS_EVENT)) {
		event = brs_event;
		event.exclude_user = sampled->exclude_user;
		event.exclude_kernel = sampled->exclude_kernel;
	}
	for (size_t i = 0; i < planner->cores.count; i++) {
		struct perf_event_attr *attr = &plan->choices.items[i].branch_attr;

		*attr = attr_for(planner, &event);
		branch_hardware_configure(attr);

		int r = try_on_pmu(planner, &planner->cores.items[i], &event, attr);
		/* The other program will end, and each burst tries again. */
		if (r == -EBUSY && planner->request->branches == BRANCHES_AUTO)
			attr->exclude_guest = plan->choices.items[i].attr.exclude_guest;
		else if (r < 0)
			return branches_refused_by(&planner->cores.items[i], r, why);
	}
	for (size_t i = 0; i < planner->cores.count; i++) {
		plan->choices.items[i].branch_hardware = planner->cores.items[i].branches.name;
		plan->choices.items[i].branch_depth = planner->cores.items[i].branches.depth;
	}
	plan->branches = true;
	memcpy(plan->branch_event, event.name, sizeof(plan->branch_event));
	if (!streq(plan->branch_event, plan->event))
		vec_push(&plan->reasons, xstrdup("AMD BRS samples by taken branches, so reports show its records with "
						 "--event " BRS_EVENT_NAME));
	return 0;
}

static int choose(struct planner *planner, const struct event_spec *named, struct error *err)
{
	struct error why;

	int r = named ? choose_named(planner, named, err) : choose_best(planner, err);
	if (r < 0 || planner->request->branches == BRANCHES_OFF)
		return r;
	r = choose_branches(planner, named ?: &ladder[STEP_CYCLES], &why);
	if (is_fatal(r))
		return cannot_sample(planner, r, err);
	if (r < 0 && planner->request->branches == BRANCHES_ON)
		return error_set(err, r,
				 "cannot sample branch records: %s; use --branches auto to fall back to instruction "
				 "pointers",
				 why.message);
	if (r < 0)
		vec_push(&planner->plan.reasons, xasprintf("branch records are not used: %s", why.message));
	return 0;
}

/* "CPU-CYCLES" and "cycles" are one event, and their history belongs under one name. */
static void use_ladder_name(struct event_spec *event)
{
	for (size_t i = 0; i < ARRAY_SIZE(ladder); i++)
		if (event->type == ladder[i].type && event->config == ladder[i].config && !event->exclude_user &&
		    !event->exclude_kernel)
			memcpy(event->name, ladder[i].name, sizeof(event->name));
}

int pmu_plan_make(const struct pmu_host *host, const struct pmu_request *request, struct pmu_plan *ret,
		  struct error *err)
{
	CLEANUP(planner_clear) struct planner planner = { .host = host, .request = request };
	struct event_spec event = { 0 }, *named = request->event ? &event : NULL;

	if (named) {
		if (event_name_resolve(request->event, named, err) < 0)
			return err->code;
		use_ladder_name(named);
	}
	if (perf_access_check_frequency(host->procfs, request->frequency_hz, err) < 0 || find_pmus(&planner, err) < 0 ||
	    find_privilege(&planner, named, err) < 0 || choose(&planner, named, err) < 0)
		return err->code;
	*ret = planner.plan;
	planner.plan = (struct pmu_plan){ 0 };
	return 0;
}

unsigned pmu_plan_branch_depth(const struct pmu_plan *plan)
{
	unsigned depth = 0;

	vec_each(choice, &plan->choices)
		depth = MAX(depth, choice->branch_depth);
	return plan->branches && !depth ? DEEPEST_USUAL_STACK : depth;
}

void pmu_plan_clear(struct pmu_plan *plan)
{
	plan_drop_choices(plan);
	strings_clear(&plan->reasons);
}
