#include "daemon/watch/targets/scout.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>

#include "collector/probes/guard/overlay.h"
#include "collector/probes/own_thread.h"
#include "common/base/io.h"
#include "common/base/text/text.h"
#include "daemon/containers/bundle.h"
#include "daemon/containers/node_files.h"
#include "daemon/file_status.h"

#define CHANGES (IN_CREATE | IN_MOVED_TO | IN_CLOSE_WRITE | IN_DELETE | IN_ONLYDIR)

/* No runtime prepares, runs and removes a container in less. */
#define SHORTEST_LIFE_NS (10 * NS_PER_MS)

/* Where we hear of a directory: in itself, or while it is missing in the nearest one above it. */
struct ear {
	int wd;
	size_t length; /* of that one's path */
};

struct known_bundle {
	struct bundle bundle;
	struct stat config;
	/* Each look into a container's mount makes it busy for a moment, so what was found there is kept. */
	struct instances instances;
	struct stat root;
	uint64_t generation;
	bool is_lost; /* its root is not there */
};

/* A container whose directory was made while we looked, and whose bundle has not been read yet. */
struct arrival {
	char *directory;
	uint64_t key; /* that its bundle will have */
};

struct scout {
	pthread_t thread;
	int stop_fd, mounts_fd;
	bool previews;

	pthread_mutex_t lock; /* over the rest */
	struct lookout lookout;
	struct gate_rules rules;
	struct watch_targets targets;
	struct map bundles; /* by their directories */
	VEC(struct arrival) arrivals;
	VEC(struct ear) ears; /* for each of bundle_homes, after the first look */
	bool has_missed;      /* a container came and went before its bundle was read */
	uint64_t instances_hash, targets_hash;
	uint64_t generation; /* goes up when the containers must be looked into again */
};

void instances_clear(struct instances *instances)
{
	vec_each(instance, instances) {
		free(instance->target);
		free(instance->root);
		free(instance->path);
	}
	vec_clear(instances);
}

bool target_has_container(const struct watch_target *target, const struct container *container, const char *cgroup)
{
	struct container_choice choice = { 0 };

	if (target->kind == WATCH_CGROUP) {
		const char *within = target->value + target->mount_length;

		return starts_with(cgroup, within) && strchr("/", cgroup[strlen(within)]);
	}
	choice.labels[target->kind == WATCH_IMAGE ? CONTAINER_IMAGE : CONTAINER_NAME] = target->value;
	return container_is_chosen(container, &choice);
}

bool container_owns(const struct container *container, const char *path)
{
	const char *name = container->labels[CONTAINER_NAME],
		   *image = text_basename(container->labels[CONTAINER_IMAGE]);
	CLEANUP(freep) char *untagged = xstrndup(image, strcspn(image, ":@"));

	return path_is_own(path, *name ? name : NULL) || (*untagged && path_is_own(path, untagged));
}

/* Programs that only start another, or keep a pod's namespaces open. */
static bool is_launcher(const char *path)
{
	CLEANUP(freep) char *word = xasprintf(" %s ", text_basename(path));

	return strstr(" ash bash busybox catatonit coreutils dash docker-init dumb-init env gosu nice nohup pause"
		      " podman-init s6-svscan setpriv sh sleep su su-exec tail timeout tini tini-static zsh ",
		      word);
}

static bool guard(struct scout *scout, const char *root, const char *path)
{
	const char *name = text_basename(path);
	CLEANUP(freep) char *directory = xstrndup(path, (size_t)(name - path));
	CLEANUP(closep) int fd = open_in_root(root, directory, NULL);
	const size_t kind = is_on_overlay(fd) ? GATE_OVERLAY : GATE_PLAIN;
	const bool is_news = !scout->lookout.gates[kind] || !path_is_listed(&scout->rules.names, name);

	if (fd < 0 || scout->previews || lookout_open_gate(&scout->lookout, kind, &(struct error){ 0 }) < 0)
		return false;
	if (!path_is_listed(&scout->rules.names, name))
		vec_push(&scout->rules.names, xstrdup(name));
	if (is_news)
		lookout_release(&scout->lookout, &scout->rules, (struct tickets){ 0 });
	return gate_add_directory(scout->lookout.gates[kind], fd, strstr(name, ".so")) == 0;
}

