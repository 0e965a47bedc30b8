// Write keylane plugins in C. wit/ describes each item in full, and sink.h has all of them.
//
// Whatever the host passes to the plugin, and whatever these functions return, lasts until the call ends.

#ifndef KEYLANE_H
#define KEYLANE_H

#include "sink.h"

typedef keylane_sink_types_record_t keylane_record;
typedef keylane_sink_types_value_t keylane_value;
typedef keylane_sink_sql_rows_t keylane_rows;
typedef keylane_sink_http_response_t keylane_response;

// UTF-8 with a length, and no NUL after it.
typedef sink_string_t keylane_string;

// An array of texts that ends with NULL. A NULL pointer is an empty list.
typedef const char *const *keylane_names;
#define KEYLANE_NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})

enum { KEYLANE_LATEST, KEYLANE_EVERY, KEYLANE_SEQUENCE };

// The tags of a value.
enum {
  KEYLANE_NULL, KEYLANE_BOOLEAN, KEYLANE_INTEGER, KEYLANE_FLOAT, KEYLANE_DECIMAL, KEYLANE_TEXT,
  KEYLANE_BYTES, KEYLANE_JSON, KEYLANE_DATE, KEYLANE_TIME, KEYLANE_TIMESTAMP,
};

// What keylane must enforce, and what the plugin needs.
typedef struct {
  keylane_names key, version, select, tables;
  // With hosts, the plugin is external: it has HTTP in place of SQL.
  keylane_names hosts;
  int mode;
  const int64_t *first;
  const char *id;
  bool raw_sql;
  // By default 1,000, or 1 for an external plugin.
  uint32_t max_batch;
  bool ddl;
  bool soft_deletes;
  // The plugin sends each record with its fence, and the target refuses a lower one.
  bool fenced;
  // The URLs of Redis servers. With one, the plugin is external too.
  keylane_names redis;
} keylane_contract;

// --- What a plugin defines. `config` is the pipeline's `plugin.config`, as a JSON object.

// Calls keylane_declare, or keylane_problem for each error in `config`.
void keylane_describe(const char *config);
// Optional: checks the set-up before any record is read. It can query, but not write.
void keylane_open(const char *config);
// Applies a batch. A key's records are in version order, and must take effect in that order.
void keylane_write(const keylane_record *batch, size_t count);

// --- Results

void keylane_declare(keylane_contract contract);
void keylane_problem(const char *setting, const char *message);
// The batch's record `index` is bad. keylane holds it as `failed`.
void keylane_reject(size_t index, const char *message);
// A retry may succeed.
void keylane_retry(size_t index, const char *message);
// The set-up is wrong. The pipeline stops, and nothing is held.
void keylane_fatal(const char *message);

// --- Values

// Zeroed memory that is freed when the call ends.
void *keylane_alloc(size_t count, size_t size);
// A copy with a NUL after it.
const char *keylane_c_string(keylane_string string);
// The result of the contract's `select[index]`, or null where the message lacks it.
keylane_value keylane_selected(const keylane_record *record, size_t index);

static inline keylane_value keylane_integer(int64_t number) {
  return (keylane_value){.tag = KEYLANE_INTEGER, .val.integer = number};
}

static inline keylane_value keylane_float(double number) {
  return (keylane_value){.tag = KEYLANE_FLOAT, .val.float_ = number};
}

static inline keylane_value keylane_text(keylane_string text) {
  return (keylane_value){.tag = KEYLANE_TEXT, .val.text = text};
}

// --- SQL, inside the guard's transaction. `cells` has `rows` rows, one after another.
// If one of these returns false, just return: keylane knows the error, and rolls the whole call back.

// Has the table created or altered, with a column for each field of the batch's `count` records. It needs `ddl`.
// A tombstone creates no table, so `exists`, unless it is NULL, says whether there is one.
bool keylane_ensure_table(const char *table, keylane_names key, size_t count, bool *exists);
bool keylane_insert(const char *table, keylane_names columns, const keylane_value *cells, size_t rows);
// Each row must have a key of its own.
bool keylane_upsert(const char *table, keylane_names columns, keylane_names key, keylane_names version,
                    const keylane_value *cells, size_t rows);
