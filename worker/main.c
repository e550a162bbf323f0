/*
 * profd-worker answers one request and exits, so a crash costs one answer and its memory always goes back.
 * The request comes over its channel; the first descriptor with it is the file for the reply. If the database
 * is of an earlier release, the second is its migrated copy.
 */
#include <malloc.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <time.h>

#include "common/base/child.h"
#include "store/store.h"
#include "worker/files.h"
#include "worker/sandbox.h"

#define MAX_REQUEST_BYTES MIB
#define WARM_HEAP_BYTES (30 * MIB)

/* The last moment at which a path can be opened. */
static int open_database(struct query *query, const char *path, uint32_t copied_format, int copy_fd, struct error *err)
{
	tzset();
	if (!path)
		return 0;
	if ((copied_format ? store_open_copy(copy_fd, path, copied_format, &query->store, err)
			   : store_open(path, STORE_WORKER, &query->store, err)) < 0)
		return err->code;
	store_begin(query->store, STORE_READ);
	return store_check(query->store, err);
}

/*
 * Faults on fresh pages would be a third of the time of the quick queries. So one binary's memory is kept for the next,
 * and comes in huge pages if the system allows it.
 */
static void prepare_heap(void)
{
	mallopt(M_ARENA_MAX, 1); /* for side jobs too */
	mallopt(M_MMAP_THRESHOLD, WARM_HEAP_BYTES + MIB);
	mallopt(M_TRIM_THRESHOLD, 2 * WARM_HEAP_BYTES);

	CLEANUP(freep) uint8_t *heap = malloc(WARM_HEAP_BYTES);

	if (heap)
		madvise(heap - (uintptr_t)heap % (size_t)getpagesize(), WARM_HEAP_BYTES, MADV_HUGEPAGE);
}

static int answer(struct query *query, const json_t *request, const char *database, int copy_fd, struct error *err)
{
	json_auto_t *result = json_object();
	const enum method_id method = method_find(json_get_text(request, "method"));
	int r = open_database(query, database, (uint32_t)json_get_count(request, "copied_format"), copy_fd, err);

	if (r == 0)
		r = sandbox_enter(json_get_count(request, "memory"), err);
	if (method < METHODS && methods[method].flags & WARMS_HEAP)
		prepare_heap();
	if (r == 0)
		r = query_run(query, method, result, err);
	/* A failed read looks like an empty table, so it outranks whatever the method made of that. */
	if (query->store && store_end(query->store, err) < 0)
		r = err->code;
	if (r < 0)
		return r;
	if (json_array_size(query->warnings))
		json_object_set(result, "warnings", query->warnings);
	json_write_members(&query->reply, TAKE(result));
	return 0;
}

/* An error replaces what has been written of the result. Closes the file. */
static bool write_reply(struct query *query, const json_t *request, const char *database, int copy_fd, FILE *out)
{
	struct error err;
	bool written = true;

	query->reply.out = out;
	fprintf(out, "{\"version\":%d,\"result\":{", WIRE_VERSION);
	if (answer(query, request, database, copy_fd, &err) == 0) {
		fputs("}}", out);
	} else {
		rewind(out);
		written = ftruncate(fileno(out), 0) == 0;
		json_write(&(struct json_writer){ out }, NULL, wire_error(&err));
	}
	written &= fputc('\n', out) != EOF && !ferror(out);
	return fclose(out) == 0 && written;
}

static int take_first(struct fd_list *fds)
{
	int fd = fds->items[0];

	vec_drop_first(fds, 1);
	return fd;
}

int main(int argc, char **argv)
{
	CLEANUP(wire_clear) struct wire channel = { .fd = CHILD_CHANNEL_FD };
	json_auto_t *request = NULL;
	struct error err;

	json_setup();
	prctl(PR_SET_NAME, "profd-worker");
	syscall(SYS_close_range, CHILD_CHANNEL_FD + 1, ~0U, 0);
	if (wire_receive(&channel, MAX_REQUEST_BYTES, &request, &err) < 0 || !channel.fds.count) {
		log_line("this program is a part of profd, which starts it; see profd(8)");
		return 2;
	}

	json_auto_t *warnings = json_array();
	struct utsname host;
	struct query query = {
		.params = json_object_get(request, "params"),
		.daemon = json_object_get(request, "daemon"),
		.channel = &channel,
		.client.fd = -1,
		.files = channel.fds,
		.warnings = warnings,
		.host_name = uname(&host) == 0 ? host.nodename : NULL,
	};
	if (json_object_get(query.daemon, "warning"))
		json_array_append(warnings, json_object_get(query.daemon, "warning"));

	FILE *reply = fdopen(take_first(&query.files), "w");
	CLEANUP(closep)
	int copy_fd = query.files.count && json_get_count(request, "copied_format") ? take_first(&query.files) : -1;
	if (query.files.count && isfdtype(query.files.items[0], S_IFSOCK) == 1)
		query.client.fd = take_first(&query.files);
	if (json_get_count(query.daemon, "patience_ns"))
		files_limit_waiting(&query.client, (int64_t)json_get_count(query.daemon, "patience_ns"));
	channel.fds = (struct fd_list){ 0 };

	bool written = reply && write_reply(&query, request, argc > 1 ? argv[1] : NULL, copy_fd, reply);

	store_free(query.store);
	vec_each(list, &query.id_lists) {
		row_ids_clear(*list);
		free(*list);
	}
	vec_clear(&query.id_lists);
	fd_list_close(&query.files);
	wire_clear(&query.client);
	return !written;
}