static void add_instance(struct scout *scout, const struct watch_target *target, const struct known_bundle *known,
			 const char *path, bool is_entry, struct instances *instances)
{
	const char *root = known->bundle.root;
	CLEANUP(closep) int fd = open_in_root(root, path, NULL);
	struct stat status;

	vec_each(instance, instances)
		if (streq(instance->root, root) && streq(instance->path, path) && streq(instance->target, target->name))
			return;
	if (fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && !is_launcher(path))
		vec_push(instances, { xstrdup(target->name), xstrdup(root), xstrdup(path), status,
				      timespec_ns(known->config.st_mtim), is_entry, guard(scout, root, path) });
}

static void add_instances(struct scout *scout, const struct watch_target *target, const struct known_bundle *known,
			  struct instances *instances)
{
	const struct bundle *bundle = &known->bundle;

	if (!target_has_container(target, &bundle->container, bundle->cgroup))
		return;
	for (size_t i = 0; i < bundle->words.count; i++) {
		CLEANUP(freep) char *path = bundle_find_program(bundle, bundle->words.items[i]);

		if (path && (!i || container_owns(&bundle->container, path)))
			add_instance(scout, target, known, path, !i, instances);
	}
	vec_each(path, &target->contained_paths)
		add_instance(scout, target, known, *path, false, instances);
}

/* It goes down again afterwards, since the next directory may have been made just before we heard of its parent. */
static struct ear hear_of(struct scout *scout, const char *directory)
{
	CLEANUP(freep) char *path = xstrdup(directory);
	struct ear ear = { -1, strlen(path) };

	for (char *slash; (ear.wd = inotify_add_watch(scout->lookout.inotify_fd, path, CHANGES)) < 0;) {
		scout->has_missed |= errno == ENOSPC || errno == ENOMEM;
		if (!(slash = strrchr(path, '/')))
			return ear;
		*slash = '\0';
		ear.length = (size_t)(slash - path);
	}
	while (directory[ear.length]) {
		const size_t length = (size_t)(strchrnul(directory + ear.length + 1, '/') - directory);

		path[ear.length] = '/';

		const int wd = inotify_add_watch(scout->lookout.inotify_fd, path, CHANGES);
		if (wd < 0)
			break;
		ear = (struct ear){ wd, length };
	}
	return ear;
}

static bool is_brand_new(const char *path, size_t length)
{
	CLEANUP(freep) char *directory = xstrndup(path, length);
	struct timespec now;
	struct statx found;

	/* Files are dated by the coarse clock. */
	clock_gettime(CLOCK_REALTIME_COARSE, &now);
	return statx(AT_FDCWD, directory, 0, STATX_BTIME, &found) == 0 && found.stx_mask & STATX_BTIME &&
	       llabs(timespec_ns(now) - found.stx_btime.tv_sec * NS_PER_SECOND - found.stx_btime.tv_nsec) <=
		       SHORTEST_LIFE_NS;
}

/* What came and went in a new directory before we heard of it has left no trace. */
static void hear_of_home(struct scout *scout, size_t index, const char *path)
{
	const struct ear ear = hear_of(scout, path);

	if (index == scout->ears.count)
		vec_push(&scout->ears, ear);

	struct ear *before = &scout->ears.items[index];
	if (ear.wd != before->wd && ear.length >= before->length && !is_brand_new(path, ear.length))
		scout->has_missed = true;
	*before = ear;
}

static void forget_bundle(struct known_bundle *known)
{
	if (!known)
		return;
	bundle_clear(&known->bundle);
	instances_clear(&known->instances);
	free(known);
}

static void forget_bundles(struct map *bundles)
{
	map_each(entry, bundles)
		forget_bundle(entry->value);
	map_clear(bundles);
}

/* Takes it out of the scout's map, and reads it only if it has changed or its root is not to be found. */
static struct known_bundle *take_bundle(struct scout *scout, const char *directory, const char *id)
{
	CLEANUP(freep) char *path = xasprintf("%s/config.json", directory);
	struct known_bundle *known = map_remove(&scout->bundles, hash_text(directory));
	struct stat config;

	if (known && stat(path, &config) == 0 && same_state(&config, &known->config) && !known->is_lost)
		return known;
	forget_bundle(known);
	hear_of(scout, directory);
	known = xcalloc(1, sizeof(*known));
	if (stat(path, &known->config) == 0 && bundle_read(directory, id, &known->bundle))
		return known;
	free(known);
	return NULL;
}

