#include "daemon/room.h"

#include <sys/socket.h>

#include "common/base/wire/wire.h"
#include "daemon/supervisor.h"
#include "store/reserve.h"

#define LOOK_US 200000
/* A quota does not show in the free space. Trying can mean reading the whole database, so it is not done often. */
#define RETRY_NS (60 * NS_PER_SECOND)
#define REQUEST_PATIENCE_US 100000

DEFINE_CLEANUP(struct event *, event_free)

static void on_client(evutil_socket_t listener_fd, short what, void *reply)
{
	CLEANUP(wire_clear) struct wire client = { .fd = accept4(listener_fd, NULL, NULL, SOCK_CLOEXEC) };

	if (client.fd < 0)
		return;
	/* A client that finds us gone before it has sent its request would not read the answer. */
	setsockopt(client.fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ 0, REQUEST_PATIENCE_US },
		   sizeof(struct timeval));
	wire_fill(&client);
	wire_send(client.fd, reply, NULL, NULL);
}

bool room_wait(struct event_base *loop, int listener_fd, const char *database, const struct error *why)
{
	json_auto_t *reply = wire_error(why);
	CLEANUP(event_freep)
	struct event *clients = event_new(loop, listener_fd, EV_READ | EV_PERSIST, on_client, reply);
	const int64_t retry_ns = clock_monotonic_ns() + RETRY_NS;
	const uint64_t free_bytes = disk_free_bytes(database);

	event_add(clients, NULL);
	/* Ready, since a start that never ends would hold up the boot or a package's installation. */
	supervisor_notify("READY=1\nSTATUS=waiting for room on the disk");
	do {
		supervisor_notify("WATCHDOG=1");
		event_base_loopexit(loop, &(struct timeval){ 0, LOOK_US });
		if (event_base_dispatch(loop) < 0 || event_base_got_break(loop))
			return false;
	} while (disk_free_bytes(database) <= free_bytes && clock_monotonic_ns() < retry_ns);
	supervisor_notify("STATUS=");
	return true;
}
