#include "collector/live/sampler/stack_events.h"

#include "collector/live/sampler/ring_set.h"
#include "collector/pipeline/call_stack.h"

#define SAMPLES_FOR_A_STACK 5
/* Beyond this rate no ring is emptied in time. */
#define MAX_STACK_HZ 4000
#define FINE_SAMPLES_FOR_A_STACK 4
/* A record cannot be much larger. It always takes this room, but the kernel stops copying where the stack ends. */
#define COPY_BYTES (63 * KIB)
#define MIN_RING_BYTES (256 * KIB)

uint64_t stack_events_rate(enum stack_policy policy, uint64_t frequency_hz)
{
	if (policy == STACKS_AUTO)
		frequency_hz = (frequency_hz + SAMPLES_FOR_A_STACK - 1) / SAMPLES_FOR_A_STACK;
	return policy == STACKS_OFF ? 0 : MIN(frequency_hz, MAX_STACK_HZ);
}

uint64_t stack_events_fine_rate(enum stack_policy policy, uint64_t frequency_hz, uint64_t fine_hz)
{
	const uint64_t stack_hz = stack_events_rate(policy, fine_hz / FINE_SAMPLES_FOR_A_STACK);

	return stack_hz > stack_events_rate(policy, frequency_hz) ? stack_hz : 0;
}

size_t stack_events_ring_bytes(enum stack_policy policy, uint64_t stack_hz, size_t cpus)
{
	const size_t total = policy == STACKS_ALL ? 64 * MIB : 8 * MIB;
	size_t most = policy == STACKS_ALL ? 16 * MIB : 2 * MIB;

	while (most > MIN_RING_BYTES && most * cpus > total)
		most /= 2;
	/* A ring wakes us when it is half full, and this makes that about once a second. */
	return ring_round_bytes(MIN(MAX(stack_hz * COPY_BYTES * 3 / 2, MIN_RING_BYTES), most));
}

struct perf_event_attr stack_events_attr(const struct perf_event_attr *sampled, size_t ring_bytes)
{
	struct perf_event_attr attr = *sampled;

	attr.sample_type |= PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
	attr.exclude_callchain_user = 1;
	attr.sample_regs_user = CALL_STACK_REGISTERS;
	attr.sample_stack_user = (uint32_t)MIN(COPY_BYTES, ring_bytes / 4);
	/* A precise address is from before the interrupt, and would not go with the registers and the copy. */
	attr.precise_ip = 0;
	return attr;
}
