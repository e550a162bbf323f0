/* The names of one JIT binary: see common/model/jit.h. A slot that has been given to a name keeps it. */
#pragma once

#include "analysis/binary/layout.h"
#include "common/model/jit.h"

struct name_table {
	struct layout *layout;
	uint32_t *names;     /* by slot: offsets into the layout's strings */
	struct map slots;    /* by the hash of the name: places in `names` */
	uint32_t used;	     /* the last slot that a name has */
	uint64_t late_slots; /* how many have been given out */
	size_t stored_bytes;
	bool changed, full;
};

/* `stored` is an encoded layout, or empty. */
int name_table_init(struct name_table *table, const struct bytes *stored, struct error *err);
void name_table_clear(struct name_table *table);
/* Adds the name if it is new. 0 for "", and once the table is full. */
uint32_t name_table_slot(struct name_table *table, const char *name);
/* A slot whose name can be set later, or 0 once there are no more. */
uint32_t name_table_late_slot(struct name_table *table);
void name_table_set_late(struct name_table *table, uint32_t late_slot, uint32_t name_slot);
void name_table_encode(struct name_table *table, struct bytes *out);

/* Moves the samples of each late slot to the slot of its name. */
void name_table_fold(const struct layout *layout, struct counts *samples);