// Each row has its values for `key`, and then for `version`.
bool keylane_delete(const char *table, keylane_names key, keylane_names version, const keylane_value *cells,
                    size_t rows);
// Like keylane_upsert, but a row that the table lacks fails the call.
bool keylane_update(const char *table, keylane_names columns, keylane_names key, keylane_names version,
                    const keylane_value *cells, size_t rows);
// Like keylane_delete, but sets `column`, whose value comes first in each row. It needs `soft_deletes`.
bool keylane_soft_delete(const char *table, const char *column, keylane_names key, keylane_names version,
                         const keylane_value *cells, size_t rows);
// These need `raw_sql`, and a `?` for each parameter.
bool keylane_query(const char *statement, const keylane_value *parameters, size_t count, keylane_rows *found);
bool keylane_execute(const char *statement, const keylane_value *parameters, size_t count, uint64_t *matched);

// --- HTTP, for an external plugin. `headers` are alternating names and values.

// Returns the response if it is 2xx. Otherwise it fails the record `index` as the status or the error
// usually means, and returns NULL.
const keylane_response *keylane_send(size_t index, const char *method, const char *url, keylane_names headers,
                                     const void *body, size_t length);
// As keylane_send, but returns the response whatever its status. NULL means a network error, which has failed the record.
const keylane_response *keylane_exchange(size_t index, const char *method, const char *url, keylane_names headers,
                                         const void *body, size_t length);
// Returns whether the status is 2xx. If not, it fails the record `index` as that status usually means.
bool keylane_check_status(size_t index, const keylane_response *response);

// --- Redis and Valkey, at a URL that the contract names.

typedef keylane_sink_redis_argument_t keylane_redis_argument;
// A command's name, and then its arguments.
typedef keylane_sink_redis_list_argument_t keylane_redis_command;
// A list of parts, in which an array is followed by its items.
typedef keylane_sink_redis_list_part_t keylane_redis_reply;

// The tags of a reply's part.
enum {
  KEYLANE_REDIS_NIL, KEYLANE_REDIS_INTEGER, KEYLANE_REDIS_TEXT, KEYLANE_REDIS_BYTES, KEYLANE_REDIS_ERROR,
  KEYLANE_REDIS_ARRAY,
};

// A command whose arguments are all text.
keylane_redis_command keylane_redis_words(keylane_names words);
// An argument with any bytes.
keylane_redis_argument keylane_redis_bytes(const void *bytes, size_t length);
// Sends `count` commands as one pipeline, and returns a reply for each, even if it is an error. After a network error it
// returns NULL, and fails the `records` records from `index` on.
const keylane_redis_reply *keylane_redis_send(size_t index, size_t records, const char *url,
                                              const keylane_redis_command *commands, size_t count);
// Returns whether the reply is no error. If it is one, this fails the record `index` as that error usually means.
bool keylane_redis_check(size_t index, const keylane_redis_reply *reply);
// Sends one command and checks its reply. NULL means that the record `index` has failed.
const keylane_redis_reply *keylane_redis_run(size_t index, const char *url, keylane_redis_command command);

// --- Fences, for a plugin whose contract is `fenced`.
// The target keeps each key's highest fence. It refuses a lower one and accepts an equal one, in one step with the write.

// The fence of the batch's record `index`.
uint64_t keylane_fence(size_t index);
// The target refused the record `index`, because its key has the fence `found`. Don't fail that record too.
void keylane_refused(size_t index, uint64_t found);
// How long the target must remember the fence of a key that is deleted or has expired.
uint64_t keylane_fence_window_ms(void);

// --- Checking an external plugin's target, in `keylane validate` and at each start and reload of `keylane run`.

// Whether this keylane_open is to check the target. Only then can it use HTTP, with 0 as `index`.
bool keylane_check_requested(void);
// Adds a warning to the output of `validate`, and to the log of `run`.
void keylane_check_warn(const char *message);

#endif
