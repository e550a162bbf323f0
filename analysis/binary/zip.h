/* Finds the ELF files that a zip archive holds uncompressed. Every byte is foreign. Worker only. */
#pragma once

#include "analysis/binary/elf/elf_file.h"
#include "common/model/window/members.h"

/* Empty if the file is no archive. */
struct members zip_list_libraries(int fd);
/* Copies a member to `scratch_fd`, and opens it there. Takes that descriptor over, also on failure. */
int zip_open_member(int fd, const struct member *member, int scratch_fd, struct elf_file **ret, struct error *err);
