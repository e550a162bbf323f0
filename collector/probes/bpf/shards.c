#include "collector/probes/bpf/shards.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "collector/probes/probe_access.h"

#define SHARD_PROBES 64
/* Relinking costs more with each process, so beyond this many the shards are half the size. */
#define FEW_PROCESSES 8
/* Shards are larger where there would be more than this, since lifting them all takes half a millisecond for each. */
#define MAX_FIRST_SHARDS 1024
/* With fewer probes than this, most of a relink's cost is that of the link itself. */
#define PIECE_PROBES 16
#define MAX_PIECES 8
/* Mapping a page sets all the probes that it has by then, so neighbours share a view. */
#define SHARDS_PER_VIEW 32
/* The kernel takes 2^20 probes in a link; time runs out long before that. */
#define MAX_PROBES 4000000
/* A refused link costs a wait of about 80 ms. After this many, a range that holds a refusal is given up whole. */
#define MAX_SEARCHES 512

/* Deleting a trace event takes up to a tenth of a second, one at a time. So with tracefs there are few shards. */
#define MAX_FIRST_EVENTS 32
#define MAX_EVENTS 40

#define KERNEL_ENOTSUPP 524

static int check_request(const struct probe_request *request, size_t limit, struct error *err)
{
	const struct probe_places *sites = request->sites;
	uint64_t last = request->starter_offset;
	struct stat file;

	if (sites->count > limit)
		return error_set(err, -E2BIG, "cannot probe %zu places of one file: the limit is %zu", sites->count,
				 limit);
	if (fstat(request->fd, &file) < 0)
		return error_set(err, -errno, "cannot examine the file to probe: %m");
	vec_each(site, sites) {
		if (site != sites->items && site->file_offset <= site[-1].file_offset)
			return error_set(err, -EINVAL, "the offsets to probe do not ascend at %#" PRIx64,
					 site->file_offset);
		last = MAX(last, site->file_offset);
	}
	vec_each(finisher, request->finishers)
		last = MAX(last, finisher->file_offset);
	if (last >= (uint64_t)file.st_size)
		return error_set(err, -ERANGE,
				 "cannot probe offset %#" PRIx64 ": the file ends before it; was it changed?", last);
	return 0;
}

int shards_open(struct shards *shards, const struct probe_request *request, const struct uprobe_layout *layout,
		struct error *err)
{
	const size_t wanted_size = layout				? SHARD_PROBES * 2
				   : request->processes > FEW_PROCESSES ? SHARD_PROBES / 2
									: SHARD_PROBES;
	const int invalid = check_request(request, layout ? MAX_EVENT_PROBES : MAX_PROBES, err);
	const size_t probes = invalid ? 0 : request->sites->count;

	*shards = (struct shards){
		.file_fd = request->fd,
		.starter_offset = request->starter_offset,
		.refused = xcalloc(probes + 1, sizeof(bool)),
		.lost = xcalloc(probes + 1, sizeof(bool)),
		.count = MIN(howmany(probes, wanted_size), layout ? MAX_FIRST_EVENTS : MAX_FIRST_SHARDS),
		.capacity = MIN(howmany(probes, PIECE_PROBES), layout ? MAX_EVENTS : MAX_KEEPERS * SHARDS_PER_KEEPER),
		.starter_link = -1,
		.signal_link = -1,
		.attach_link = -1,
		.closer = CLOSER_IDLE,
	};
	for (size_t i = 0; i < probes; i++)
		vec_push(&shards->sites, request->sites->items[i]);
	vec_each(finisher, request->finishers)
		vec_push(&shards->finishers, *finisher);
	shards->items = xcalloc(shards->capacity + 1, sizeof(*shards->items));
	for (size_t i = 0; i < shards->count; i++)
		shards->items[i] = (struct shard){ .first = probes * i / shards->count,
						   .end = probes * (i + 1) / shards->count,
						   .link = -1 };

