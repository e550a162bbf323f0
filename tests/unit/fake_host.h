/* A daemon's store without the daemon: made-up windows go in the way that real ones do, at any time one likes. */
#pragma once

#include "daemon/upkeep/upkeep.h"
#include "store/catalog.h"
#include "store/counts/write.h"
#include "store/sql.h"

#define MINUTE (60 * NS_PER_SECOND)
#define HOUR (60 * MINUTE)
#define BOOT_NS (20000 * NS_PER_DAY)
#define NO_SUCH_PID 5000000 /* above the kernel's limit */

struct fake_host {
	struct config config;
	struct live_config live;
	struct cache cache;
	struct upkeep upkeep;
	struct store *store;
	int64_t origin_id;
	int64_t clock_error_ns; /* by which the dates of windows and passes are ahead */
	bool ticks;		/* the test runs the age clock itself */
	struct window *window;	/* being filled */
	VEC(struct binding) bindings;
};

static inline void fake_check(int result, const struct error *err)
{
	if (result >= 0)
		return;
	log_line("%s", err->message);
	abort();
}

static inline void fake_commit(const struct fake_host *host)
{
	struct error err;

	fake_check(store_end(host->store, &err), &err);
}

/* One statement in a transaction of its own. */
#define fake_sql(host, ...)                                                                                            \
	({                                                                                                             \
		store_begin((host)->store, STORE_WRITE);                                                               \
		int64_t value_ = sql_run((host)->store, __VA_ARGS__);                                                  \
		fake_commit(host);                                                                                     \
		value_;                                                                                                \
	})

static inline void fake_host_open_as(struct fake_host *host, const char *path, const char *id, const char *name)
{
	struct error err;

	*host = (struct fake_host){ .config = { .max_bytes = GIB, .retention_ns = 30 * NS_PER_DAY } };
	fake_check(store_open(path, STORE_DAEMON, &host->store, &err), &err);
	host->live.now = &host->config;
	host->cache = (struct cache){ xasprintf("%s.binaries", path), GIB };
	host->upkeep = (struct upkeep){ host->store, &host->cache, &host->live, .deletes = true };
	sql_script(host->store, "PRAGMA synchronous = OFF");
	store_begin(host->store, STORE_WRITE);
	host->origin_id = store_own_origin(host->store, id, name);
	fake_commit(host);
}

static inline void fake_host_open(struct fake_host *host, const char *path)
{
	fake_host_open_as(host, path, "id", "name");
}

static inline void fake_host_close(struct fake_host *host)
{
	store_free(host->store);
	free(host->cache.directory);
	vec_clear(&host->bindings);
}

/* Without a layout, so that nothing waits for its evidence. */
static inline int64_t fake_binary(const struct fake_host *host, unsigned number)
{
	CLEANUP(freep) char *identity = xasprintf("%x:0", number);

	store_begin(host->store, STORE_WRITE);

	int64_t id = store_add_binary(host->store, &(struct binary_record){ BINARY_FILE, identity, "", "0", identity });
	fake_commit(host);
	return id;
}

static inline void fake_window(struct fake_host *host, int64_t start_ns, int64_t length_ns, uint64_t frequency_hz)
{
	host->window = window_new(SIZE_MAX);
	host->window->start_ns = start_ns + host->clock_error_ns;
	host->window->end_ns = host->window->start_ns + length_ns;
	host->window->frequency_hz = frequency_hz;
	window_add_event(host->window, "cycles");
	window_add_event(host->window, "branches");
}

static inline uint64_t fake_ticks(int64_t time_ns)
{
	return (uint64_t)((time_ns - BOOT_NS) / NS_PER_TICK) + 1;
}

static inline struct series *fake_series(struct fake_host *host, int64_t binary_id, unsigned event, int32_t pid,
					 uint64_t start_ticks, const char *comm)
{
	CLEANUP(image_unrefp) struct image *image = image_new(IMAGE_FILE, "/program");
	struct process *process = process_new(pid, start_ticks);
	struct series *series = window_add_series(host->window, process, image, event);

	snprintf(series->comm, sizeof(series->comm), "%s", comm);
	process_unref(process);
	vec_push(&host->bindings, { binary_id });
	return series;
}

/* A stack in the series' process and image, whose offsets are given innermost first. */
static inline void fake_stack(const struct fake_host *host, const struct series *series, const char *thread,
			      const uint64_t *offsets, size_t depth)
{
	struct stack_frame frames[MAX_STACK_DEPTH];

	for (size_t i = 0; i < depth; i++)
		frames[i] = (struct stack_frame){ series->image, offsets[i] };
	window_add_stack(host->window, series->process, series->event, thread, frames, depth, STACK_COMPLETE, 1000);
}

/* As if a daemon had been running all the time. */
static inline struct store_time fake_time(const struct fake_host *host, int64_t now_ns)
{
	return (struct store_time){ now_ns, now_ns + host->clock_error_ns };
}

static inline void fake_flush(struct fake_host *host)
{
	store_begin(host->store, STORE_WRITE);
	store_write_window(host->store,
			   &(struct window_source){ host->origin_id, "boot", BOOT_NS + host->clock_error_ns },
			   host->window, host->bindings.items);
	if (!host->ticks)
		store_date_arrivals(host->store, fake_time(host, host->window->end_ns - host->clock_error_ns));
	fake_commit(host);
	window_free(TAKE(host->window));
	host->bindings.count = 0;
}

static inline void fake_upkeep(const struct fake_host *host, int64_t now_ns)
{
	struct error err;

	fake_check(upkeep_run(&host->upkeep, fake_time(host, now_ns), NULL, NULL, &err), &err);
}

/* A field of `disk` in the status. */
static inline uint64_t fake_disk(const struct fake_host *host, const char *name)
{
	json_auto_t *status = json_object();

	upkeep_describe(&host->upkeep, status);
	return json_get_count(json_object_get(status, "disk"), name);
}