static void list_instances(struct scout *scout, struct known_bundle *known, struct instances *instances)
{
	struct stat root = { 0 };
	bool is_wanted = false;

	vec_each(target, &scout->targets)
		is_wanted |= target_has_container(*target, &known->bundle.container, known->bundle.cgroup);
	known->is_lost = is_wanted && stat(known->bundle.root, &root) < 0;
	if (known->generation != scout->generation || !same_inode(&root, &known->root)) {
		instances_clear(&known->instances);
		vec_each(target, &scout->targets)
			add_instances(scout, *target, known, &known->instances);
	}
	known->generation = scout->generation;
	known->root = root;
	vec_each(its, &known->instances)
		vec_push(instances, { xstrdup(its->target), xstrdup(its->root), xstrdup(its->path), its->status,
				      its->since_ns, its->is_entry, its->guarded });
}

static void settle_arrivals(struct scout *scout)
{
	for (size_t i = scout->arrivals.count; i--;) {
		struct arrival *arrival = &scout->arrivals.items[i];
		const bool is_known = map_get(&scout->bundles, arrival->key);

		if (!is_known && access(arrival->directory, F_OK) == 0)
			continue;
		scout->has_missed |= !is_known;
		free(arrival->directory);
		*arrival = scout->arrivals.items[--scout->arrivals.count];
	}
}

static struct instances find_instances(struct scout *scout)
{
	struct instances instances = { 0 };
	struct map found = { 0 };

	for (const struct bundle_home *home = bundle_homes; home->path; home++) {
		CLEANUP(freep) char *path = node_path("%s", home->path);

		hear_of_home(scout, (size_t)(home - bundle_homes), path);

		CLEANUP(closedirp) DIR *listing = opendir(path);
		for (const struct dirent *entry; listing && (entry = readdir(listing));) {
			CLEANUP(freep) char *directory = xasprintf("%s/%s%s", path, entry->d_name, home->within);
			struct known_bundle *known =
				*entry->d_name == '.' ? NULL : take_bundle(scout, directory, entry->d_name);

			if (!known)
				continue;
			forget_bundle(map_put(&found, hash_text(directory), known));
			list_instances(scout, known, &instances);
		}
	}
	forget_bundles(&scout->bundles);
	scout->bundles = found;
	settle_arrivals(scout);
	return instances;
}

static void note_arrival(struct scout *scout, const struct inotify_event *event)
{
	for (const struct bundle_home *home = bundle_homes; home->path && *event->name != '.'; home++) {
		CLEANUP(freep) char *path = node_path("%s", home->path);
		CLEANUP(freep) char *directory = xasprintf("%s/%s%s", path, event->name, home->within);
		const struct ear ear = hear_of(scout, path);
		const char *rest = path + ear.length;

		if (ear.wd != event->wd)
			continue;
		if (!*rest && !map_get(&scout->bundles, hash_text(directory)))
			vec_push(&scout->arrivals, { xasprintf("%s/%s", path, event->name), hash_text(directory) });
		/* The way to the runtime's own directory was made, and is gone again. */
		scout->has_missed |=
			*rest && starts_with(rest + 1, event->name) && strchr("/", rest[1 + strlen(event->name)]);
	}
}

static void take_news(struct scout *scout)
{
	_Alignas(struct inotify_event) char news[4096];
	const struct inotify_event *event;

	for (ssize_t size; (size = read(scout->lookout.inotify_fd, news, sizeof(news))) > 0;) {
		for (const char *at = news; at < news + size; at += sizeof(*event) + event->len) {
			event = (const void *)at;
			scout->has_missed |= !!(event->mask & IN_Q_OVERFLOW);
			if (event->mask == (IN_CREATE | IN_ISDIR))
				note_arrival(scout, event);
		}
	}
}

bool scout_take_missed(struct scout *scout)
{
	pthread_mutex_lock(&scout->lock);

	const bool has_missed = scout->has_missed;
	scout->has_missed = false;
	pthread_mutex_unlock(&scout->lock);
	return has_missed;
}

static void look_for_news(struct scout *scout)
{
	pthread_mutex_lock(&scout->lock);
	take_news(scout);

	CLEANUP(instances_clear) struct instances instances = find_instances(scout);
	uint64_t hash = 0;

	vec_each(instance, &instances)
		hash += hash_word(hash_text(instance->root) ^ instance->status.st_ino);
	if (hash != scout->instances_hash || scout->has_missed)
		eventfd_write(scout->lookout.setup.arm_fd, 1);
	scout->instances_hash = hash;
	pthread_mutex_unlock(&scout->lock);
}

