/*
 * The steps from each format to the next. For this folder only.
 *
 * A new database is made by running all of them, so it has the very tables that a migrated one has. To change the
 * format that is not released yet, add a line to its list in migrations.c: some SQL, or a function declared here.
 *
 * All the steps run in one transaction, and store->failure undoes them all. Foreign keys and triggers are off
 * meanwhile: a table can be dropped and made again without emptying those that refer to it, and no deletion cascades.
 * The rows may be damaged or another host's, so a step must survive any value. It may run in the worker's sandbox.
 */
#pragma once

#include "store/sql.h"

/* One of the two is set. Neither is at the end of a list. */
struct migration_step {
	const char *sql;
	void (*run)(struct store *store);
};

/* The steps that make `format`, from 1 to schema_version(), out of the one before it. */
const struct migration_step *migration_steps(uint32_t format);

void migration_create_format_1(struct store *store);
void migration_convert_evidence(struct store *store);
