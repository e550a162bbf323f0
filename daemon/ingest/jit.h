/*
 * Has a worker name the JIT samples of each window, and stores the names. The processes of one program and user share
 * one JIT binary, so its size follows the code that was sampled, not the number of processes. Writer thread only.
 */
#pragma once

#include "daemon/ingest/examine.h"
#include "store/counts/write.h"

struct jit_namer;

struct jit_namer *jit_namer_new(struct examiner examiner, struct jit_files *files, struct store *store);
void jit_namer_free(struct jit_namer *namer);

/* Binds anew those series that have no file and can be named. Fails only if the database does. */
int jit_namer_bind(struct jit_namer *namer, struct window *window, struct binding *bindings, struct error *err);
