#include "daemon/watch/build/protection.h"

#include <fcntl.h>
#include <sys/inotify.h>

#include "collector/probes/guard/overlay.h"
#include "common/base/io.h"
#include "daemon/file_status.h"

static int add_to_gate(struct protection *protection, struct lookout *lookout, int fd, struct error *err)
{
	if (lookout_open_gate(lookout, GATE_PLAIN, err) < 0)
		return error_set(err, -EPERM, "%s",
				 err->code == -EPERM ? "profd needs CAP_SYS_ADMIN, and leave to call fanotify_init"
						     : "the kernel needs CONFIG_FANOTIFY_ACCESS_PERMISSIONS, and room "
						       "under fs.fanotify.max_user_groups");
	protection->real_fd = is_on_overlay(fd) ? overlay_open_real(fd) : fcntl(fd, F_DUPFD_CLOEXEC, 0);
	if (protection->real_fd < 0)
		return error_set(err, -EXDEV,
				 "profd needs to see the layers of its overlay mount, as on the container's host");
	if (gate_add_file(lookout->gates[GATE_PLAIN], protection->real_fd, &protection->guard) < 0)
		return error_set(err, -ENOTSUP, "its file system must support fanotify");
	protection->gate = lookout->gates[GATE_PLAIN];
	return 0;
}

int protection_begin(struct protection *protection, struct lookout *lookout, int fd, bool may_lack_gate,
		     struct error *err)
{
	struct error need;

	if (add_to_gate(protection, lookout, fd, &need) == 0)
		return 0;
	if (!may_lack_gate)
		return error_set(
			err, need.code,
			"a debugger or a tool that reads the file would meet the probes. To keep them apart, %s; "
			"to accept the risk instead, add --unprotected",
			need.message);
	protection->inotify_fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
	if (protection->inotify_fd < 0 || inotify_add_watch(protection->inotify_fd, fd_link(fd).path, IN_MODIFY) < 0)
		return error_set(err, -errno, "cannot hear of its being rewritten: inotify: %m");
	return 0;
}

void protection_end(struct protection *protection)
{
	if (protection->gate)
		gate_remove_file(TAKE(protection->gate), protection->real_fd, &protection->guard);
	file_guard_clear(&protection->guard);
	closep(&protection->real_fd);
	closep(&protection->inotify_fd);
}

bool protection_guards_another(const struct protection *protection, int fd)
{
	CLEANUP(closep) int real_fd = protection->gate && is_on_overlay(fd) ? overlay_open_real(fd) : -1;
	struct stat now, guarded;

	return fstat(real_fd, &now) == 0 && fstat(protection->real_fd, &guarded) == 0 && !same_inode(&now, &guarded);
}

void protection_wake_gate(const struct protection *protection)
{
	if (protection->gate)
		gate_wake(protection->gate);
}
