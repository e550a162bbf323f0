/* Has a worker read a file, the kernel's symbols or the vDSO, and checks what it says. Waits for it. */
#pragma once

#include "common/model/profile.h"
#include "daemon/service.h"

struct file_findings {
	char *identity; /* set by findings_store() */
	char *build_id;
	char *code_hash; /* NULL if it is no ELF file */
	int names;	 /* an enum name_source */
	int64_t owner_uid;
	struct bytes layout; /* encoded; empty if there are no names to be had */
	char *debug_path;    /* of the debug file that was used, or NULL */
};

void file_findings_clear(struct file_findings *findings);

/* `path` and `pid` tell where to look for a debug file: as that process sees the path, then as we do. */
int examine_file(const struct service *service, int fd, const char *path, int32_t pid, struct file_findings *ret,
		 struct error *err);
int examine_vdso(const struct service *service, struct file_findings *ret, struct error *err);
/* Fills in the identity even when it fails to get the names. */
int examine_kernel(const struct service *service, struct file_findings *ret, struct error *err);

/* Any other request about the file, which is the request's first descriptor. The worker gets the same debug files. */
int examine_ask(const struct service *service, const char *path, struct worker_request request, json_t **ret,
		struct error *err);

/* Stores the binary and offers its layout. Returns its id, or -errno. */
int64_t findings_store(const struct service *service, struct file_findings *findings, enum binary_kind kind,
		       const char *path, bool *ret_names_stored, struct error *err);

/* Opens a possible debug file of a binary, if the binary's owner could read it too. Or -errno. */
int examine_open_debug(const char *path, int binary_fd);
/* Whether the stored names are still those of the file's owner. No other file may go into the cache. */
bool examine_gave_names(const struct service *service, int fd, const char *identity);
