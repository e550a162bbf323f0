/*
 * Who may do what, by the credentials that the kernel recorded when the client connected. Checking a peer never
 * blocks. Looking up the group may, so that is done once.
 */
#pragma once

#include <sys/types.h>

#include "common/base/wire/method.h"

struct peer {
	uid_t uid;
	enum right right;
};

struct access {
	char group[256];
	bool group_exists;
	gid_t gid;
};

/* `group` is a name or a number. If there is no such group, nobody is a member. */
void access_init(struct access *access, const char *group);
/* -EACCES, with what to do about it, for a peer without any right. */
int access_admit(const struct access *access, int socket_fd, struct peer *ret, struct error *err);
