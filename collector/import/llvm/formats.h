/* The reader of each LLVM format, for profile.c alone. */
#pragma once

#include "collector/import/lines.h"
#include "collector/import/llvm/counts.h"
#include "common/base/map.h"

/* As the file's first eight bytes. */
#define LLVM_RAW_MAGIC UINT64_C(0xff6c70726f667281)
#define LLVM_TEXT_WAY_OUT "convert it with `llvm-profdata merge --text FILE -o FILE.txt`"

int llvm_raw_read(struct llvm_profile *profile, int fd, struct error *err);

/* `lines` are the first three that are neither blank nor comments; all but the first may be NULL. */
bool llvm_text_recognises(char *const lines[3]);
int llvm_text_read(struct llvm_profile *profile, struct lines *lines, struct error *err);

bool llvm_sample_recognises(const char *first_line);
int llvm_sample_read(struct llvm_profile *profile, struct lines *lines, struct error *err);

void llvm_cut_blanks(char *line);
/* As lines_next(), but passes over blank lines and cuts blanks off the end. */
int llvm_next_line(struct lines *lines, char **ret, struct error *err);
/* Whether all of the text is a decimal number of at most 64 bits. */
bool llvm_parse_count(const char *text, uint64_t *ret);
/* Cuts ":NUMBER" off the end of the text, if it ends so. */
bool llvm_cut_count(char *text, uint64_t *ret);
/* The index that the key has, which is `next` if it is new. */
size_t llvm_index_of(struct map *map, uint64_t key, size_t next);
