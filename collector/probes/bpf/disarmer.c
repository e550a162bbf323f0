#include "collector/probes/bpf/disarmer.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "collector/probes/own_thread.h"

/* The costs of a relink, counted in traps. */
#define TRAPS_PER_LINK 32
#define TRAPS_PER_PROBE 2
/* A shard that hardly traps waits this long, so that a burst of first hits costs one relink. */
#define PATIENCE_NS (50 * NS_PER_MS)
/* What a set may spend on such shards: enough to leave a small program without any probe that was hit. */
#define SPARE_TRAPS 8000
#define TRAPS_PER_WAKEUP 128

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

/* The hot shard whose relink pays best, or else, with traps to spare, the one that has waited longest. */
static struct choice choose_shard(struct shards *shards, int64_t now_ns, bool has_spare)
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
		} else if (!choice.is_hot && has_spare && shard->due_ns < choice.due_ns) {
			choice = (struct choice){ i, false, shard->due_ns };
		}
	}
	return choice;
}

bool disarmer_has_work(const struct disarmer *disarmer)
{
	return recorder_wakeup_is_due(&disarmer->shards->recorder);
}

/* Asks to be woken at that count of traps, and returns how long to wait at the most. */
static int prepare_to_wait(struct recorder *recorder, uint64_t traps, int64_t wait_ns)
{
	recorder_ask_wakeup(recorder, traps);
	if (recorder_wakeup_is_due(recorder))
		return 0;
	return wait_ns > PATIENCE_NS ? -1 : (int)howmany(wait_ns, NS_PER_MS);
}

static void *disarmer_main(void *argument)
{
	struct disarmer *disarmer = argument;
	struct shards *shards = disarmer->shards;
	uint64_t spare_traps = SPARE_TRAPS;

	pthread_setname_np(pthread_self(), "probe-disarmer");
	own_thread_raise_priority();
	for (int wait_ms = 0; wait_for_wakeup(disarmer, wait_ms); disarmer->beats++) {
		const int64_t now_ns = clock_monotonic_ns();
		const uint64_t traps = recorder_count(&shards->recorder, RECORDED_TRAPS);
		/* A shard may trap before it is ready. */
		const int64_t longest_ns = shards->ready < shards->count ? PATIENCE_NS : INT64_MAX;
		const struct choice choice = choose_shard(shards, now_ns, spare_traps);
		const struct shard *shard = &shards->items[choice.index];

		wait_ms = 0;
		if (choice.due_ns > now_ns) {
			const bool is_eager = choice.due_ns == INT64_MAX && spare_traps;

			wait_ms = prepare_to_wait(&shards->recorder, traps + (is_eager ? 1 : TRAPS_PER_WAKEUP),
						  MIN(choice.due_ns - now_ns, longest_ns));
			continue;
		}
		spare_traps -= choice.is_hot ? 0 : MIN(relink_cost(shard), spare_traps);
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