static void *scout_main(void *context)
{
	struct scout *scout = context;
	struct pollfd fds[] = { { scout->stop_fd, POLLIN },
				{ scout->lookout.inotify_fd, POLLIN },
				{ scout->mounts_fd, POLLPRI } };

	pthread_setname_np(pthread_self(), "profd-scout");
	own_thread_raise_priority();
	while (poll(fds, ARRAY_SIZE(fds), -1) < 0 || !fds[0].revents) {
		const int64_t began_ns = clock_thread_ns();

		look_for_news(scout);
		/* A storm of mounts must not take a whole CPU at this priority. */
		usleep((useconds_t)((clock_thread_ns() - began_ns) / 1000));
	}
	return NULL;
}

static void clear_targets(struct watch_targets *targets)
{
	vec_each(target, targets)
		watch_target_free(*target);
	vec_clear(targets);
}

static void scout_destroy(struct scout *scout)
{
	lookout_end_gates(&scout->lookout);
	gate_rules_clear(&scout->rules);
	clear_targets(&scout->targets);
	forget_bundles(&scout->bundles);
	vec_each(arrival, &scout->arrivals)
		free(arrival->directory);
	vec_clear(&scout->arrivals);
	vec_clear(&scout->ears);
	closep(&scout->lookout.inotify_fd);
	closep(&scout->stop_fd);
	closep(&scout->mounts_fd);
	free(scout);
}

int scout_new(const struct gate_setup *setup, struct scout **ret, struct error *err)
{
	struct scout *scout = xcalloc(1, sizeof(*scout));

	*scout = (struct scout){ .stop_fd = eventfd(0, EFD_CLOEXEC),
				 .mounts_fd = open("/proc/self/mountinfo", O_RDONLY | O_CLOEXEC),
				 .lock = PTHREAD_MUTEX_INITIALIZER,
				 .lookout = { *setup, inotify_init1(IN_CLOEXEC | IN_NONBLOCK) } };

	const int r = scout->stop_fd < 0 || scout->mounts_fd < 0 || scout->lookout.inotify_fd < 0
			      ? -errno
			      : own_thread_start(&scout->thread, scout_main, scout);
	if (r < 0) {
		scout_destroy(scout);
		return error_set(err, r, "cannot look out for containers: %m; check fs.inotify.max_user_instances");
	}
	*ret = scout;
	return 0;
}

void scout_free(struct scout *scout)
{
	if (!scout)
		return;
	eventfd_write(scout->stop_fd, 1);
	pthread_join(scout->thread, NULL);
	scout_destroy(scout);
}

struct instances scout_look(struct scout *scout, const struct watch_targets *targets, struct tickets *ret_tickets,
			    struct file_states *started)
{
	uint64_t hash = 0;

	pthread_mutex_lock(&scout->lock);
	clear_targets(&scout->targets);
	vec_each(target, targets) {
		struct watch_target *copy;

		if (!watch_target_takes_containers(*target) ||
		    watch_target_new((*target)->name, &copy, &(struct error){ 0 }) < 0)
			continue;
		vec_each(path, &(*target)->contained_paths)
			vec_push(&copy->contained_paths, xstrdup(*path));
		vec_push(&scout->targets, copy);
		hash = hash_word(hash ^ hash_text(copy->name)) + copy->contained_paths.count;
	}
	*ret_tickets = lookout_tickets(&scout->lookout, started);
	/* A start that is held may be of a file that was replaced or copied up. */
	scout->generation += started->count || hash != scout->targets_hash;
	scout->targets_hash = hash;

	const struct instances instances = find_instances(scout);
	pthread_mutex_unlock(&scout->lock);
	return instances;
}

struct instances scout_preview(struct watch_target *target)
{
	struct scout scout = { .previews = true,
			       .lookout.inotify_fd = -1,
			       .targets = { &target, watch_target_takes_containers(target) },
			       .generation = 1 };
	const struct instances instances = find_instances(&scout);

	forget_bundles(&scout.bundles);
	vec_clear(&scout.ears);
	return instances;
}

void scout_release(struct scout *scout, const struct file_states *ready, struct tickets tickets)
{
	pthread_mutex_lock(&scout->lock);
	scout->rules.ready.count = 0;
	vec_each(status, ready)
		vec_push(&scout->rules.ready, *status);
	lookout_release(&scout->lookout, &scout->rules, tickets);
	pthread_mutex_unlock(&scout->lock);
}
