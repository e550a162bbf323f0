/* Who has a database open, and how it waits for other programs. */
#pragma once

#include "common/base/base.h"

enum store_mode {
	STORE_DAEMON,	  /* creates the file, and shuts out every other writer */
	STORE_LOCAL,	  /* for `profctl --db`: the file must exist, and is only read */
	STORE_EDITOR,	  /* for `profctl --db` commands that write: creates the file, and shuts out only a daemon */
	STORE_WORKER,	  /* no descriptor can write; needs one of the above to have the file open */
	STORE_DESCRIPTOR, /* not for store_open(): a file that is known only by its descriptor */
};

/* How long a write waits for another program's lock, unless the store has a writer to say. */
#define STORE_PATIENCE_NS (10 * NS_PER_SECOND)

/* Asked after each attempt that met another program's lock. `waited_ns` is of this transaction. */
typedef bool store_keeps_waiting_fn(void *context, int64_t waited_ns);
