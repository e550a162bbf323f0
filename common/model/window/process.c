#include "common/model/window/process.h"

#include <inttypes.h>
#include <pthread.h>

#include "common/base/text/text.h"

/* A program that keeps replacing itself with its child would otherwise make a chain without end. */
#define MAX_ANCESTORS 64

struct lineage {
	int32_t pid;
	uint64_t start_ticks; /* with the lock */
	bool start_is_fixed;  /* with the lock */
	struct lineage *parent;
	unsigned ancestors;
	atomic_uint execs, references;
};

/* One lock serves all: it is held for a copy, by two threads, neither of them the collector. */
static pthread_mutex_t facts_lock = PTHREAD_MUTEX_INITIALIZER;

static struct lineage *lineage_new(int32_t pid, uint64_t start_ticks)
{
	struct lineage *lineage = xcalloc(1, sizeof(*lineage));

	lineage->pid = pid;
	lineage->start_ticks = start_ticks;
	lineage->references = 1;
	return lineage;
}

static void lineage_unref(struct lineage *lineage)
{
	while (lineage && --lineage->references == 0) {
		struct lineage *parent = lineage->parent;

		free(lineage);
		lineage = parent;
	}
}

static void lineage_link(struct lineage *lineage, struct lineage *parent)
{
	parent->references++;
	lineage->parent = parent;
	lineage->ancestors = parent->ancestors + 1;
}

/* Takes over a reference to the lineage. */
static struct process *stretch_new(int32_t pid, uint64_t start_ticks, struct lineage *lineage)
{
	struct process *process = xcalloc(1, sizeof(*process));

	process->pid = pid;
	process->start_ticks = start_ticks;
	process->references = 1;
	process->lineage = lineage;
	process->execs = lineage->execs;
	process->facts.uid = -1;
	return process;
}

struct process *process_new(int32_t pid, uint64_t start_ticks)
{
	return stretch_new(pid, start_ticks, lineage_new(pid, start_ticks));
}

void process_set_parent(struct process *process, const struct process *parent)
{
	struct lineage *above = parent->lineage;

	if (above->ancestors < MAX_ANCESTORS) {
		lineage_link(process->lineage, above);
		return;
	}
	while (above->ancestors >= MAX_ANCESTORS / 2)
		above = above->parent;

	struct lineage *shortcut = lineage_new(parent->pid, parent->start_ticks);
	lineage_link(shortcut, above);
	lineage_link(process->lineage, shortcut);
	lineage_unref(shortcut);
}

struct process *process_continue(const struct process *process, bool by_exec)
{
	process->lineage->references++;
	process->lineage->execs += by_exec;

	struct process *next = stretch_new(process->pid, process->start_ticks, process->lineage);
	next->born_ns = process->born_ns;
	memcpy(next->comm, process->comm, COMM_SIZE);
	next->executable = process->executable ? image_ref(process->executable) : NULL;
	return next;
}

struct process *process_ref(struct process *process)
{
	if (process)
		atomic_fetch_add_explicit(&process->references, 1, memory_order_relaxed);
	return process;
}

void process_unref(struct process *process)
{
	if (!process || atomic_fetch_sub_explicit(&process->references, 1, memory_order_acq_rel) != 1)
		return;
	image_unref(process->executable);
	lineage_unref(process->lineage);
	process_facts_clear(&process->facts);
	free(process);
}

bool process_started_at(const struct process *process, uint64_t start_ticks)
{
	return start_ticks <= process->start_ticks + 1;
}

bool process_has_execed(const struct process *process)
{
	return process->execs != process->lineage->execs;
}

char *process_ancestors(const struct process *process)
{
	char *text = xstrdup("");

	pthread_mutex_lock(&facts_lock);
	for (struct lineage *above = process->lineage->parent; above; above = above->parent) {
		above->start_is_fixed = true;
		text_append(&text, " %d:%" PRIu64, above->pid, above->start_ticks);
	}
	pthread_mutex_unlock(&facts_lock);
	return text;
}

static struct process_facts facts_copy(const struct process_facts *facts)
{
	struct process_facts copy = *facts;

	copy.cgroup = facts->cgroup ? xstrdup(facts->cgroup) : NULL;
	copy.container = container_copy(facts->container);
	return copy;
}

struct process_facts process_get_facts(struct process *process)
{
	pthread_mutex_lock(&facts_lock);
	struct process_facts copy = facts_copy(&process->facts);

	process->lineage->start_is_fixed = true;
	copy.start_ticks = process->lineage->start_ticks;
	pthread_mutex_unlock(&facts_lock);
	return copy;
}

static bool names_container(const struct process_facts *facts)
{
	return facts->container && *facts->container->labels[CONTAINER_NAME];
}

void process_set_facts(struct process *process, const struct process_facts *facts)
{
	pthread_mutex_lock(&facts_lock);
	if (!process->lineage->start_is_fixed)
		process->lineage->start_ticks = facts->start_ticks;
	process->lineage->start_is_fixed = true;
	if (!process->facts.known)
		process->facts = facts_copy(facts);
	else if (facts->uid != process->facts.uid || !streq(facts->cgroup ?: "", process->facts.cgroup ?: "") ||
		 names_container(facts) > names_container(&process->facts))
		process->outdated = true;
	pthread_mutex_unlock(&facts_lock);
}

bool process_has_facts(const struct process *process)
{
	pthread_mutex_lock(&facts_lock);
	bool known = process->facts.known;
	pthread_mutex_unlock(&facts_lock);
	return known;
}

void process_facts_clear(struct process_facts *facts)
{
	free(TAKE(facts->cgroup));
	free(TAKE(facts->container));
}

char *cgroup_unit(const char *cgroup)
{
	static const char *const suffixes[] = { ".service", ".scope" };

	for (const char *end = cgroup ? cgroup + strlen(cgroup) : NULL, *slash;
	     end && (slash = memrchr(cgroup, '/', (size_t)(end - cgroup))); end = slash) {
		for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
			size_t length = strlen(suffixes[i]);

			if ((size_t)(end - slash) > length && memcmp(end - length, suffixes[i], length) == 0)
				return xstrndup(slash + 1, (size_t)(end - slash) - 1);
		}
	}
	return NULL;
}
