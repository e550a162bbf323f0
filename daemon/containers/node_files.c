#include "daemon/containers/node_files.h"

#include <pthread.h>
#include <stdarg.h>
#include <sys/stat.h>

#include "common/base/io.h"
#include "common/base/map.h"
#include "common/base/text/text.h"

#define ID_LENGTH 64
#define MAX_FILE_BYTES (8 * MIB)
#define MAX_KNOWN 1024
/* How long an answer stands. One without a name is soon looked up again, since some files come after the start. */
#define NAMED_NS (600 * NS_PER_SECOND)
#define NAMELESS_NS (2 * NS_PER_SECOND)

#define TASKS "containerd/io.containerd.runtime.v2.task/"
#define STORAGE "containers/storage/overlay-containers"

const struct bundle_home bundle_homes[] = {
	{ "/run/" TASKS "k8s.io", "" },
	{ "/run/" TASKS "moby", "" },
	{ "/run/" TASKS "default", "" },
	{ "/run/k3s/" TASKS "k8s.io", "" },
	{ "/run/" STORAGE, "/userdata" },
	{ "/var/lib/" STORAGE, "/userdata" },
	{ "/run/crun", "" },
	{ NULL },
};

/* Those of containerd's CRI plug-in, of the kubelet and CRI-O, and of other tools. */
static const char *const annotations[CONTAINER_LABELS][3] = {
	[CONTAINER_NAME] = { "io.kubernetes.cri.container-name", "io.kubernetes.container.name", "nerdctl/name" },
	[CONTAINER_IMAGE] = { "io.kubernetes.cri.image-name", "io.kubernetes.cri-o.ImageName",
			      "org.opencontainers.image.ref.name" },
	[CONTAINER_POD] = { "io.kubernetes.cri.sandbox-name", "io.kubernetes.pod.name" },
	[CONTAINER_NAMESPACE] = { "io.kubernetes.cri.sandbox-namespace", "io.kubernetes.pod.namespace" },
};

char *node_path(const char *format, ...)
{
	CLEANUP(freep) char *path = NULL;
	va_list arguments;

	va_start(arguments, format);
	if (vasprintf(&path, format, arguments) < 0)
		abort();
	va_end(arguments);
	return xasprintf("%s%s", getenv("PROFD_NODE_ROOT") ?: "", path);
}

json_t *node_read_json(const char *path)
{
	CLEANUP(closep) int fd = open_regular(path);
	CLEANUP(bytes_clear) struct bytes text = { 0 };
	struct stat status;

	if (fd < 0 || fstat(fd, &status) < 0 || (status.st_uid && status.st_uid != geteuid()) ||
	    read_to_end(fd, MAX_FILE_BYTES, &text) < 0)
		return NULL;
	return json_loadb((const char *)text.items, text.count, JSON_DECODE_INT_AS_REAL, NULL);
}

