#include "daemon/watch/build/journal.h"

#include "store/evidence/evidence.h"

static void account_free(struct account *account)
{
	ledger_clear(&account->ledger);
	vec_each(introduction, &account->introductions)
		introduction_free(*introduction);
	vec_clear(&account->introductions);
	free(account->path);
	free(account);
}

static void change_clear(struct watch_change *change)
{
	free(change->path);
	free(change->settings.suspension);
}

void journal_clear(struct journal *journal)
{
	vec_each(account, &journal->accounts)
		account_free(*account);
	vec_each(change, &journal->changes)
		change_clear(change);
	vec_each(introduction, &journal->uncached)
		introduction_free(*introduction);
	vec_clear(&journal->accounts);
	vec_clear(&journal->changes);
	vec_clear(&journal->uncached);
}

struct account *journal_open_account(struct journal *journal, const char *path)
{
	struct account *account = xcalloc(1, sizeof(*account));

	ledger_init(&account->ledger);
	account->path = path ? xstrdup(path) : NULL;
	vec_push(&journal->accounts, account);
	return account;
}

void journal_note_watch(struct journal *journal, const char *path, enum watch_change_kind kind,
			const struct watch_settings *settings)
{
	vec_push(&journal->changes,
		 { xstrdup(path),
		   kind,
		   { settings->unprotected, settings->suspension ? xstrdup(settings->suspension) : NULL,
		     settings->lines } });
}

bool journal_has_news(const struct journal *journal)
{
	vec_each(account, &journal->accounts)
		if ((*account)->closed || (*account)->introductions.count || ledger_has_news(&(*account)->ledger))
			return true;
	return journal->changes.count || (journal->starts && journal->starts->changed);
}

bool journal_take_voided(struct journal *journal)
{
	bool voided = false;

	vec_each(account, &journal->accounts) {
		voided |= (*account)->ledger.voided;
		(*account)->ledger.voided = false;
	}
	return voided;
}

/* What is stored of one account. The introductions are still the account's. */
struct page {
	struct account *account;
	struct ledger_entries entries;
	VEC(struct introduction *) introductions;
	bool closed;
};

/* The journal as it was at one moment. */
struct excerpt {
	VEC(struct page) pages;
	VEC(struct watch_change) changes; /* the texts are still the journal's */
	struct start_marks starts;
	bool has_starts;
};

static void excerpt_clear(struct excerpt *excerpt)
{
	vec_each(page, &excerpt->pages) {
		ledger_entries_clear(&page->entries);
		vec_clear(&page->introductions);
	}
	vec_clear(&excerpt->pages);
	vec_clear(&excerpt->changes);
	start_marks_clear(&excerpt->starts);
}

static struct excerpt take_excerpt(struct journal *journal)
{
	struct excerpt excerpt = { .has_starts = journal->starts && journal->starts->changed };

	vec_each(account, &journal->accounts) {
		struct page page = { *account, ledger_copy_entries(&(*account)->ledger), .closed = (*account)->closed };

		vec_each(introduction, &(*account)->introductions)
			vec_push(&page.introductions, *introduction);
		vec_push(&excerpt.pages, page);
	}
	vec_each(change, &journal->changes)
		vec_push(&excerpt.changes, *change);
	if (excerpt.has_starts) {
		excerpt.starts = seen_starts_list(journal->starts);
		journal->starts->changed = false;
	}
	return excerpt;
}

static void write_page(struct store *store, int64_t origin_id, struct page *page)
{
	struct ledger_entries *entries = &page->entries;
	struct account *account = page->account;

	if (!account->binary_id && account->path)
		account->binary_id = store_last_watched_at(store, account->path, origin_id).binary_id;
	if (!account->binary_id)
		return;

	const struct evidence_key key = { account->binary_id, origin_id, EVIDENCE_PROBES, entries->run };
	if (entries->restarted_ns)
		store_restart_evidence(store, key.binary_id, origin_id, entries->restarted_ns);
	if (entries->marks.count)
		store_add_marks(store, &key, &entries->marks);
	for (uint32_t i = 0; i < entries->periods.count; i++)
		store_put_period(store, &key, entries->first_position + i, &entries->periods.items[i]);
	vec_each(copy, &entries->copies)
		store_add_copy(store, &key, *copy);
}

static void write_change(struct store *store, const struct watch_change *change)
{
	if (change->kind == WATCH_ADDED)
		store_add_watch(store, change->path, clock_wall_ns());
	if (change->kind == WATCH_REMOVED)
		store_remove_watch(store, change->path);
	else
		store_put_watch_settings(store, change->path, &change->settings);
}

static int write_excerpt(const struct journal *journal, struct excerpt *excerpt, struct error *err)
{
	struct store *store = journal->store;

	vec_each(page, &excerpt->pages) {
		vec_each(introduction, &page->introductions) {
			const int64_t id = introduction_store(journal->store, journal->cache, *introduction, err);

			if (id < 0)
				return err->code;
			page->account->binary_id = page->account->binary_id ?: id;
		}
	}
	store_begin(store, STORE_WRITE);
	vec_each(page, &excerpt->pages)
		write_page(store, journal->origin_id, page);
	vec_each(change, &excerpt->changes)
		write_change(store, change);
	if (excerpt->has_starts)
		store_put_seen_starts(store, &excerpt->starts);
	return store_end(store, err);
}

static void drop_stored(struct journal *journal, const struct excerpt *excerpt)
{
	size_t kept = 0;

	for (size_t i = 0; i < journal->accounts.count; i++) {
		const struct page *page = i < excerpt->pages.count ? &excerpt->pages.items[i] : &(struct page){ 0 };
		struct account *account = journal->accounts.items[i];

		vec_each(introduction, &page->introductions)
			vec_push(&journal->uncached, *introduction);
		vec_drop_first(&account->introductions, page->introductions.count);
		if (page->closed)
			account_free(account);
		else
			journal->accounts.items[kept++] = account;
	}
	journal->accounts.count = kept;
	vec_each(change, &excerpt->changes)
		change_clear(change);
	vec_drop_first(&journal->changes, excerpt->changes.count);
}

void journal_store(struct journal *journal, pthread_mutex_t *lock)
{
	CLEANUP(excerpt_clear) struct excerpt excerpt = take_excerpt(journal);
	struct error err = { 0 };

	if (!excerpt.pages.count && !excerpt.changes.count && !excerpt.has_starts)
		return;
	pthread_mutex_unlock(lock);

	const bool stored = write_excerpt(journal, &excerpt, &err) == 0;
	pthread_mutex_lock(lock);
	vec_each(page, &excerpt.pages)
		ledger_settle(&page->account->ledger, &page->entries, stored);
	if (stored) {
		drop_stored(journal, &excerpt);
		journal->failure.code = 0;
		return;
	}
	if (excerpt.has_starts)
		journal->starts->changed = true;
	error_prefix(&err, "the newest probe evidence is not stored");
	if (!journal->failure.code)
		log_line("%s", err.message);
	journal->failure = err;
}

void journal_fill_cache(struct journal *journal)
{
	vec_each(introduction, &journal->uncached) {
		introduction_cache(journal->store, journal->cache, *introduction);
		introduction_free(*introduction);
	}
	vec_clear(&journal->uncached);
}
