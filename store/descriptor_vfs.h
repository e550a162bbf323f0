/*
 * Lets SQLite work on an open file, page by page, where no path may be opened. The database's name is the number of
 * the descriptor, which stays the caller's. There are no locks and no journal on disk: nobody else may write the file,
 * and it is worthless after a failure.
 */
#pragma once

/* Its name, for sqlite3_open_v2(). Any thread. */
const char *descriptor_vfs(void);
