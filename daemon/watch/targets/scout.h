/*
 * Finds the containers of the watched targets while their runtime still prepares them, and puts gates on the
 * directories of their programs. It has a thread of its own for that, since the one that arms files may be busy for
 * seconds. Other containers get no gate. Any thread may call these, and they may block.
 */
#pragma once

#include "common/model/container.h"
#include "daemon/watch/lookout.h"
#include "daemon/watch/targets/watch_target.h"

struct scout;

/* A file of a target in one container. */
struct instance {
	char *target, *root, *path;
	struct stat status; /* through the container's mount */
	int64_t since_ns;   /* wall time, before which the container cannot have started */
	bool is_entry;	    /* the runtime itself starts it */
	bool guarded;
};

struct instances {
	VEC_FIELDS(struct instance);
};

void instances_clear(struct instances *instances);

/* It writes `setup->arm_fd` when the instances have changed. */
int scout_new(const struct gate_setup *setup, struct scout **ret, struct error *err);
void scout_free(struct scout *scout);
/* Whether, since the last call, a container came and went so quickly that nothing is known of it. */
bool scout_take_missed(struct scout *scout);

/* Copies the targets, and returns their instances. The tickets stand for the starts that were held before the look. */
struct instances scout_look(struct scout *scout, const struct watch_targets *targets, struct tickets *ret_tickets,
			    struct file_states *started);
/* Lets those starts go, and from now on all starts of the files that are ready. */
void scout_release(struct scout *scout, const struct file_states *ready, struct tickets tickets);

/* The instances that a target has now. It needs no scout, and sets no gate. */
struct instances scout_preview(struct watch_target *target);

bool target_has_container(const struct watch_target *target, const struct container *container, const char *cgroup);
/* As for a service that has the name of the container or of its image. */
bool container_owns(const struct container *container, const char *path);
