/* The client's file for a whole report, which would be too long for it to parse as a reply. */
#pragma once

#include "worker/query.h"

int report_file_open(struct query *query, FILE **ret, struct error *err);
int report_file_close(FILE *out, struct error *err);
/* Ends the object that is open with the query's warnings, as a reply ends. */
void report_file_end_json(struct query *query, struct json_writer *writer);
