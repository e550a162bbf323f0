#include "collector/live/stacks/table_shelf.h"

#include <pthread.h>

#include "collector/lock.h"
#include "common/base/map.h"

#define MAX_ENTRIES 8192
/* A table that was used so lately keeps its place, or a full shelf would have the same ones made over and over. */
#define IN_USE_NS (60 * NS_PER_SECOND)
#define UNUSED_NS (3600 * NS_PER_SECOND)
#define RETRY_FILE_NS (600 * NS_PER_SECOND)
#define RETRY_PROCESS_NS (10 * NS_PER_SECOND)
#define SWEEP_INTERVAL_NS (5 * NS_PER_SECOND)

struct entry {
	struct table_order order; /* first; it is the other thread's while the table is coming */
	uint64_t key;
	enum table_state state;
	int64_t expires_ns;
	struct unwind_table table;
};

DEFINE_VEC(entries, struct entry *)

struct table_shelf {
	struct map entries; /* by key_of() */
	size_t max_bytes;
	_Atomic size_t bytes;
	int64_t now_ns, sweep_due_ns;

	pthread_mutex_t lock;
	struct entries ordered, answered;
};

struct table_shelf *table_shelf_new(size_t max_bytes)
{
	struct table_shelf *shelf = xcalloc(1, sizeof(*shelf));

	*shelf = (struct table_shelf){ .max_bytes = max_bytes, .lock = PTHREAD_MUTEX_INITIALIZER };
	return shelf;
}

static void drop_references(struct table_order *order)
{
	image_unref(TAKE(order->image));
	image_unref(TAKE(order->executable));
	process_unref(TAKE(order->process));
}

static void entry_free(struct entry *entry)
{
	if (!entry)
		return;
	drop_references(&entry->order);
	bytes_clear(&entry->order.bytes);
	free(entry);
}

void table_shelf_free(struct table_shelf *shelf)
{
	if (!shelf)
		return;
	map_each(slot, &shelf->entries)
		entry_free(slot->value);
	map_clear(&shelf->entries);
	entries_clear(&shelf->ordered);
	entries_clear(&shelf->answered);
	free(shelf);
}

/* The vDSO's version is all zeroes. */
static uint64_t key_of(const struct image *image)
{
	return hash_bytes(&image->version, sizeof(image->version));
}

/* Under this key stands that a process gives no way to the file's table. */
static uint64_t key_through(uint64_t key, int32_t pid)
{
	return hash_word(key + (uint32_t)pid);
}

enum table_state table_shelf_find(struct table_shelf *shelf, const struct image *image, int32_t pid,
				  const struct unwind_table **ret)
{
	const unsigned state = image->state;

	if (image->kind != IMAGE_VDSO && !(state & IMAGE_LOCATED))
		return state & IMAGE_QUEUED ? TABLE_COMING : TABLE_NONE;

	const uint64_t key = key_of(image);
	struct entry *entry = map_get(&shelf->entries, key);
	if (entry && entry->state == TABLE_READY) {
		entry->expires_ns = shelf->now_ns + UNUSED_NS;
		*ret = &entry->table;
		return TABLE_READY;
	}
	if (map_get(&shelf->entries, key_through(key, pid)))
		return TABLE_NONE;
	return entry ? entry->state : shelf->entries.count < MAX_ENTRIES ? TABLE_MISSING : TABLE_NONE;
}

void table_shelf_order(struct table_shelf *shelf, struct image *image, struct process *process,
		       const struct place *place)
{
	struct entry *entry = xcalloc(1, sizeof(*entry));

	*entry = (struct entry){
		.order = { image_ref(image), process->executable ? image_ref(process->executable) : NULL,
			   process_ref(process), *place },
		.key = key_of(image),
		.state = TABLE_COMING,
		.expires_ns = INT64_MAX,
	};
	map_put(&shelf->entries, entry->key, entry);
	LOCK_SCOPE(&shelf->lock);
	vec_push(&shelf->ordered, entry);
}

static void discard(struct table_shelf *shelf, struct entry *entry)
{
	shelf->bytes -= entry->order.bytes.count;
	entry_free(map_remove(&shelf->entries, entry->key));
}

static bool make_room(struct table_shelf *shelf, size_t size)
{
	while (size <= shelf->max_bytes && shelf->bytes + size > shelf->max_bytes) {
		struct entry *oldest = NULL;

		map_each(slot, &shelf->entries) {
			struct entry *entry = slot->value;

			if (entry->state == TABLE_READY && (!oldest || entry->expires_ns < oldest->expires_ns))
				oldest = entry;
		}
		if (!oldest || oldest->expires_ns - UNUSED_NS > shelf->now_ns - IN_USE_NS)
			return false;
		discard(shelf, oldest);
	}
	return size <= shelf->max_bytes;
}

static void take_in(struct table_shelf *shelf, struct entry *entry)
{
	struct table_order *order = &entry->order;

	drop_references(order);
	if (unwind_table_open(order->bytes.items, order->bytes.count, &entry->table) &&
	    make_room(shelf, order->bytes.count)) {
		entry->state = TABLE_READY;
		entry->expires_ns = shelf->now_ns + UNUSED_NS;
		shelf->bytes += order->bytes.count;
		return;
	}
	bytes_clear(&order->bytes);
	entry->state = TABLE_NONE;
	entry->expires_ns = shelf->now_ns + (order->try_others ? RETRY_PROCESS_NS : RETRY_FILE_NS);
	if (order->try_others) {
		map_remove(&shelf->entries, entry->key);
		entry->key = key_through(entry->key, order->place.pid);
		entry_free(map_put(&shelf->entries, entry->key, entry));
	}
}

static void sweep(struct table_shelf *shelf)
{
	CLEANUP(entries_clear) struct entries expired = { 0 };

	shelf->sweep_due_ns = shelf->now_ns + SWEEP_INTERVAL_NS;
	map_each(slot, &shelf->entries)
		if (((struct entry *)slot->value)->expires_ns <= shelf->now_ns)
			vec_push(&expired, slot->value);
	vec_each(entry, &expired)
		discard(shelf, *entry);
}

void table_shelf_restock(struct table_shelf *shelf, int64_t now_ns)
{
	pthread_mutex_lock(&shelf->lock);

	CLEANUP(entries_clear) struct entries answered = shelf->answered;
	shelf->answered = (struct entries){ 0 };
	pthread_mutex_unlock(&shelf->lock);
	shelf->now_ns = now_ns;
	vec_each(entry, &answered)
		take_in(shelf, *entry);
	if (now_ns >= shelf->sweep_due_ns)
		sweep(shelf);
}

struct table_order *table_shelf_take_order(struct table_shelf *shelf)
{
	LOCK_SCOPE(&shelf->lock);
	if (!shelf->ordered.count)
		return NULL;

	struct entry *entry = shelf->ordered.items[0];
	vec_drop_first(&shelf->ordered, 1);
	return &entry->order;
}

void table_shelf_answer(struct table_shelf *shelf, struct table_order *order)
{
	LOCK_SCOPE(&shelf->lock);
	vec_push(&shelf->answered, (struct entry *)order);
}

bool table_shelf_has_orders(struct table_shelf *shelf)
{
	LOCK_SCOPE(&shelf->lock);
	return shelf->ordered.count;
}

size_t table_shelf_bytes(const struct table_shelf *shelf)
{
	return shelf->bytes;
}
