/* The thread that follows the watched paths through deploys, and arms what is due. */
#include <poll.h>
#include <sys/eventfd.h>

#include "daemon/watch/list/internal.h"

/* Paths are followed even without an event: this often after activity, and after a long quiet time. */
#define FOLLOW_NS (500 * NS_PER_MS)
#define IDLE_FOLLOW_NS (30 * NS_PER_SECOND)

void list_guard_route(struct watch_list *watch_list, struct watched_path *watch)
{
	const bool is_library = watched_path_is_of_library(watch);

	unlock(watch_list);
	const struct route route = route_find(watch->path, watch->added_ns);
	const bool was_guarded = lookout_add(lookout_of(watch_list), &route, is_library);
	lock(watch_list);
	route_clear(&watch->route);
	watch->route = route;
	/* Where the whole host is sampled, the collector hears of every start. */
	watch->unguarded |= !was_guarded && !target_is_host(watch_list->monitor.context.holders.scope);
}

void list_release_starts(struct watch_list *watch_list, struct tickets tickets)
{
	CLEANUP(gate_rules_clear) struct gate_rules rules = { 0 };

	vec_each(watch, &watch_list->watches) {
		if ((*watch)->settings.suspension || watch_list->monitor.stopping)
			continue;
		vec_each(name, &(*watch)->route.names)
			vec_push(&rules.names, xstrdup(*name));
		if ((*watch)->current ? !(*watch)->current->spoiled : (*watch)->problem.code)
			vec_push(&rules.ready, (*watch)->followed);
	}
	lookout_release(lookout_of(watch_list), &rules, tickets);
}

void list_follow_all(struct watch_list *watch_list, bool reroute)
{
	CLEANUP(file_states_clear) struct file_states started = { 0 };
	const struct tickets tickets = lookout_tickets(lookout_of(watch_list), &started);
	struct monitor *monitor = &watch_list->monitor;

	vec_each(target, &watch_list->targets)
		if (!monitor->stopping && clock_monotonic_ns() >= (*target)->next_search_ns)
			reroute |= list_search_target(watch_list, *target, NULL);
	reroute |= lookout_take_news(lookout_of(watch_list)) ||
		   clock_monotonic_ns() - watch_list->routed_ns >= IDLE_FOLLOW_NS;
	if (reroute)
		watch_list->routed_ns = clock_monotonic_ns();
	for (size_t i = 0; i < watch_list->watches.count && !monitor->stopping; i++) {
		struct watched_path *watch = watch_list->watches.items[i];

		watched_path_check_harm(monitor, watch);
		if (watch->settings.suspension)
			continue;
		if (watch->follows && reroute)
			list_guard_route(watch_list, watch);
		if (watch->follows)
			watched_path_follow(monitor, watch);
		watched_path_adopt(monitor, watch, &started);
	}
	list_release_starts(watch_list, tickets);
	contained_follow(&watch_list->contained);
	for (size_t i = 0; i < watch_list->watches.count && !monitor->stopping; i++) {
		struct watched_path *watch = watch_list->watches.items[i];

		watched_path_drop_unneeded(monitor, watch);
		vec_each(file, &watch->files)
			if (shares_wait_ns((*file)->build) <= 0)
				shares_turn((*file)->build, &monitor->lock);
			else if (slices_is_due((*file)->build))
				slices_turn((*file)->build);
		vec_each(file, &watch->files)
			if (build_wants_retry((*file)->build))
				build_arm((*file)->build, &monitor->lock);
			else if (rounds_wait_ns((*file)->build) <= 0)
				rounds_arm((*file)->build, &monitor->lock);
		watched_path_check_harm(monitor, watch);
	}
}

static int64_t time_to_follow_ns(const struct watch_list *watch_list)
{
	int64_t pause_ns = monitor_pause_ns(&watch_list->monitor, FOLLOW_NS, IDLE_FOLLOW_NS);

	vec_each(build, &watch_list->monitor.builds)
		if ((*build)->state != WATCH_ARMED)
			pause_ns = MIN(pause_ns, MAX((*build)->budget.retry_ns - clock_monotonic_ns(), FOLLOW_NS));
		else
			pause_ns = MIN(pause_ns, MAX(rounds_wait_ns(*build), FOLLOW_NS));
	vec_each(watch, &watch_list->watches)
		if ((*watch)->problem.code == -ETXTBSY)
			pause_ns = FOLLOW_NS;
	vec_each(target, &watch_list->targets)
		pause_ns = MIN(pause_ns, MAX((*target)->next_search_ns - clock_monotonic_ns(), FOLLOW_NS));
	return watch_list->watches.count || watch_list->targets.count ? pause_ns : NS_PER_DAY;
}

void *list_follower_main(void *context)
{
	struct watch_list *watch_list = context;
	struct pollfd fds[] = { { watch_list->monitor.follow_fd, POLLIN },
				{ lookout_of(watch_list)->inotify_fd, POLLIN } };
	eventfd_t wakes;

	pthread_setname_np(pthread_self(), "profd-follow");
	for (;;) {
		take_turn(watch_list);
		eventfd_read(watch_list->monitor.follow_fd, &wakes);
		list_follow_all(watch_list, false);

		const int64_t pause_ns = time_to_follow_ns(watch_list);
		const bool stopping = watch_list->monitor.stopping;
		if (!watch_list->watches.count)
			lookout_end_gates(lookout_of(watch_list));
		end_turn(watch_list);
		if (stopping)
			return NULL;
		if (!fds[1].revents || !poll(fds, 1, MIN_PAUSE_MS))
			poll(fds, ARRAY_SIZE(fds), (int)(pause_ns / NS_PER_MS));
	}
}
