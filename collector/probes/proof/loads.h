/* Finds in a process's mappings where it has loaded one file, or another file that may hold the same code. */
#pragma once

#include "common/base/error.h"
#include "common/base/vec.h"
#include "common/model/probe_plan.h"
#include "common/model/window/image.h"

/* The hash of the first segment, if the file at `fd` has it in a mapping at that offset; 0 if it cannot be read. */
uint64_t code_map_hash(const struct code_map *code, int fd, uint64_t mapped_offset);
/* The link-time address of an offset in the file, or 0 if no code lies there. */
uint64_t code_map_vaddr(const struct code_map *code, uint64_t file_offset);
/* The page at which a loader's mapping of the first segment begins, and that mapping's size. */
uint64_t code_map_mapped_offset(const struct code_map *code);
uint64_t code_map_mapped_size(const struct code_map *code);

/* How mappings name the file. On overlayfs and btrfs that is not how stat() does. */
int mapped_file_id(int fd, struct file_id *ret, struct error *err);
/* Its path as mappings have it, which is that in its own mount namespace. The caller frees it. */
char *mapped_file_path(int fd);
/* Whether a mapping's path is that one, though its file may have been deleted since. */
bool mapped_path_is(const char *mapped, const char *path);

#define DELETED_SUFFIX " (deleted)"

/* The part of an inode's number that is the same through every overlay mount. */
static inline uint64_t inode_key(uint64_t inode)
{
	return (uint32_t)inode;
}

struct load_subject {
	const struct code_map *code;
	struct file_id file;
	char *path; /* as mapped_file_path() */
};

struct load {
	int32_t tid; /* a thread through which the process can be read */
	struct file_id file;
	uint64_t start, end, file_offset; /* of the mapping that showed it */
	uint64_t bias;			  /* added to link-time addresses, if it has the subject's inode number */
	uint64_t moved_start, moved_end;  /* then: link-time addresses of code that no longer comes from the file */
	bool same_inode, same_size;
	bool is_view;	/* no load, but a private mapping of the code for reading, which probes would change */
	bool same_path; /* before a deploy, or in another container */
	char *path;
};

struct loads {
	VEC_FIELDS(struct load);
};

void loads_find(int32_t pid, const struct load_subject *subject, struct loads *loads);
/* Whether the process has the subject's inode loaded at that bias. */
bool loads_include(int32_t pid, const struct load_subject *subject, uint64_t bias);
/* The path of the file that is mapped at an address, or NULL. The caller frees it. */
char *mapped_path_at(int32_t tid, uint64_t address);
void loads_clear(struct loads *loads);
/* A descriptor of the loaded file, or -errno. */
int load_open(int32_t pid, const struct load *load);