	const int r = recorder_open(&shards->recorder, &shards->sites, shards->capacity, layout);
	for (size_t i = 0; i < MAX_KEEPERS; i++)
		shards->keepers[i] = (struct keeper){ PTHREAD_MUTEX_INITIALIZER,
						      i ? KEEPER_UNUSED : KEEPER_ABSENT,
						      { shards->file_fd, shards->recorder.entry_program } };
	if (invalid || r == 0)
		return invalid;
	return error_set(err, r, "cannot load the BPF programs for %zu probes: %m", probes);
}

void shards_close(struct shards *shards)
{
	recorder_close(&shards->recorder);
	probe_places_clear(&shards->sites);
	probe_places_clear(&shards->finishers);
	map_clear(&shards->trace_links.by_switch);
	free(shards->refused);
	free(shards->lost);
	free(shards->items);
}

static uint64_t offset_at(const struct shards *shards, size_t position)
{
	return shards->sites.items[position].file_offset;
}

static bool is_refusal(int code)
{
#ifdef __aarch64__
	if (code == -EINVAL)
		return true;
#endif
	return code == -KERNEL_ENOTSUPP || code == -EOPNOTSUPP || code == -ENOEXEC;
}

static int link_offsets(struct shards *shards, int program, const uint64_t *offsets, const uint64_t *cookies,
			size_t count)
{
	char path[64];

	/* By descriptor, as the name may lead elsewhere by now. */
	snprintf(path, sizeof(path), "/proc/thread-self/fd/%d", shards->file_fd);
	if (!shards->recorder.layout)
		return bpf_uprobe_link(program, path, offsets, cookies, count);
	for (size_t i = 0; cookies && i < count; i++) {
		const int r = recorder_give_cookie(&shards->recorder, program, offsets[i], cookies[i]);

		if (r < 0)
			return r;
	}
	return trace_link_open(&shards->trace_links, program, path, offsets, count);
}

/* A BPF link goes to that function of the closer. */
static void close_link(struct shards *shards, int link, void (*close_bpf_link)(struct closer *closer, int fd))
{
	if (shards->recorder.layout)
		trace_link_close(&shards->trace_links, link);
	else
		close_bpf_link(&shards->closer, link);
}

static bool needs_probe(const struct shards *shards, size_t position)
{
	return !shards->refused[position] && !recorder_first_hit_ns(&shards->recorder, position);
}

static size_t count_needed(const struct shards *shards, const struct shard *shard)
{
	size_t count = 0;

	for (size_t i = shard->first; i < shard->end; i++)
		count += needs_probe(shards, i);
	return count;
}

/* What a keeper is to do with the link of one of its shards. */
struct link_job {
	struct shards *shards;
	size_t index;
	size_t first, end; /* the positions to link */
};

static int replace_link(void *argument)
{
	const struct link_job *job = argument;
	struct shards *shards = job->shards;
	struct shard *shard = &shards->items[job->index];
	CLEANUP(freep) uint64_t *offsets = xcalloc(job->end - job->first + 1, 2 * sizeof(uint64_t));
	uint64_t *cookies = offsets + (job->end - job->first);
	size_t count = 0;

	closer_wait_for_room(&shards->closer);
	for (size_t i = job->first; i < job->end; i++) {
		if (!needs_probe(shards, i))
			continue;
		offsets[count] = offset_at(shards, i);
		cookies[count++] = recorder_cookie(&shards->recorder, job->index, i);
	}

	const int link = count ? link_offsets(shards, shards->recorder.entry_program, offsets, cookies, count) : -1;
	if (count && link < 0)
		return link;
	shard->probes = count;
	close_link(shards, atomic_exchange(&shard->link, link), closer_close_in_turn);
	return 0;
}

/* Gives the shard a link of the range's probes that are neither hit nor refused, and then closes the one it had. */
static int link_range(struct shards *shards, size_t index, size_t first, size_t end, bool is_urgent)
{
	return keeper_run(&shards->keepers[index / SHARDS_PER_KEEPER], replace_link,
			  &(struct link_job){ shards, index, first, end }, is_urgent);
}