static const char *text_at(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static bool is_long_id(const char *text)
{
	return strlen(text) == ID_LENGTH && text_is_hex(text);
}

/* The innermost part of the path that is ID, RUNTIME-ID.scope or SLICE:RUNTIME:ID. conmon is beside its container. */
void container_take_cgroup(struct container *container, const char *cgroup)
{
	CLEANUP(freep) char *path = xstrdup(cgroup);

	for (char *part; !*container->id && (part = strrchr(path, '/')); *part = '\0') {
		*strchrnul(strrchr(part, ':') ?: part, '.') = '\0';

		const size_t length = strlen(part);
		const char *id = length > ID_LENGTH ? part + length - ID_LENGTH : NULL;
		if (id && is_long_id(id) && strchr("/-:", id[-1]) && !strstr(part, "conmon-"))
			container_offer(container->id, id);
	}
}

void container_take_log_name(struct container *container, const char *name)
{
	CLEANUP(freep) char *copy = xstrdup(name), *ending = xasprintf("-%s.log", container->id);
	char *rest = strstr(copy, ending);

	if (!rest || !streq(rest, ending))
		return;
	*rest = '\0';
	rest = copy;

	const char *pod = strsep(&rest, "_"), *namespace = strsep(&rest, "_");
	if (!rest)
		return;
	container_offer(container->labels[CONTAINER_NAME], rest);
	container_offer(container->labels[CONTAINER_POD], pod);
	container_offer(container->labels[CONTAINER_NAMESPACE], namespace);
}

static void take_annotations(struct container *container, const json_t *given)
{
	for (size_t i = 0; i < CONTAINER_LABELS; i++)
		for (size_t k = 0; k < ARRAY_SIZE(*annotations) && annotations[i][k]; k++)
			container_offer(container->labels[i], text_at(given, annotations[i][k]));
}

static void ask_docker(struct container *container)
{
	CLEANUP(freep) char *path = node_path("/var/lib/docker/containers/%s/config.v2.json", container->id);
	json_auto_t *whole = node_read_json(path);
	const json_t *config = json_object_get(whole, "Config");

	take_annotations(container, json_object_get(config, "Labels"));
	container_offer(container->labels[CONTAINER_NAME], text_basename(text_at(whole, "Name") ?: ""));
	container_offer(container->labels[CONTAINER_IMAGE], text_at(config, "Image"));
}

/* Its lists have the image's name in a string of JSON. */
static void ask_podman(struct container *container, const char *list)
{
	CLEANUP(freep) char *path = node_path("/var/lib/" STORAGE "/%s.json", list);
	json_auto_t *all = node_read_json(path);

	for (size_t i = 0; i < json_array_size(all); i++) {
		const json_t *one = json_array_get(all, i);

		if (!streq(text_at(one, "id") ?: "", container->id))
			continue;

		json_auto_t *metadata = json_loads(text_at(one, "metadata") ?: "", 0, NULL);
		container_offer(container->labels[CONTAINER_NAME],
				json_string_value(json_array_get(json_object_get(one, "names"), 0)));
		container_offer(container->labels[CONTAINER_IMAGE], text_at(metadata, "image-name"));
	}
}

static void ask_kubelet(struct container *container)
{
	CLEANUP(freep) char *path = node_path("/var/log/containers");
	CLEANUP(closedirp) DIR *logs = opendir(path);

	for (const struct dirent *entry; logs && !*container->labels[CONTAINER_POD] && (entry = readdir(logs));)
		container_take_log_name(container, entry->d_name);
}

void node_name_container(struct container *container, const json_t *config)
{
	take_annotations(container, json_object_get(config, "annotations"));
	if (!is_long_id(container->id)) {
		container_offer(container->labels[CONTAINER_NAME], container->id);
		return;
	}
	ask_docker(container);
	if (!*container->labels[CONTAINER_NAME])
		ask_podman(container, "containers");
	if (!*container->labels[CONTAINER_NAME])
		ask_podman(container, "volatile-containers");
	if (!*container->labels[CONTAINER_NAME])
		ask_kubelet(container);
}

static json_t *read_config(const char *id)
{
	json_t *config = NULL;

	for (const struct bundle_home *home = bundle_homes; home->path && !config; home++) {
		CLEANUP(freep) char *path = node_path("%s/%s%s/config.json", home->path, id, home->within);

		config = node_read_json(path);
	}
	return config;
}

/* crun by itself takes any word for an id. Its cgroup is then .../ID, or .../crun-ID.scope[/container]. */
static struct container *find_of_crun(const char *cgroup)
{
	const char *scope = strstr(cgroup, "/crun-"), *end = scope ? strstr(scope, ".scope") : NULL;
	const char *start = end ? scope + strlen("/crun-") : text_basename(cgroup);
	CLEANUP(freep) char *id = xstrndup(start, end ? (size_t)(end - start) : strlen(start));
	CLEANUP(freep) char *path = node_path("/run/crun/%s/config.json", id);
	json_auto_t *config = strchr(id, '/') ? NULL : node_read_json(path);
	struct container container = { 0 };

	if (!config)
		return NULL;
	container_offer(container.id, id);
	node_name_container(&container, config);
	return container_copy(&container);
}

struct container *node_find_container(const char *cgroup)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static struct answer {
		struct container container;
		int64_t until_ns;
	} * known[MAX_KNOWN];
	struct container container = { 0 };

	container_take_cgroup(&container, cgroup);
	if (!*container.id)
		return find_of_crun(cgroup);

	pthread_mutex_lock(&lock);

	struct answer **slot = &known[hash_bytes(container.id, ID_LENGTH) % MAX_KNOWN];
	struct answer *answer = *slot = *slot ?: xcalloc(1, sizeof(*answer));
	const bool is_same = streq(answer->container.id, container.id);

	if (!is_same || clock_monotonic_ns() >= answer->until_ns) {
		json_auto_t *config = read_config(container.id);

		node_name_container(&container, config);

		const bool named = *container.labels[CONTAINER_NAME];
		if (named || !is_same)
			answer->container = container;
		answer->until_ns = clock_monotonic_ns() + (named ? NAMED_NS : NAMELESS_NS);
	}
	container = answer->container;
	pthread_mutex_unlock(&lock);
	return container_copy(&container);
}
