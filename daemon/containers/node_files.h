/*
 * Names containers by their cgroups and by the files that runtimes and the kubelet keep on the node. Only regular files
 * of root or of our own user are read, up to a limit, and jansson parses them. Any thread but the collector's: these
 * may block.
 */
#pragma once

#include <jansson.h>

#include "common/base/vec.h"
#include "common/model/container.h"

/* The container whose processes are in this cgroup, or NULL. The caller frees it. */
struct container *node_find_container(const char *cgroup);
/* Adds what the node's files say of the container with `container->id`. `config` is its OCI config, or NULL. */
void node_name_container(struct container *container, const json_t *config);

/* The directories that have a directory for each container, as paths on the node. Ends with a NULL path. */
extern const struct bundle_home {
	const char *path;
	const char *within; /* from a container's directory to that of its config.json */
} bundle_homes[];

/* Where we find a path of the node. The caller frees it. */
PRINTF(1, 2) char *node_path(const char *format, ...);
/* NULL if it is missing, not to be trusted, too large or no JSON. */
json_t *node_read_json(const char *path);

/* The parsers of names. Each fills in only what is unknown. */
void container_take_cgroup(struct container *container, const char *cgroup);
/* The name of a file in /var/log/containers: POD_NAMESPACE_CONTAINER-ID.log. */
void container_take_log_name(struct container *container, const char *name);
