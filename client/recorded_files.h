/* Opens for the worker what names the code of a recording, besides its ELF files: JIT files, archives and the kernel.
 */
#pragma once

#include "common/base/wire/wire.h"

/* `input` is the recording, and `symfs` may be NULL. Does nothing for any other kind of request. */
void recorded_files_offer(const char *symfs, const char *input, const json_t *want, json_t *reply, struct fd_list *fds);
