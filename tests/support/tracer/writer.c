#include "writer.h"

#include <linux/perf_event.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define RECORD_FINISHED_ROUND 68
#define FEATURE_BUILD_ID 2
#define FEATURE_ARCH 6
#define FEATURE_BRANCH_STACK 15
#define MISC_BUILD_ID_SIZE 0x8000
#define SAMPLES_PER_ROUND 1024
#define NAME_ALIGN 64

#define PUT(type, ...) put((type[]){ __VA_ARGS__ }, sizeof((type[]){ __VA_ARGS__ }))

struct section {
	uint64_t offset, size;
};

static struct {
	char magic[8];
	uint64_t size, attr_size;
	struct section attrs, data, unused;
	uint64_t features[4];
} header = { .magic = "PERFILE2", .size = sizeof(header) };

static struct perf_event_attr attr;
static FILE *file;
static uint32_t pid;
static uint64_t samples;

void die(const char *what)
{
	perror(what);
	_exit(125);
}

static void put(const void *bytes, size_t size)
{
	if (size && fwrite(bytes, size, 1, file) != 1)
		die("cannot write the recording");
}

static size_t name_size(const char *name)
{
	return (strlen(name) / NAME_ALIGN + 1) * NAME_ALIGN;
}

static void put_name(const char *name)
{
	put(name, strlen(name));
	put((char[NAME_ALIGN]){ 0 }, name_size(name) - strlen(name));
}

static void put_header(uint32_t type, uint16_t misc, size_t body_size)
{
	PUT(struct perf_event_header, { type, misc, sizeof(struct perf_event_header) + body_size });
}

static void put_task_and_time(uint32_t tid, uint64_t time_ns)
{
	PUT(uint32_t, pid, tid);
	PUT(uint64_t, time_ns);
}

void writer_open(const char *path, const char *comm, bool with_stacks, bool with_chains, uint64_t period)
{
	attr = (struct perf_event_attr){
		.type = PERF_TYPE_HARDWARE,
		.size = PERF_ATTR_SIZE_VER5,
		.config = with_stacks ? PERF_COUNT_HW_BRANCH_INSTRUCTIONS : PERF_COUNT_HW_INSTRUCTIONS,
		.sample_period = period,
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_PERIOD |
			       (with_stacks ? PERF_SAMPLE_BRANCH_STACK : 0) | (with_chains ? PERF_SAMPLE_CALLCHAIN : 0),
		.branch_sample_type = with_stacks ? PERF_SAMPLE_BRANCH_ANY | PERF_SAMPLE_BRANCH_USER : 0,
		.exclude_kernel = 1,
		.exclude_hv = 1,
		.mmap = 1,
		.mmap2 = 1,
		.comm = 1,
		.comm_exec = 1,
		.sample_id_all = 1,
	};
	header.attr_size = attr.size + sizeof(struct section);
	header.attrs = (struct section){ sizeof(header), header.attr_size };
	header.data.offset = sizeof(header) + header.attr_size;
	pid = getpid();
	file = fopen(path, "we");
	if (!file)
		die(path);
	put(&header, sizeof(header));
	put(&attr, attr.size);
	PUT(struct section, { 0, 0 });

	put_header(PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC, 24 + name_size(comm));
	PUT(uint32_t, pid, pid);
	put_name(comm);
	put_task_and_time(pid, 1);
}

void writer_add_mapping(const struct mapping *mapping, uint64_t time_ns)
{
	put_header(PERF_RECORD_MMAP2, PERF_RECORD_MISC_USER, 80 + name_size(mapping->path));
	PUT(uint32_t, pid, pid);
	PUT(uint64_t, mapping->start, mapping->size, mapping->file_offset);
	PUT(uint32_t, mapping->major, mapping->minor);
	PUT(uint64_t, mapping->inode, 0);
	PUT(uint32_t, PROT_READ | PROT_EXEC, MAP_PRIVATE);
	put_name(mapping->path);
	put_task_and_time(pid, time_ns);
}

void writer_add_sample(int tid, uint64_t time_ns, uint64_t ip, const struct branch *stack, size_t depth,
		       const uint64_t *returns, size_t calls)
{
	bool with_stack = attr.sample_type & PERF_SAMPLE_BRANCH_STACK,
	     with_chain = attr.sample_type & PERF_SAMPLE_CALLCHAIN;
	size_t callers = calls < CHAIN_DEPTH ? calls : CHAIN_DEPTH - 1;

	put_header(PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER,
		   32 + (with_chain ? 24 + 8 * callers : 0) + (with_stack ? 8 + depth * sizeof(*stack) : 0));
	PUT(uint64_t, ip);
	put_task_and_time(tid, time_ns);
	PUT(uint64_t, attr.sample_period);
	if (with_chain) {
		PUT(uint64_t, 2 + callers, PERF_CONTEXT_USER, ip);
		for (size_t i = 1; i <= callers; i++)
			PUT(uint64_t, returns[calls - i]);
	}
	if (with_stack) {
		PUT(uint64_t, depth);
		put(stack, depth * sizeof(*stack));
	}
	if (++samples % SAMPLES_PER_ROUND == 0)
		put_header(RECORD_FINISHED_ROUND, 0, 0);
}

static void put_build_ids(const struct mapping *mapping)
{
	for (; mapping; mapping = mapping->next) {
		if (!mapping->build_id_size)
			continue;
		put_header(0, PERF_RECORD_MISC_USER | MISC_BUILD_ID_SIZE, 28 + name_size(mapping->path));
		PUT(int32_t, -1);
		put(mapping->build_id, sizeof(mapping->build_id));
		PUT(uint8_t, mapping->build_id_size, 0, 0, 0);
		put_name(mapping->path);
	}
}

void writer_close(const struct mapping *mappings, const char *architecture)
{
	bool with_stacks = attr.sample_type & PERF_SAMPLE_BRANCH_STACK;
	size_t table_size = (2 + with_stacks) * sizeof(struct section);
	uint64_t table = ftell(file);
	struct section features[3] = { 0 };

	header.data.size = table - header.data.offset;
	header.features[0] = 1 << FEATURE_BUILD_ID | 1 << FEATURE_ARCH | with_stacks << FEATURE_BRANCH_STACK;
	put(features, table_size);
	features[0].offset = ftell(file);
	put_build_ids(mappings);
	features[1].offset = ftell(file);
	PUT(uint32_t, name_size(architecture));
	put_name(architecture);
	features[2].offset = ftell(file);
	for (int i = 0; i < 2; i++)
		features[i].size = features[i + 1].offset - features[i].offset;

	fseek(file, table, SEEK_SET);
	put(features, table_size);
	rewind(file);
	put(&header, sizeof(header));
	if (fclose(file))
		die("cannot write the recording");
}
