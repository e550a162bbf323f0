#include "collector/probes/bpf/disarmer.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "collector/probes/own_thread.h"

/* The costs of a relink, counted in traps. */
#define TRAPS_PER_LINK 32
#define TRAPS_PER_PROBE 2
/* A shard that hardly traps waits this long, so that a burst of first hits costs one relink. */
#define PATIENCE_NS (50 * NS_PER_MS)
/* The pause after relinking such a shard, for each trap of its cost: that leaves it about 2% of a core. */
#define LEISURE_NS_PER_TRAP 200000
#define LEISURE_SAVED_NS NS_PER_SECOND
/* While traps keep coming, looking this often is cheaper than being woken for them. */
#define POLL_MS 1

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

static uint64_t relink_cost(const struct shard *shard)
{
	return TRAPS_PER_LINK + TRAPS_PER_PROBE * shard->probes;
}

struct choice {
	size_t index;
	bool is_hot;
	int64_t due_ns; /* INT64_MAX if no shard needs a relink */
};

/* The hot shard whose relink pays best, or else the one that has waited longest. */
static struct choice choose_shard(struct shards *shards, int64_t now_ns, int64_t leisure_ns)
{
	struct choice choice = { .due_ns = INT64_MAX };
	double best_gain = 1;

	for (size_t i = 0, ready = shards->ready; i < ready; i++) {
		struct shard *shard = &shards->items[i];
		const uint64_t traps = recorder_shard_traps(&shards->recorder, i) - shard->traps;

		/* The traps may have been those of a link that was closing. */
		if (!traps || (!shard->due_ns && !shards_have_hit(shards, i)))
			continue;
		shard->due_ns = shard->due_ns ?: now_ns + PATIENCE_NS;

		const double gain = (double)traps / (double)relink_cost(shard);
		if (gain >= best_gain) {
			best_gain = gain;
			choice = (struct choice){ i, true, now_ns };
		} else if (!choice.is_hot && shard->due_ns < choice.due_ns) {
			choice = (struct choice){ i, false, shard->due_ns };
		}
	}
	if (!choice.is_hot)
		choice.due_ns = MAX(choice.due_ns, leisure_ns);
	return choice;
}

bool disarmer_has_work(const struct disarmer *disarmer)
{
	return recorder_count(&disarmer->shards->recorder, RECORDED_TRAPS) != disarmer->settled_traps;
}

/* How long to wait when no shard is due. `traps` is the count as of the round before. */
static int prepare_to_wait(struct disarmer *disarmer, uint64_t traps, int64_t due_ns)
{
	struct shards *shards = disarmer->shards;

	if (recorder_count(&shards->recorder, RECORDED_TRAPS) != traps)
		return POLL_MS;
	recorder_ask_wakeup(&shards->recorder);
	if (recorder_count(&shards->recorder, RECORDED_TRAPS) != traps)
		return POLL_MS;
	if (due_ns != INT64_MAX)
		return (int)howmany(MAX(due_ns - clock_monotonic_ns(), 0), NS_PER_MS);
	disarmer->settled_traps = traps;
	return -1;
}

static void *disarmer_main(void *argument)
{
	struct disarmer *disarmer = argument;
	struct shards *shards = disarmer->shards;
	uint64_t traps = 0;
	int64_t leisure_ns = 0;

	pthread_setname_np(pthread_self(), "probe-disarmer");
	own_thread_raise_priority();
	for (int wait_ms = 0; wait_for_wakeup(disarmer, wait_ms); disarmer->beats++) {
		const int64_t now_ns = clock_monotonic_ns();
		const uint64_t traps_before = traps;

		/* A shard may trap before it is ready, so until all are, we keep looking. */
		traps = shards->ready < shards->count ? UINT64_MAX : recorder_count(&shards->recorder, RECORDED_TRAPS);

		const struct choice choice = choose_shard(shards, now_ns, leisure_ns);
		const struct shard *shard = &shards->items[choice.index];
		wait_ms = choice.due_ns > now_ns ? prepare_to_wait(disarmer, traps_before, choice.due_ns) : 0;
		if (choice.due_ns > now_ns)
			continue;
		if (!choice.is_hot)
			leisure_ns = MAX(leisure_ns, now_ns - LEISURE_SAVED_NS) +
				     (int64_t)relink_cost(shard) * LEISURE_NS_PER_TRAP;
		disarmer->before_relink(disarmer->context, shard);
		if (shards_relink(shards, choice.index, choice.is_hot, &disarmer->error) < 0) {
			disarmer->failed = true;
			eventfd_write(disarmer->end_fd, 1);
			break;
		}
	}
	return NULL;
}

int disarmer_start(struct disarmer *disarmer, struct error *err)
{
	const int r = -pthread_create(&disarmer->thread, NULL, disarmer_main, disarmer);
	return r < 0 ? error_set(err, r, "cannot start the thread that lifts probes: %m") : 0;
}
