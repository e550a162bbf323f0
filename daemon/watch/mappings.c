#include "daemon/watch/mappings.h"

#include <sys/eventfd.h>

#include "collector/live/image_file.h"

#define MAX_TWINS 64
#define MAX_UNRELATED 16384
/* The inspector can be behind, and a file that was watched until a moment ago is no copy. */
#define REMEMBERED_NS (60 * NS_PER_SECOND)

void twins_clear(struct twins *twins)
{
	vec_each(twin, twins) {
		closep(&twin->fd);
		free(twin->path);
	}
	vec_clear(twins);
}

void mappings_clear(struct mappings *mappings)
{
	vec_clear(&mappings->files);
	twins_clear(&mappings->twins);
	map_clear(&mappings->unrelated);
}

static bool was_missed(const struct mapped_file *file, struct recent_mapping mapping)
{
	return inode_key(file->id.inode) == inode_key(mapping.inode) && mapping.time_ns >= file->since_ns &&
	       mapping.time_ns < file->until_ns;
}

static void note_mapping(struct mappings *mappings, struct recent_mapping mapping)
{
	pthread_mutex_lock(&mappings->lock);
	mappings->recent[mappings->recent_count++ % RECENT_MAPPINGS] = mapping;
	vec_each(file, &mappings->files) {
		if (was_missed(file, mapping)) {
			file->missed = true;
			eventfd_write(mappings->wake_fd, 1);
		}
	}
	pthread_mutex_unlock(&mappings->lock);
}

void mappings_note_start(void *context, uint64_t inode)
{
	note_mapping(context, (struct recent_mapping){ inode, clock_wall_ns() });
}

static uint64_t comparison_key(const struct image *image, const struct code_map *code)
{
	return hash_bytes(&image->version, sizeof(image->version)) ^ code->hash;
}

DEFINE_VEC(code_maps, struct code_map)

static bool is_remembered(const struct mapped_file *file)
{
	return file->owner || clock_monotonic_ns() - file->dropped_ns < REMEMBERED_NS;
}

/* Appends the watched code that a mapping of this size could be. Returns the owner of a file with its path, or NULL. */
static const void *find_candidates(struct mappings *mappings, const struct image *image, uint64_t size,
				   struct code_maps *candidates)
{
	const void *namesake = NULL;
	bool is_watched = false;

	pthread_mutex_lock(&mappings->lock);
	vec_each(file, &mappings->files) {
		is_watched |= is_remembered(file) && file->id.inode == image->file.inode &&
			      file->id.major == image->file.major && file->id.minor == image->file.minor;
		if (file->owner && mapped_path_is(image->path, file->path))
			namesake = file->owner;
		if (file->owner && code_map_mapped_size(&file->code) == size &&
		    !map_get(&mappings->unrelated, comparison_key(image, &file->code)))
			vec_push(candidates, file->code);
	}
	pthread_mutex_unlock(&mappings->lock);
	if (is_watched)
		candidates->count = 0;
	return is_watched ? NULL : namesake;
}

/* The hash of the candidate that the file has, or 0. */
static uint64_t compare_code(struct mappings *mappings, const struct image *image, int fd, uint64_t file_offset,
			     const struct code_maps *candidates)
{
	vec_each(code, candidates) {
		if (code_map_hash(code, fd, file_offset) == code->hash)
			return code->hash;
		pthread_mutex_lock(&mappings->lock);
		if (mappings->unrelated.count >= MAX_UNRELATED)
			map_clear(&mappings->unrelated);
		if (image->state & IMAGE_LOCATED)
			map_put(&mappings->unrelated, comparison_key(image, code), mappings);
		pthread_mutex_unlock(&mappings->lock);
	}
	return 0;
}

void mappings_observe(void *context, const struct image *image, const struct place *place, uint64_t file_offset)
{
	CLEANUP(code_maps_clear) struct code_maps candidates = { 0 };
	struct mappings *mappings = context;
	struct file_version version;

	/* A place with an address is that of a sample, whose mapping may be old. */
	if (place->pid == getpid() || place->address)
		return;
	note_mapping(mappings, (struct recent_mapping){ image->file.inode, image->mapped_ns });

	const void *namesake = find_candidates(mappings, image, place->end - place->start, &candidates);
	CLEANUP(closep)
	int fd = namesake || candidates.count ? image_file_open(image, place, NULL, NULL, &version) : -1;
	const uint64_t hash = fd >= 0 ? compare_code(mappings, image, fd, file_offset, &candidates) : 0;
	if (!hash && !namesake)
		return;
	pthread_mutex_lock(&mappings->lock);
	if (mappings->twins.count < MAX_TWINS)
		vec_push(&mappings->twins,
			 { namesake, hash, image->file.inode, place->pid, TAKE_FD(fd), xstrdup(image->path) });
	pthread_mutex_unlock(&mappings->lock);
	eventfd_write(mappings->wake_fd, 1);
}

void mappings_add_file(struct mappings *mappings, const void *owner, int fd, struct file_id id,
		       const struct code_map *code)
{
	char *path = mapped_file_path(fd);
	size_t kept = 0;

	pthread_mutex_lock(&mappings->lock);
	vec_each(file, &mappings->files)
		if (is_remembered(file))
			mappings->files.items[kept++] = *file;
	mappings->files.count = kept;
	vec_push(&mappings->files, { owner, id, *code, path });
	pthread_mutex_unlock(&mappings->lock);
}

/* With the lock held. */
static struct mapped_file *find_file(struct mappings *mappings, const void *owner)
{
	struct mapped_file *file = mappings->files.items;

	while (file->owner != owner)
		file++;
	return file;
}

void mappings_drop_file(struct mappings *mappings, const void *owner)
{
	pthread_mutex_lock(&mappings->lock);

	struct mapped_file *file = find_file(mappings, owner);
	file->owner = NULL;
	free(TAKE(file->path));
	file->dropped_ns = clock_monotonic_ns();
	pthread_mutex_unlock(&mappings->lock);
}

void mappings_note_armed(struct mappings *mappings, const void *owner, int64_t since_ns)
{
	pthread_mutex_lock(&mappings->lock);

	struct mapped_file *file = find_file(mappings, owner);
	file->since_ns = since_ns;
	file->until_ns = clock_wall_ns();
	for (size_t i = 0; i < MIN(mappings->recent_count, RECENT_MAPPINGS); i++)
		file->missed |= was_missed(file, mappings->recent[i]);
	pthread_mutex_unlock(&mappings->lock);
}

bool mappings_take_missed(struct mappings *mappings, const void *owner)
{
	pthread_mutex_lock(&mappings->lock);

	struct mapped_file *file = find_file(mappings, owner);
	const bool missed = file->missed;
	file->missed = false;
	pthread_mutex_unlock(&mappings->lock);
	return missed;
}

struct twins mappings_take_twins(struct mappings *mappings)
{
	pthread_mutex_lock(&mappings->lock);

	const struct twins twins = mappings->twins;
	mappings->twins = (struct twins){ 0 };
	pthread_mutex_unlock(&mappings->lock);
	return twins;
}
