#include "collector/probes/proof/loads.h"

#include <limits.h>
#include <sys/mman.h>

#include "collector/live/image_file.h"
#include "collector/live/procfs.h"
#include "collector/live/task_scan.h"
#include "common/base/io.h"
#include "common/base/map.h"

#define HASH_BYTES (64 * KIB)

static uint64_t page_start(uint64_t position)
{
	return position - position % (uint64_t)getpagesize();
}

uint64_t code_map_vaddr(const struct code_map *code, uint64_t file_offset)
{
	for (const struct code_segment *segment = code->segments; segment < code->segments + code->count; segment++)
		if (file_offset - segment->file_offset < segment->size)
			return segment->vaddr + (file_offset - segment->file_offset);
	return 0;
}

uint64_t code_map_mapped_offset(const struct code_map *code)
{
	return page_start(code->segments->file_offset);
}

uint64_t code_map_mapped_size(const struct code_map *code)
{
	return roundup(code->segments->file_offset + code->segments->size, (uint64_t)getpagesize()) -
	       code_map_mapped_offset(code);
}

uint64_t code_map_hash(const struct code_map *code, int fd, uint64_t mapped_offset)
{
	/* A segment that begins the file holds its headers, which stripping changes. */
	const uint64_t skipped = code->segments->file_offset ? 0 : MIN(code->segments->size / 2, 4 * KIB);
	const uint64_t start = mapped_offset + code->segments->file_offset - code_map_mapped_offset(code);
	CLEANUP(freep) uint8_t *piece = xcalloc(HASH_BYTES, 1);
	uint64_t hash = 0;

	for (uint64_t done = skipped; done < code->segments->size; done += HASH_BYTES) {
		const size_t size = MIN(code->segments->size - done, HASH_BYTES);

		if (pread_all(fd, piece, size, start + done) < 0)
			return 0;
		hash = hash_word(hash) ^ hash_bytes(piece, size);
	}
	return hash;
}

struct maps_reader {
	FILE *file;
	char *text;
	size_t size;
	bool any;
};

static struct maps_reader maps_open(int32_t tid)
{
	CLEANUP(freep) char *path = xasprintf("/proc/%d/maps", tid);

	return (struct maps_reader){ fopen(path, "re") };
}

static bool maps_next(struct maps_reader *reader, struct maps_line *line)
{
	while (reader->file && getline(&reader->text, &reader->size, reader->file) > 0) {
		reader->any = true;
		if (task_scan_parse_line(reader->text, line) && line->mmap.file.inode)
			return true;
	}
	return false;
}

static void maps_close(struct maps_reader *reader)
{
	fclosep(&reader->file);
	free(reader->text);
}

int mapped_file_id(int fd, struct file_id *ret, struct error *err)
{
	void *page = mmap(NULL, 1, PROT_READ, MAP_SHARED, fd, 0);
	struct maps_line line;
	bool found = false;

	if (page == MAP_FAILED)
		return error_set(err, -errno, "cannot map the file: %m");

	CLEANUP(maps_close) struct maps_reader maps = maps_open(getpid());
	while (!found && maps_next(&maps, &line))
		found = line.mmap.start == (uintptr_t)page;
	munmap(page, 1);
	if (!found)
		return error_set(err, -ENOENT, "cannot read our own maps; is /proc mounted?");
	*ret = line.mmap.file;
	return 0;
}

char *mapped_file_path(int fd)
{
	char path[PATH_MAX];
	const ssize_t length = readlink(fd_link(fd).path, path, sizeof(path));

	return xstrndup(path, (size_t)MAX(length, 0));
}

bool mapped_path_is(const char *mapped, const char *path)
{
	return starts_with(mapped, path) && (!mapped[strlen(path)] || streq(mapped + strlen(path), DELETED_SUFFIX));
}

static bool find_bias(const struct code_map *code, const struct mmap_record *mmap, uint64_t *ret)
{
	for (const struct code_segment *segment = code->segments; segment < code->segments + code->count; segment++) {
		if (mmap->file_offset >= page_start(segment->file_offset) &&
		    mmap->file_offset < segment->file_offset + segment->size) {
			*ret = mmap->start - mmap->file_offset - (segment->vaddr - segment->file_offset);
			return true;
		}
	}
	return false;
}

static void add_load(struct loads *loads, struct load load, const char *path)
{
	vec_each(known, loads)
		if (known->same_inode && load.same_inode && known->bias == load.bias)
			return;
	load.path = xstrdup(path);
	vec_push(loads, load);
}

/* The mappings of the subject's inode, by address. Their paths are gone. */
DEFINE_VEC(maps_lines, struct maps_line)

