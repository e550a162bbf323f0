#include "daemon/server/access.h"

#include <grp.h>
#include <sys/socket.h>

#include "common/base/text/quantity.h"

#define MAX_GROUP_ENTRY_BYTES (16 * MIB)

void access_init(struct access *access, const char *group)
{
	uint64_t number;
	int r = ERANGE;

	*access = (struct access){ 0 };
	snprintf(access->group, sizeof(access->group), "%s", group);
	if (parse_number(group, 0, UINT32_MAX - 1, &number, NULL) == 0) {
		access->group_exists = true;
		access->gid = (gid_t)number;
		return;
	}
	for (size_t size = 4 * KIB; r == ERANGE && size <= MAX_GROUP_ENTRY_BYTES; size *= 4) {
		CLEANUP(freep) char *buffer = xcalloc(1, size);
		struct group entry, *found = NULL;

		r = getgrnam_r(group, &entry, buffer, size, &found);
		access->group_exists = found != NULL;
		access->gid = found ? found->gr_gid : 0;
	}
}

static bool has_supplementary_group(int socket_fd, gid_t gid)
{
	socklen_t size = 0;

	if (getsockopt(socket_fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &size) == 0 || errno != ERANGE)
		return false;

	CLEANUP(freep) gid_t *groups = xcalloc(1, size);
	if (getsockopt(socket_fd, SOL_SOCKET, SO_PEERGROUPS, groups, &size) < 0)
		return false;
	for (size_t i = 0; i < size / sizeof(*groups); i++)
		if (groups[i] == gid)
			return true;
	return false;
}

int access_admit(const struct access *access, int socket_fd, struct peer *ret, struct error *err)
{
	struct ucred who;
	socklen_t size = sizeof(who);

	if (getsockopt(socket_fd, SOL_SOCKET, SO_PEERCRED, &who, &size) < 0)
		return error_set(err, -EACCES, "profd cannot tell who you are: %m");

	bool owner = who.uid == 0 || who.uid == geteuid();
	if (!owner && !access->group_exists)
		return error_set(err, -EACCES,
				 "only root and members of the group %s may use profd, and it found no such group; "
				 "have root create it, add you to it and restart profd",
				 access->group);
	if (!owner && who.gid != access->gid && !has_supplementary_group(socket_fd, access->gid))
		return error_set(err, -EACCES,
				 "only root and members of the group %s may use profd; "
				 "join it with `sudo usermod -aG %s $USER`, then log in again",
				 access->group, access->group);
	*ret = (struct peer){ who.uid, owner ? RIGHT_CHANGE : RIGHT_QUERY };
	return 0;
}
