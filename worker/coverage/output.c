#include "worker/coverage/output.h"

#include <sys/socket.h>
#include <sys/stat.h>

#include "worker/files.h"

int report_file_open(struct query *query, FILE **ret, struct error *err)
{
	CLEANUP(offer_clear) struct offer offer = files_ask(&query->client, json_pack("{ss}", "want", "output"));

	/* A pipe would let the client keep the worker waiting. */
	if (!offer.fds.count || isfdtype(offer.fds.items[0], S_IFREG) != 1 || !(*ret = fdopen(offer.fds.items[0], "w")))
		return error_set(err, -EUSAGE,
				 "`format` writes to a regular file that the client provides; use profctl");
	offer.fds.items[0] = -1;
	return 0;
}

int report_file_close(FILE *out, struct error *err)
{
	bool failed = ferror(out);

	return fclose(out) != 0 || failed ? error_set(err, -(errno ?: EIO), "cannot hand over the report: %m") : 0;
}

void report_file_end_json(struct query *query, struct json_writer *writer)
{
	if (json_array_size(query->warnings))
		json_write(writer, "warnings", json_incref(query->warnings));
	fputs("}\n", writer->out);
}