static void find_moved(const struct code_map *code, const struct maps_lines *lines, struct load *load)
{
	const uint64_t end = load->bias + code->segments->vaddr + code->segments->size;
	uint64_t next = load->bias + code->segments->vaddr, first = UINT64_MAX, last = 0;

	vec_each(line, lines) {
		if (next < end && line->mmap.start > next) {
			first = MIN(first, next);
			last = MIN(line->mmap.start, end);
		}
		next = MAX(next, line->mmap.start + line->mmap.size);
	}
	if (last) {
		load->moved_start = first - load->bias;
		load->moved_end = last - load->bias;
	}
}

static bool is_view(const struct code_map *code, const struct maps_line *line, const struct loads *loads)
{
	const struct mmap_record *mmap = &line->mmap;

	vec_each(load, loads)
		if (load->same_inode && mmap->start - load->bias - page_start(code->base_vaddr) <
						code->end_vaddr - page_start(code->base_vaddr))
			return false;
	return line->readable && !line->writable && !line->shared &&
	       mmap->file_offset < code->segments->file_offset + code->segments->size &&
	       mmap->file_offset + mmap->size > code->segments->file_offset;
}

/* False if the thread has no mappings. */
static bool search_maps(int32_t tid, const struct load_subject *subject, struct loads *loads)
{
	CLEANUP(maps_close) struct maps_reader maps = maps_open(tid);
	CLEANUP(maps_lines_clear) struct maps_lines lines = { 0 };
	uint64_t first_start = 0;
	bool has_code = false;

	for (struct maps_line line; maps_next(&maps, &line);) {
		const struct mmap_record *mmap = &line.mmap;
		struct load load = { tid, mmap->file, mmap->start, mmap->start + mmap->size, mmap->file_offset };
		const bool same_inode = inode_key(mmap->file.inode) == inode_key(subject->file.inode);

		if (same_inode)
			vec_push(&lines, line);
		if (same_inode && !mmap->file_offset && !first_start)
			first_start = mmap->start;
		if (line.executable) {
			load.same_inode = same_inode && find_bias(subject->code, mmap, &load.bias);
			load.same_size = mmap->size == code_map_mapped_size(subject->code);
			load.same_path = mapped_path_is(mmap->path, subject->path);
			has_code |= load.same_inode;
		} else if (same_inode && line.writable && !has_code && first_start && first_start != mmap->start) {
			/* Its data is there and its code is not: the program has replaced all of that. */
			load.same_inode = has_code = true;
			load.bias = first_start - subject->code->base_vaddr;
		}
		if (load.same_inode || load.same_size || load.same_path)
			add_load(loads, load, mmap->path);
	}
	vec_each(load, loads)
		if (load->same_inode)
			find_moved(subject->code, &lines, load);
	vec_each(line, &lines)
		if (is_view(subject->code, line, loads))
			add_load(loads, (struct load){ tid, line->mmap.file, .is_view = true }, "");
	return maps.any || !maps.file;
}

void loads_find(int32_t pid, const struct load_subject *subject, struct loads *loads)
{
	CLEANUP(id_list_clear) struct id_list threads = { 0 };

	/* A leader that exits first has nothing in its maps. */
	if (!search_maps(pid, subject, loads))
		procfs_list_threads(pid, &threads);
	if (threads.count > 1)
		search_maps(*vec_last(&threads), subject, loads);
}

char *mapped_path_at(int32_t tid, uint64_t address)
{
	CLEANUP(maps_close) struct maps_reader maps = maps_open(tid);

	for (struct maps_line line; maps_next(&maps, &line) && line.mmap.start <= address;)
		if (address - line.mmap.start < line.mmap.size)
			return xstrdup(line.mmap.path);
	return NULL;
}

void loads_clear(struct loads *loads)
{
	vec_each(load, loads)
		free(load->path);
	vec_clear(loads);
}

int load_open(int32_t pid, const struct load *load)
{
	CLEANUP(image_unrefp) struct image *image = image_new(IMAGE_FILE, load->path);
	struct file_version version;

	image->file = load->file;
	image->mapped_ns = clock_wall_ns();
	return image_file_open(image, &(struct place){ pid, load->tid, pid, load->start, load->end }, NULL, NULL,
			       &version);
}

bool loads_include(int32_t pid, const struct load_subject *subject, uint64_t bias)
{
	CLEANUP(loads_clear) struct loads loads = { 0 };

	loads_find(pid, subject, &loads);
	vec_each(load, &loads)
		if (load->same_inode && load->bias == bias)
			return true;
	return false;
}
