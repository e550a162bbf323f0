#include "daemon/watch/lookout.h"

#include <fcntl.h>
#include <sys/inotify.h>

#include "collector/probes/guard/overlay.h"

int lookout_open_gate(struct lookout *lookout, size_t kind, struct error *err)
{
	return lookout->gates[kind] ? 0 : gate_new(&lookout->setup, &lookout->gates[kind], err);
}

static void hear_of(const struct lookout *lookout, const struct strings *directories, uint32_t events)
{
	vec_each(directory, directories)
		inotify_add_watch(lookout->inotify_fd, *directory, events | IN_MASK_ADD | IN_ONLYDIR);
}

/* Returns whether it was guarded before. */
static bool guard(struct lookout *lookout, const char *directory, bool is_library)
{
	CLEANUP(closep) int fd = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
	const size_t kind = is_on_overlay(fd) ? GATE_OVERLAY : GATE_PLAIN;
	struct statx found = { 0 };

	if (statx(fd, "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &found) < 0 ||
	    lookout_open_gate(lookout, kind, &(struct error){ 0 }) < 0 ||
	    gate_add_directory(lookout->gates[kind], fd, is_library) < 0)
		return false;

	const uint64_t facts[] = { found.stx_dev_major, found.stx_dev_minor, found.stx_ino,
				   (uint64_t)found.stx_btime.tv_sec, found.stx_btime.tv_nsec };
	return map_put(&lookout->guarded, hash_bytes(facts, sizeof(facts)), lookout);
}

bool lookout_add(struct lookout *lookout, const struct route *route, bool is_library)
{
	hear_of(lookout, &route->ancestors, IN_MOVE_SELF | IN_DELETE_SELF);
	hear_of(lookout, &route->changing, IN_CREATE | IN_MOVED_TO | IN_ATTRIB);

	const bool was_guarded = !route->directory || guard(lookout, route->directory, is_library);
	vec_each(directory, &route->starting)
		guard(lookout, *directory, is_library);
	return was_guarded;
}

void lookout_end_gates(struct lookout *lookout)
{
	for (size_t i = 0; i < GATES; i++)
		gate_free(TAKE(lookout->gates[i]));
	map_clear(&lookout->guarded);
}

bool lookout_take_news(struct lookout *lookout)
{
	char events[4096];
	bool any = false;

	while (read(lookout->inotify_fd, events, sizeof(events)) > 0)
		any = true;
	return any;
}

struct tickets lookout_tickets(struct lookout *lookout, struct file_states *started)
{
	struct tickets tickets = { 0 };

	for (size_t i = 0; i < GATES; i++)
		if (lookout->gates[i])
			tickets.items[i] = gate_ticket(lookout->gates[i], started);
	return tickets;
}

void lookout_release(struct lookout *lookout, const struct gate_rules *rules, struct tickets tickets)
{
	for (size_t i = 0; i < GATES; i++)
		if (lookout->gates[i])
			gate_release(lookout->gates[i], rules, tickets.items[i]);
}
