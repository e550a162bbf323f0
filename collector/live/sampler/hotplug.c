/* Gives events to the CPUs that come online. */
#include "collector/live/sampler/sampler.h"

#include "collector/live/sampler/cpu_events.h"

/* A little under the longest sleep, so that an idle daemon looks each time it wakes. */
#define HOTPLUG_INTERVAL_NS (900 * NS_PER_MS)

static struct cpu *find_cpu(const struct sampler *sampler, int number)
{
	vec_each(cpu, &sampler->cpus)
		if (cpu->number == number)
			return cpu;
	return NULL;
}

/* Events that follow a thread survive their CPU's absence. Those of the host or a cgroup do not. */
static bool lacks_events(const struct sampler *sampler, int number)
{
	const struct cpu *cpu = find_cpu(sampler, number);

	return !cpu || !cpu->life || (!sampler->target.pids.count && cpu->life != cpu_life("/sys", number));
}

bool sampler_misses_cpus(struct sampler *sampler, int64_t now_ns)
{
	if (sampler->stopped || now_ns < sampler->hotplug_due_ns)
		return false;
	sampler->hotplug_due_ns = now_ns + HOTPLUG_INTERVAL_NS;
	cpu_list_clear(&sampler->online);
	if (cpu_list_read("/sys", ONLINE_CPUS, &sampler->online, NULL) < 0)
		return false;
	vec_each(number, &sampler->online)
		if (lacks_events(sampler, *number))
			return true;
	return false;
}

static int reopen_cpu(struct sampler *sampler, int number, const struct id_list *descendants, struct error *err)
{
	if (!sampler_attr(sampler, SAMPLES, number))
		return error_set(err, -ENOENT, "CPU %d is of a core type that was offline at the start; restart profd",
				 number);
	if (!find_cpu(sampler, number)) {
		vec_push(&sampler->cpus, ((struct cpu){ number }));
		if (sampler_open_rings(sampler, sampler->cpus.count - 1, err) < 0) {
			sampler->cpus.count--;
			return err->code;
		}
	}

	struct cpu *cpu = find_cpu(sampler, number);
	/* Read first, so that a CPU that goes and comes while we attach is found out next time. */
	cpu->life = cpu_life("/sys", number);
	for (int opened = 0; opened < EVENT_KINDS; opened++) {
		if (!sampler_uses(sampler, opened) ||
		    sampler_attach(sampler, &(struct attachment){ opened, descendants, cpu }, err) == 0)
			continue;
		cpu->life = 0;
		for (int kind = 0; kind < EVENT_KINDS; kind++)
			sampler_close_events(cpu, kind); /* the rest of the daemon may need the descriptors */
		return err->code;
	}
	return cpu->life != 0;
}

unsigned sampler_reopen_cpus(struct sampler *sampler, const struct id_list *descendants)
{
	unsigned reopened = 0;
	bool failing = false;
	struct error err;

	vec_each(number, &sampler->online) {
		int r = lacks_events(sampler, *number) ? reopen_cpu(sampler, *number, descendants, &err) : 0;

		if (r < 0 && !sampler->hotplug_failing)
			log_line("a CPU has come online and is not sampled: %s", err.message);
		failing |= r < 0;
		reopened += r > 0;
	}
	sampler->hotplug_failing = failing;
	return reopened;
}
