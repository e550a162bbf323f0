#include "client/fleet/clickhouse.h"

#include <curl/curl.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>

#include "common/base/gzip.h"
#include "common/base/io.h"
#include "common/base/text/quantity.h"
#include "common/base/text/text.h"
#include "common/base/text/user_file.h"
#include "common/base/wire/json.h"

#define DEFAULT_TIMEOUT_NS (300 * NS_PER_SECOND)
#define CONNECT_TIMEOUT_MS 20000L
#define MAX_CREDENTIALS_BYTES 4096
#define MAX_COMPLAINT_BYTES 600
#define MAX_REPLY_BYTES (4 * GIB)
#define MAX_SHORT_REPLY_BYTES (64 * MIB)
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

/* clang-format off */
#define CURL_FUNCTIONS(X) \
	X(easy_init) X(easy_setopt) X(easy_perform) X(easy_getinfo) X(easy_cleanup) X(easy_strerror) \
	X(slist_append) X(slist_free_all)
/* clang-format on */

static struct {
#define DECLARE(name) __typeof__(curl_##name) *name; /* NOLINT(bugprone-macro-parentheses) */
	CURL_FUNCTIONS(DECLARE)
} curl;

struct clickhouse {
	CURL *handle;
	struct curl_slist *plain_headers, *gzip_headers;
	char *url, *database;
	uint64_t bytes_sent;
	struct bytes short_reply;
	bool padded_password;	       /* with a space or a quote, which may have been meant as layout */
	bool ever_marked, last_marked; /* a reply had a header of ClickHouse's own, which a proxy would not make up */
	bool hides_marks;	       /* a proxy strips those headers */
	char problem[CURL_ERROR_SIZE];
};

struct reply {
	CURL *handle;
	int fd, write_error;
	uint64_t size;
	char complaint[MAX_COMPLAINT_BYTES + 1]; /* the start of the body, in case it is a failure's */
	long exception;				 /* the code in the header that tells of one, or 0 */
	uint64_t written_rows;			 /* by the summary in a header, which old releases lack, or 0 */
	bool marked;				 /* it has a header of ClickHouse's own */
};

