#include "collector/probes/bpf/disarmer.h"

#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>

#include "collector/probes/own_thread.h"

#define PATIENCE_MS 50

/* False once it is time to end. */
static bool wait_for_wakeup(struct disarmer *disarmer, int timeout_ms)
{
	struct bpf_queue *wakeup = &disarmer->shards->recorder.wakeup;
	struct pollfd fds[] = { { wakeup->fd, POLLIN }, { disarmer->end_fd, POLLIN } };
	bool woken = false;
	const int ready = poll(fds, ARRAY_SIZE(fds), timeout_ms);

	for (uint32_t ignored; bpf_queue_pop(wakeup, &ignored, sizeof(ignored));)
		woken = true;
	/* We may have preempted the writer of an unfinished record, and at our priority must not spin. */
	if (ready != 0 && !woken)
		usleep(200);
	return !fds[1].revents;
}

/*
 * The shard that most needs a relink, or -1 and how long to wait, which is -1 too if only the wake-up can bring work.
 * `due_ns` holds, for each shard with a probe to lift, when patience with it ends.
 */
static int choose_shard(const struct shards *shards, int64_t *due_ns, int *ret_wait_ms)
{
	const int64_t now_ns = clock_monotonic_ns();
	const size_t ready = shards->ready;
	/* The wake-up may come for a shard just before it is ready. */
	int64_t wait_ns = ready < shards->count ? NS_PER_MS : INT64_MAX;
	uint64_t most_traps = 0;
	int chosen = -1;

	for (size_t i = 0; i < ready; i++) {
		if (recorder_hits(&shards->recorder, i) == shards->items[i].hits)
			continue;
		if (!due_ns[i])
			due_ns[i] = now_ns + PATIENCE_MS * NS_PER_MS;
		wait_ns = MIN(wait_ns, due_ns[i] - now_ns);

		const uint64_t traps = recorder_traps(&shards->recorder, i) - shards->items[i].traps;
		if ((traps >= TRAPS_PER_WAKEUP || due_ns[i] <= now_ns) && traps >= most_traps) {
			most_traps = traps;
			chosen = (int)i;
		}
	}
	*ret_wait_ms = chosen >= 0 ? 0 : wait_ns == INT64_MAX ? -1 : (int)howmany(wait_ns, NS_PER_MS);
	return chosen;
}

static uint64_t count_lifted(const struct shards *shards)
{
	uint64_t hits = 0;

	for (size_t i = 0; i < shards->count; i++)
		hits += shards->items[i].hits;
	return hits;
}

bool disarmer_has_work(const struct disarmer *disarmer)
{
	uint64_t hits = 0;

	for (size_t i = 0; i < disarmer->shards->count; i++)
		hits += recorder_hits(&disarmer->shards->recorder, i);
	return hits != disarmer->lifted_hits;
}

static void *disarmer_main(void *argument)
{
	struct disarmer *disarmer = argument;
	int64_t due_ns[MAX_SHARDS] = { 0 };

	pthread_setname_np(pthread_self(), "probe-disarmer");
	own_thread_raise_priority();
	for (int wait_ms = 0; wait_for_wakeup(disarmer, wait_ms); disarmer->beats++) {
		const int chosen = choose_shard(disarmer->shards, due_ns, &wait_ms);

		if (wait_ms < 0)
			disarmer->lifted_hits = count_lifted(disarmer->shards);
		if (chosen < 0)
			continue;
		due_ns[chosen] = 0;
		disarmer->before_relink(disarmer->context, &disarmer->shards->items[chosen]);
		if (shards_relink(disarmer->shards, (size_t)chosen, &disarmer->error) < 0) {
			disarmer->failed = true;
			eventfd_write(disarmer->end_fd, 1);
			break;
		}
		/* It is the closing thread that lifts the probe, and it has our priority. */
		sched_yield();
	}
	return NULL;
}

int disarmer_start(struct disarmer *disarmer, struct error *err)
{

	const int r = -pthread_create(&disarmer->thread, NULL, disarmer_main, disarmer);
	return r < 0 ? error_set(err, r, "cannot start the thread that lifts probes: %m") : 0;
}
