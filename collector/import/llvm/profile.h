/* Reads LLVM's own profiles, recognised by content: raw (.profraw), instrumentation text and sample text. */
#pragma once

#include "collector/import/llvm/counts.h"
#include "common/base/error.h"

/* Whether a file that starts with these bytes (give 4 KiB or more) is an LLVM profile, even one that we refuse. */
bool llvm_profile_recognise(const uint8_t *head, size_t size);
/* Reads all of a regular file, which is borrowed. `profile` starts empty, and is to be cleared after a failure too. */
int llvm_profile_read(struct llvm_profile *profile, int fd, struct error *err);
void llvm_profile_clear(struct llvm_profile *profile);
/* "llvm-raw", "llvm-text" or "llvm-sample". */
const char *llvm_profile_format(const struct llvm_profile *profile);