static int load_curl(struct error *err)
{
	void *library = dlopen("libcurl.so.4", RTLD_NOW);

	if (!library)
		return error_set(err, -ELIBACC, "cannot load libcurl (%s); install libcurl4", dlerror());
#define LOAD(name)                                                                                                     \
	curl.name = dlsym(library, "curl_" #name);                                                                     \
	if (!curl.name)                                                                                                \
		return error_set(err, -ELIBBAD, "libcurl lacks curl_" #name "; install libcurl4");
	CURL_FUNCTIONS(LOAD)
	return 0;
}

/* What is refused may hold a password, so no message repeats it. */
static int check_url(const char *url, struct error *err)
{
	if (!url || !*url)
		return error_set(err, -EUSAGE, "name the server: --clickhouse https://HOST:8443 or http://HOST:8123");
	if (strpbrk(url, "@?#"))
		return error_set(err, -EUSAGE,
				 "--clickhouse takes no user, password or parameters, as every user can read a command "
				 "line; put USER:PASSWORD in a file and give --credentials FILE");
	if (!starts_with(url, "http://") && !starts_with(url, "https://"))
		return error_set(err, -EUSAGE, "--clickhouse takes a URL that begins with https:// or http://");
	return 0;
}

static void set_user(struct clickhouse *server, const char *user, const char *password)
{
	CLEANUP(freep) char *bare = text_trimmed(password ?: "");

	server->padded_password = password && (!streq(bare, password) || (*bare && strchr("\"'", *bare)));
	curl.easy_setopt(server->handle, CURLOPT_USERNAME, user && *user ? user : "default");
	curl.easy_setopt(server->handle, CURLOPT_PASSWORD, password ? password : "");
}

static int read_credentials(struct clickhouse *server, const char *path, struct error *err)
{
	CLEANUP(freep) char *text = NULL;

	if (user_file_read(path, MAX_CREDENTIALS_BYTES, &text, err) < 0)
		return err->code;

	char *line = text + strspn(text, " \t\r\n"), *end = line + strcspn(line, "\r\n");
	char *colon = memchr(line, ':', (size_t)(end - line));
	if (!colon || end[strspn(end, " \t\r\n")])
		return error_set(err, -EINVAL, "%s must hold one line, USER:PASSWORD", path);
	*colon = *end = '\0';

	CLEANUP(freep) char *user = text_trimmed(line);
	set_user(server, user, colon + 1);
	return 0;
}

static int find_credentials(struct clickhouse *server, const char *path, struct error *err)
{
	const char *directory = getenv("CREDENTIALS_DIRECTORY");
	const char *user = getenv("CLICKHOUSE_USER"), *password = getenv("CLICKHOUSE_PASSWORD");
	CLEANUP(freep) char *from_systemd = directory ? xasprintf("%s/clickhouse", directory) : NULL;

	if (path)
		return read_credentials(server, path, err);
	if (user || password)
		set_user(server, user, password);
	else if (from_systemd && access(from_systemd, F_OK) == 0)
		return read_credentials(server, from_systemd, err);
	return 0;
}

static long status_of(CURL *handle)
{
	long status = 0;

	curl.easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &status);
	return status;
}

static size_t receive(char *data, size_t one, size_t size, void *context)
{
	struct reply *reply = context;

	if (reply->size < MAX_COMPLAINT_BYTES)
		memcpy(reply->complaint + reply->size, data, MIN(size, MAX_COMPLAINT_BYTES - reply->size));
	if (reply->fd >= 0 && status_of(reply->handle) == 200 && !reply->exception)
		reply->write_error = write_all(reply->fd, data, size);
	reply->size += size;
	if (reply->size > MAX_REPLY_BYTES)
		reply->write_error = -EFBIG;
	return reply->write_error ? 0 : size;
}

/* What follows the name, or NULL if the line is another header. */
static const char *header_value(const char *line, const char *name)
{
	return strncasecmp(line, name, strlen(name)) == 0 ? line + strlen(name) : NULL;
}

static size_t receive_header(char *data, size_t one, size_t size, void *context)
{
	CLEANUP(freep) char *line = xstrndup(data, size);
	const char *code = header_value(line, "X-ClickHouse-Exception-Code:");
	const char *text = header_value(line, "X-ClickHouse-Summary:");
	struct reply *reply = context;

	reply->marked |= header_value(line, "X-ClickHouse-") != NULL;
	if (code)
		reply->exception = strtol(code, NULL, 10) ?: -1;
	if (text) {
		json_auto_t *summary = json_loads(text, 0, NULL);

		reply->written_rows = strtoull(json_get_text(summary, "written_rows"), NULL, 10);
	}
	return size;
}

static struct curl_slist *new_headers(void)
{
	/* Without "Expect:", curl waits for permission to send a large body, which old servers never give. */
	return curl.slist_append(curl.slist_append(NULL, "Expect:"), "Content-Type: application/octet-stream");
}

static void configure(struct clickhouse *server, const char *ca_file, int64_t timeout_ns)
{
	CURL *handle = server->handle;

	server->plain_headers = new_headers();
	server->gzip_headers = curl.slist_append(new_headers(), "Content-Encoding: gzip");
	curl.easy_setopt(handle, CURLOPT_PROXY, "");
	curl.easy_setopt(handle, CURLOPT_USERAGENT, "profctl/" PROFD_VERSION);
	curl.easy_setopt(handle, CURLOPT_ERRORBUFFER, server->problem);
	curl.easy_setopt(handle, CURLOPT_WRITEFUNCTION, receive);
	curl.easy_setopt(handle, CURLOPT_HEADERFUNCTION, receive_header);
	curl.easy_setopt(handle, CURLOPT_CONNECTTIMEOUT_MS, CONNECT_TIMEOUT_MS);
	curl.easy_setopt(handle, CURLOPT_TIMEOUT_MS, (long)MIN(timeout_ns / NS_PER_MS, INT_MAX));
	if (ca_file) {
		curl.easy_setopt(handle, CURLOPT_CAINFO, ca_file);
		curl.easy_setopt(handle, CURLOPT_CAPATH, NULL);
	}
}

int clickhouse_open(const struct options *options, struct clickhouse **ret, struct error *err)
{
	const char *url = options_get(options, "clickhouse"), *timeout = options_get(options, "timeout");
	const char *database = options_get(options, "database") ?: "profd";
	CLEANUP(clickhouse_freep) struct clickhouse *server = NULL;
	int64_t timeout_ns = DEFAULT_TIMEOUT_NS;

	if (check_url(url, err) < 0)
		return err->code;
	if (!*database || database[strspn(database, NAME_CHARACTERS)])
		return error_set(err, -EUSAGE, "--database takes a name of letters, digits and _, not '%s'", database);
	if (timeout && parse_duration(timeout, &timeout_ns, err) < 0)
		return error_prefix(err, "--timeout");
	if (timeout_ns < NS_PER_MS)
		return error_set(err, -EUSAGE, "--timeout must be 1ms or more");
	if (load_curl(err) < 0)
		return err->code;

	server = xcalloc(1, sizeof(*server));
	server->url = xstrdup(url);
	server->database = xstrdup(database);
	server->handle = curl.easy_init();
	if (!server->handle)
		return error_set(err, -ELIBBAD, "libcurl failed to start");
	configure(server, options_get(options, "ca-file"), timeout_ns);
	if (find_credentials(server, options_get(options, "credentials"), err) < 0)
		return err->code;
	*ret = TAKE(server);
	return 0;
}

void clickhouse_free(struct clickhouse *server)
{
	if (!server)
		return;
	curl.easy_cleanup(server->handle);
	curl.slist_free_all(server->plain_headers);
	curl.slist_free_all(server->gzip_headers);
	bytes_clear(&server->short_reply);
	free(server->url);
	free(server->database);
	free(server);
}

static int explain_transport(const struct clickhouse *server, CURLcode code, struct error *err)
{
	const char *problem = *server->problem ? server->problem : curl.easy_strerror(code);

	switch (code) {
	case CURLE_URL_MALFORMAT:
		return error_set(err, -EUSAGE, "--clickhouse takes a URL such as https://HOST:8443");
	case CURLE_SSL_CACERT_BADFILE:
		return error_set(err, -EKEYREJECTED,
				 "cannot trust %s (%s); --ca-file takes a readable PEM file, with LF or CRLF line ends",
				 server->url, problem);
	case CURLE_PEER_FAILED_VERIFICATION:
		return error_set(err, -EKEYREJECTED,
				 "cannot trust %s (%s); check the host name, and give its authority with --ca-file",
				 server->url, problem);
	case CURLE_OPERATION_TIMEDOUT:
		return error_set(err, -ETIMEDOUT, "%s did not answer in time (%s); try again, or raise --timeout",
				 server->url, problem);
	case CURLE_COULDNT_RESOLVE_HOST:
	case CURLE_COULDNT_CONNECT:
	case CURLE_SSL_CONNECT_ERROR:
	case CURLE_UNSUPPORTED_PROTOCOL:
		return error_set(err, -ECONNREFUSED,
				 "cannot reach %s (%s); ClickHouse usually serves http on port 8123 and https on 8443",
				 server->url, problem);
	default:
		return error_set(err, -ECONNRESET, "the connection to %s broke (%s); try again", server->url, problem);
	}
}

/* The numbers after "Code: ". Old releases have several for a failed login. */
enum {
	UNKNOWN_TABLE = 60,
	UNKNOWN_DATABASE = 81,
	READONLY = 164,
	DATABASE_ACCESS_DENIED = 291,
	QUERY_IS_PROHIBITED = 392,
	SETTING_CONSTRAINT_VIOLATION = 452,
	ACCESS_DENIED = 497,
	UNKNOWN_USER = 192,
	WRONG_PASSWORD = 193,
	REQUIRED_PASSWORD = 194,
	AUTHENTICATION_FAILED = 516,
};

static long exception_code(const struct reply *reply)
{
	const char *text = reply->complaint;

	return reply->exception ?: starts_with(text, "Code: ") ? strtol(text + strlen("Code: "), NULL, 10) : 0;
}

static int explain_refusal(const struct clickhouse *server, long status, struct reply *reply, struct error *err)
{
	long code = exception_code(reply);
	char *text = reply->complaint;

	text[strcspn(text, "\r\n")] = '\0';
	if (status >= 300 && status < 400)
		return error_set(err, -EREMOTE, "%s redirects, and credentials go nowhere else; give the final URL",
				 server->url);
	switch (status == 401 ? AUTHENTICATION_FAILED : code) {
	case UNKNOWN_USER:
	case WRONG_PASSWORD:
	case REQUIRED_PASSWORD:
	case AUTHENTICATION_FAILED:
		return error_set(
			err, -EACCES,
			"%s refuses the user or the password; give --credentials FILE with USER:PASSWORD in it%s",
			server->url,
			server->padded_password ? ". Spaces and quotes around the password count as part of it" : "");
	case READONLY:
	case DATABASE_ACCESS_DENIED:
	case QUERY_IS_PROHIBITED:
	case SETTING_CONSTRAINT_VIOLATION:
	case ACCESS_DENIED:
		return error_set(err, -EACCES, "the user lacks a grant on the database %s at %s: %s", server->database,
				 server->url, text);
	case UNKNOWN_TABLE:
	case UNKNOWN_DATABASE:
		return error_set(err, -ENOENT,
				 "the database %s at %s lacks profd's tables; check --database, or run `profctl push`",
				 server->database, server->url);
	default:
		if (status == 200 && code)
			return error_set(err, -EREMOTEIO, "%s failed with the exception %ld: %s", server->url, code,
					 text);
		if (status == 200)
			return error_set(err, -EPROTO, "%s does not answer as ClickHouse does; check --clickhouse: %s",
					 server->url, text);
		return error_set(err, -EREMOTEIO, "%s answers with HTTP status %ld: %s", server->url, status, text);
	}
}

struct request {
	const char *parameters;
	const void *body;
	size_t size;
	bool gzipped;
	uint64_t rows; /* that it inserts, or 0 if that is not known */
	int out_fd;    /* -1 if there must be no reply */
};

static int post(struct clickhouse *server, const struct request *request, struct error *err)
{
	/* Unless the server holds its reply back, a late exception arrives as data under the status 200. */
	CLEANUP(freep) char *url = xasprintf("%s?wait_end_of_query=1%s", server->url, request->parameters);
	struct reply reply = { server->handle, request->out_fd };

	curl.easy_setopt(server->handle, CURLOPT_URL, url);
	curl.easy_setopt(server->handle, CURLOPT_HTTPHEADER,
			 request->gzipped ? server->gzip_headers : server->plain_headers);
	curl.easy_setopt(server->handle, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->size);
	curl.easy_setopt(server->handle, CURLOPT_POSTFIELDS, request->body);
	curl.easy_setopt(server->handle, CURLOPT_WRITEDATA, &reply);
	curl.easy_setopt(server->handle, CURLOPT_HEADERDATA, &reply);

	CURLcode code = curl.easy_perform(server->handle);
	long status = status_of(server->handle);
	server->bytes_sent += request->size;
	server->last_marked = reply.marked;
	server->ever_marked |= reply.marked;
	if (reply.write_error)
		return error_set(err, reply.write_error, "cannot keep the reply of %s: %m; select less", server->url);
	if (status >= 300 || exception_code(&reply))
		return explain_refusal(server, status, &reply, err);
	if (code != CURLE_OK)
		return explain_transport(server, code, err);
	if (status != 200 || (request->out_fd < 0 && reply.size))
		return explain_refusal(server, status, &reply, err);
	/* An asynchronous insert reports no rows at all. */
	if (reply.written_rows && reply.written_rows < request->rows)
		return error_set(err, -EREMOTEIO, "%s stored %" PRIu64 " of %" PRIu64 " rows; try again", server->url,
				 reply.written_rows, request->rows);
	return 0;
}

/* Writes the bytes that are not letters, digits or in `plain` as `prefix` and two hex digits. */
static char *escape(const char *text, const char *plain, const char *prefix)
{
	char *escaped = xcalloc(strlen(text) + 1, strlen(prefix) + 2), *at = escaped;

	for (; *text; text++) {
		if (strchr(NAME_CHARACTERS, *text) || strchr(plain, *text))
			*at++ = *text;
		else
			at += snprintf(at, strlen(prefix) + 3, "%s%02x", prefix, (uint8_t)*text);
	}
	return escaped;
}

static int run(struct clickhouse *server, const char *sql, int out_fd, struct error *err)
{
	CLEANUP(freep) char *parameters = xasprintf("&database=%s", server->database);

	return post(server, &(struct request){ parameters, sql, strlen(sql), .out_fd = out_fd }, err);
}

int clickhouse_create_table(struct clickhouse *server, const struct fleet_table *table, struct error *err)
{
	CLEANUP(freep) char *columns = row_list_columns(table->columns, true);
	CLEANUP(freep)
	char *sql = xasprintf("CREATE TABLE IF NOT EXISTS %s (%s) ENGINE = %s", table->name, columns, table->engine);
	CLEANUP(freep) char *database = xasprintf("CREATE DATABASE IF NOT EXISTS `%s`", server->database);
	int r = run(server, sql, -1, err);

	if (r != -ENOENT)
		return r;
	return post(server, &(struct request){ "", database, strlen(database), .out_fd = -1 }, err)
		       ?: run(server, sql, -1, err);
}

int clickhouse_no_room(int code, struct error *err)
{
	return error_set(err, code,
			 "cannot hold the server's answer: %s; ask for less at a time, with --binary or --since",
			 strerror(-code));
}

int clickhouse_select_into(struct clickhouse *server, const struct row_column *columns, const char *select, int out_fd,
			   struct error *err)
{
	CLEANUP(freep) char *names = row_list_columns(columns, false);
	/* An array of tuples is written as its length and then the same bytes as the rows. */
	CLEANUP(freep) char *sql = xasprintf("SELECT groupArray(tuple(%s)) FROM (%s) FORMAT RowBinary", names, select);

	return run(server, sql, out_fd, err);
}

int clickhouse_select(struct clickhouse *server, const struct row_column *columns, const char *select,
		      struct cursor *ret, struct error *err)
{
	CLEANUP(closep) int fd = memory_file(NULL, 0);

	if (fd >= 0 && clickhouse_select_into(server, columns, select, fd, err) < 0)
		return err->code;
	server->short_reply.count = 0;

	int r = fd < 0 ? fd : pread_file(fd, MAX_SHORT_REPLY_BYTES, &server->short_reply);
	*ret = cursor_over(server->short_reply.items, server->short_reply.count);
	return r < 0 ? clickhouse_no_room(r, err) : 0;
}

/* The reply to an INSERT is empty, so only its headers tell the server's from that of a proxy which kept the rows. */
static int check_sender(struct clickhouse *server, struct error *err)
{
	if (server->last_marked || server->hides_marks)
		return 0;
	if (!server->ever_marked) {
		struct cursor unread;

		if (clickhouse_select(server, (const struct row_column[]){ { "one" }, { 0 } }, "SELECT 1 AS one",
				      &unread, err) < 0)
			return err->code;
		server->hides_marks = !server->ever_marked;
	}
	if (server->hides_marks)
		return 0;
	return error_set(
		err, -EPROTO,
		"an INSERT to %s was answered by a proxy and not by ClickHouse; let it pass INSERTs on, and push again",
		server->url);
}

bool clickhouse_confirms_inserts(const struct clickhouse *server)
{
	return !server->hides_marks;
}

int clickhouse_insert(struct clickhouse *server, const struct fleet_table *table, struct cursor rows, uint64_t count,
		      struct error *err)
{
	CLEANUP(freep) char *columns = row_list_columns(table->columns, false);
	CLEANUP(freep) char *sql = xasprintf("INSERT INTO %s (%s) FORMAT RowBinary", table->name, columns);
	CLEANUP(freep) char *statement = escape(sql, "", "%");
	CLEANUP(freep) char *parameters = xasprintf("&database=%s&query=%s", server->database, statement);
	CLEANUP(bytes_clear) struct bytes packed = { 0 };

	if (rows.left > 2 * GIB)
		return error_set(err, -EFBIG, "cannot send %s in one request; select less",
				 format_size(rows.left).text);
	gzip_append(rows.pos, rows.left, GZIP_FAST, &packed);

	const struct request request = { parameters,	  packed.items,	 packed.count,
					 .gzipped = true, .rows = count, .out_fd = -1 };
	return post(server, &request, err) < 0 ? err->code : check_sender(server, err);
}

uint64_t clickhouse_bytes_sent(const struct clickhouse *server)
{
	return server->bytes_sent;
}

char *clickhouse_quote(const char *text)
{
	CLEANUP(freep) char *escaped = escape(text, " +,-./:", "\\x");

	return xasprintf("'%s'", escaped);
}