/* Marks what the kernel refuses in a range that is known to hold some. */
static int find_refused(struct shards *shards, size_t index, size_t first, size_t end)
{
	if (end - first == 1 || shards->searches++ >= MAX_SEARCHES) {
		memset(shards->refused + first, true, end - first);
		shards->refusals += end - first;
		return 0;
	}

	const size_t bounds[] = { first, first + (end - first) / 2, end };
	for (size_t half = 0; half < 2; half++) {
		int r = link_range(shards, index, bounds[half], bounds[half + 1], false);

		if (is_refusal(r))
			r = find_refused(shards, index, bounds[half], bounds[half + 1]);
		if (r < 0)
			return r;
	}
	return 0;
}

/*
 * The kernel checks an instruction only once some process maps it; until then it accepts a probe that it will never
 * set. It keeps the verdict while any link holds the probe, so our mapping, whose pages get copied, can be brief.
 */
struct code_view {
	void *base;
	size_t bytes;
};

static int view_map(struct code_view *view, int fd, uint64_t first, uint64_t last, struct error *err)
{
	const uint64_t start = first - first % (uint64_t)getpagesize();
	void *base = mmap(NULL, last + 1 - start, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, (off_t)start);

	if (base == MAP_FAILED)
		return error_set(err, -errno,
				 "cannot map the file to probe as code: %m; is its mount noexec for profd?");
	*view = (struct code_view){ base, last + 1 - start };
	return 0;
}

static void view_unmap(struct code_view *view)
{
	if (view->base)
		munmap(view->base, view->bytes);
}

static int arm_shard(struct shards *shards, size_t index, struct error *err)
{
	const struct shard *shard = &shards->items[index];
	int r = link_range(shards, index, shard->first, shard->end, false);
	if (is_refusal(r)) {
		r = find_refused(shards, index, shard->first, shard->end);
		if (r == 0)
			r = link_range(shards, index, shard->first, shard->end, false);
	}
	if (r < 0)
		return error_set(err, r, "cannot set probes from offset %#" PRIx64 ": %m",
				 offset_at(shards, shard->first));
	return 0;
}

static int arm_starter(struct shards *shards, struct error *err)
{
	CLEANUP(view_unmap) struct code_view view = { 0 };
	const uint64_t offset = shards->starter_offset;

	if (view_map(&view, shards->file_fd, offset, offset, err) < 0)
		return err->code;
	int r = link_offsets(shards, shards->recorder.starter_program, &offset, NULL, 1);
	if (r < 0)
		return error_set(err, is_refusal(r) ? -EOPNOTSUPP : r,
				 "cannot probe the start-up code at offset %#" PRIx64 ": %m", offset);
	shards->starter_link = r;
	r = bpf_tracepoint_link(shards->recorder.signal_program, "signal_deliver");
	if (r < 0)
		return error_set(err, r, "cannot hear of its crashes: the tracepoint signal_deliver: %m");
	shards->signal_link = r;
	return 0;
}

/* Probes at one offset stack, so a finisher gets one for each batch. One that the kernel refuses is done without. */
static int arm_finisher(struct shards *shards, struct probe_place finisher, struct error *err)
{
	const size_t batches = shards->recorder.batches;
	CLEANUP(view_unmap) struct code_view view = { 0 };
	CLEANUP(freep) uint64_t *offsets = xcalloc(batches, 2 * sizeof(uint64_t));
	uint64_t *cookies = offsets + batches;

	if (view_map(&view, shards->file_fd, finisher.file_offset, finisher.file_offset, err) < 0)
		return err->code;
	for (size_t batch = 0; batch < batches; batch++) {
		offsets[batch] = finisher.file_offset;
		cookies[batch] = recorder_finisher_cookie(finisher.vaddr, batch);
	}

	const int link = link_offsets(shards, shards->recorder.finisher_program, offsets, cookies, batches);
	if (link < 0)
		return is_refusal(link) ? 0 : error_set(err, link, "cannot probe the code that runs at its exit: %m");
	shards->finisher_links[shards->finisher_count++] = link;
	return 0;
}

