/*
 * Opens files for the worker, which can open none, with our user's rights. Besides the inputs that the user named, it
 * hands out nothing but ELF files and those of recorded_files.h.
 */
#pragma once

#include "common/base/wire/wire.h"

struct file_server {
	const char *binary, *symfs; /* or NULL */
	char *const *inputs;	    /* "-" is stdin */
	size_t input_count;
	const int *output_fd;	     /* for the worker to write to, or NULL */
	const struct fd_list *texts; /* ignore files and a baseline, already open; or NULL */
	const char *source_root;     /* or NULL; the worker learns only which files it has */
};

/* Answers the requests for files that have come on `wire`. */
int file_server_answer(const struct file_server *server, struct wire *wire, struct error *err);