int shards_arm(struct shards *shards, void (*step)(void *context), void *context, struct error *err)
{
	for (size_t first = 0, count = shards->count; first < count; first += SHARDS_PER_VIEW) {
		const size_t end = MIN(first + SHARDS_PER_VIEW, count);
		CLEANUP(view_unmap) struct code_view view = { 0 };

		if (view_map(&view, shards->file_fd, offset_at(shards, shards->items[first].first),
			     offset_at(shards, shards->items[end - 1].end - 1), err) < 0)
			return err->code;
		for (size_t i = first; i < end; shards->ready = ++i) {
			step(context);
			if (arm_shard(shards, i, err) < 0)
				return err->code;
		}
	}
	for (size_t i = 0; i < MIN(shards->finishers.count, MAX_FINISHERS); i++)
		if (arm_finisher(shards, shards->finishers.items[i], err) < 0)
			return err->code;
	shards->attach_link = bpf_tracepoint_link(shards->recorder.attach_program, "signal_generate");
	if (shards->attach_link < 0)
		return error_set(err, shards->attach_link,
				 "cannot hear of debuggers: the tracepoint signal_generate: %m");
	return shards->starter_offset ? arm_starter(shards, err) : 0;
}

bool shards_have_hit(struct shards *shards, size_t index)
{
	struct shard *shard = &shards->items[index];
	/* Read first: a hit that comes meanwhile then leaves the shard unsettled. */
	const uint64_t traps = recorder_shard_traps(&shards->recorder, index);

	if (count_needed(shards, shard) < shard->probes)
		return true;
	shard->traps = traps;
	return false;
}

static int relink_range(struct shards *shards, size_t index, size_t first, size_t end)
{
	struct shard *shard = &shards->items[index];
	const int r = link_range(shards, index, first, end, true);

	if (r < 0)
		return r;
	shard->first = first;
	shard->end = end;
	shard->due_ns = 0;
	/* A hit that came while we linked may have been counted for another shard. */
	if (shards_have_hit(shards, index))
		shard->traps = recorder_shard_traps(&shards->recorder, index) - 1;
	return 0;
}

int shards_relink(struct shards *shards, size_t index, bool is_hot, struct error *err)
{
	const struct shard *shard = &shards->items[index];
	const size_t needed = count_needed(shards, shard);
	const size_t room = is_hot && shards->ready == shards->count ? shards->capacity - shards->count : 0;
	const size_t pieces = MIN(MIN(needed / PIECE_PROBES, shards->recorder.layout ? 2 : MAX_PIECES), room + 1);
	size_t end = shard->end;
	int r = 0;

	/* The new shards take the upper pieces. The old link goes last, so no probe is ever missing. */
	for (size_t piece = 1; piece < pieces && r == 0; piece++) {
		size_t first = end;

		for (size_t taken = 0; first > shard->first && taken < needed / pieces;)
			taken += needs_probe(shards, --first);
		shards->items[shards->count].link = -1;
		r = relink_range(shards, shards->count++, first, end);
		shards->ready++;
		end = first;
	}
	if (r == 0)
		r = relink_range(shards, index, shard->first, end);
	return r < 0 ? error_set(err, r, "cannot lift a probe that was hit and keep its neighbours: %m") : 0;
}

void shards_keep_losses(struct shards *shards)
{
	for (size_t i = 0; i < shards->sites.count; i++)
		shards->lost[i] = recorder_was_missing(&shards->recorder, i);
}

void shards_lift(struct shards *shards)
{
	for (size_t i = 0; i < shards->finisher_count; i++)
		close_link(shards, TAKE_FD(shards->finisher_links[i]), closer_close);
	close_link(shards, TAKE_FD(shards->starter_link), closer_close);
	closer_close(&shards->closer, TAKE_FD(shards->signal_link));
	closer_close(&shards->closer, TAKE_FD(shards->attach_link));
	for (size_t i = 0; i < shards->count; i++)
		if (shards->items[i].link >= 0)
			link_range(shards, i, 0, 0, true);
}

void shards_wait_until_lifted(struct shards *shards)
{
	trace_links_finish();
	closer_wait_for_all(&shards->closer);
	for (size_t i = 0; i < MAX_KEEPERS; i++)
		keeper_end(&shards->keepers[i]);
}
