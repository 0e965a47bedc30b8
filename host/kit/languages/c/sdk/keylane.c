// Joins keylane.h to the bindings in sink.h.

#include "keylane.h"

#include <stdlib.h>
#include <string.h>

enum { DEFAULT_BATCH = 1000, HTTP_TIMEOUT_MS = 10000 };

typedef keylane_sink_types_failure_t failure;

// --- Memory that lasts for one call

typedef struct block {
  struct block *next;
  void (*release)(void *);
  max_align_t memory[];
} block;

static block *blocks;
static struct {
  exports_keylane_sink_plugin_contract_t contract;
  exports_keylane_sink_plugin_list_problem_t problems;
  exports_keylane_sink_plugin_list_record_failure_t failures;
  sink_option_string_t fatal;
} answer;
// The call's fences, once the plugin has asked for one.
static sink_list_u64_t *fences;

static void *grown(void *memory, size_t count, size_t size) {
  memory = size > 0 && count > SIZE_MAX / size ? NULL : realloc(memory, count * size);
  if (!memory) abort();
  return memory;
}

void *keylane_alloc(size_t count, size_t size) {
  size_t bytes;
  if (__builtin_mul_overflow(count, size, &bytes) || __builtin_add_overflow(bytes, sizeof(block), &bytes)) abort();
  block *added = calloc(1, bytes);
  if (!added) abort();
  added->next = blocks;
  blocks = added;
  return added->memory;
}

// Allocates space for a result from the host. `release` frees the result's parts.
static void *result(size_t size, void (*release)(void *)) {
  void *memory = keylane_alloc(1, size);
  blocks->release = release;
  return memory;
}

// The bindings free what is returned to the host.
static void end_call(void) {
  while (blocks) {
    block *ended = blocks;
    blocks = ended->next;
    if (ended->release) ended->release(ended->memory);
    free(ended);
  }
  answer = (__typeof__(answer)){0};
  fences = NULL;
}

// --- Texts

static sink_string_t borrowed(const char *text) { return (sink_string_t){(uint8_t *)text, strlen(text)}; }

static sink_string_t owned(const char *text) {
  sink_string_t copy;
  sink_string_dup(&copy, text);
  return copy;
}

static sink_option_string_t optional(const char *text) {
  return text ? (sink_option_string_t){true, owned(text)} : (sink_option_string_t){0};
}

static size_t length_of(keylane_names names) {
  size_t count = 0;
  while (names && names[count]) count++;
  return count;
}

static sink_list_string_t *borrowed_names(keylane_names names) {
  sink_list_string_t *list = keylane_alloc(1, sizeof *list);
  list->len = length_of(names);
  list->ptr = keylane_alloc(list->len, sizeof *list->ptr);
  for (size_t i = 0; i < list->len; i++) list->ptr[i] = borrowed(names[i]);
  return list;
}

static sink_list_string_t owned_names(keylane_names names) {
  sink_list_string_t list = {NULL, length_of(names)};
  if (list.len > 0) list.ptr = grown(NULL, list.len, sizeof *list.ptr);
  for (size_t i = 0; i < list.len; i++) list.ptr[i] = owned(names[i]);
  return list;
}

const char *keylane_c_string(keylane_string string) {
  char *copy = keylane_alloc(string.len + 1, 1);
  for (size_t i = 0; i < string.len; i++) copy[i] = (char)string.ptr[i];
  return copy;
}

keylane_value keylane_selected(const keylane_record *record, size_t index) {
  if (index >= record->selected.len) abort();
  return record->selected.ptr[index].is_some ? record->selected.ptr[index].val : (keylane_value){.tag = KEYLANE_NULL};
}

// --- Results

static void declare_extension(const char *name, const char *value) {
  size_t last = answer.contract.extensions.len++;
  answer.contract.extensions.ptr =
      grown(answer.contract.extensions.ptr, last + 1, sizeof *answer.contract.extensions.ptr);
  answer.contract.extensions.ptr[last].f0 = owned(name);
  answer.contract.extensions.ptr[last].f1 = owned(value);
}

void keylane_declare(keylane_contract contract) {
  bool is_external = length_of(contract.hosts) > 0 || length_of(contract.redis) > 0;
  answer.contract = (exports_keylane_sink_plugin_contract_t){
      .key = owned_names(contract.key),
      .version = owned_names(contract.version),
      .mode = (uint8_t)contract.mode,
      .first = {contract.first != NULL, contract.first ? *contract.first : 0},
      .id = optional(contract.id),
      .effect = is_external ? KEYLANE_SINK_TYPES_EFFECT_EXTERNAL : KEYLANE_SINK_TYPES_EFFECT_TRANSACTIONAL,
      .needs = {owned_names(contract.tables), contract.raw_sql, owned_names(contract.hosts)},
      .max_batch = contract.max_batch ? contract.max_batch : is_external ? 1 : DEFAULT_BATCH,
      .select = owned_names(contract.select),
  };
  if (contract.ddl) declare_extension("ddl", "true");
  if (contract.soft_deletes) declare_extension("required:soft-delete", "true");
  if (contract.fenced) declare_extension("required:fenced", "true");
  for (size_t i = 0; i < length_of(contract.redis); i++) declare_extension("required:redis", contract.redis[i]);
}

void keylane_problem(const char *setting, const char *message) {
  answer.problems.ptr = grown(answer.problems.ptr, answer.problems.len + 1, sizeof *answer.problems.ptr);
  answer.problems.ptr[answer.problems.len++] = (keylane_sink_types_problem_t){optional(setting), owned(message)};
}

static void fail(size_t index, failure why) {
  answer.failures.ptr = grown(answer.failures.ptr, answer.failures.len + 1, sizeof *answer.failures.ptr);
  answer.failures.ptr[answer.failures.len++] = (keylane_sink_types_record_failure_t){(uint32_t)index, why};
}

void keylane_reject(size_t index, const char *message) {
  fail(index, (failure){.tag = KEYLANE_SINK_TYPES_FAILURE_REJECT, .val.reject = owned(message)});
}

void keylane_retry(size_t index, const char *message) {
  fail(index, (failure){.tag = KEYLANE_SINK_TYPES_FAILURE_RETRY, .val.retry.message = owned(message)});
}

void keylane_fatal(const char *message) {
  if (!answer.fatal.is_some) answer.fatal = optional(message);
}

// --- The exports

__attribute__((weak)) void keylane_open(const char *config) { (void)config; }

bool exports_keylane_sink_plugin_describe(sink_string_t *config, exports_keylane_sink_plugin_contract_t *contract,
                                          exports_keylane_sink_plugin_list_problem_t *problems) {
  keylane_describe(keylane_c_string(*config));
  sink_string_free(config);
  *contract = answer.contract;
  *problems = answer.problems;
  end_call();
  return problems->len == 0;
}

bool exports_keylane_sink_plugin_open(sink_string_t *config, failure *why) {
  keylane_open(keylane_c_string(*config));
  sink_string_free(config);
  bool opened = !answer.fatal.is_some && answer.failures.len == 0;
  *why = answer.failures.len > 0 ? answer.failures.ptr[0].failure
                                 : (failure){.tag = KEYLANE_SINK_TYPES_FAILURE_FATAL, .val.fatal = answer.fatal.val};
  end_call();
  return opened;
}

bool exports_keylane_sink_plugin_write(exports_keylane_sink_plugin_list_record_t *batch,
                                       exports_keylane_sink_plugin_list_record_failure_t *failures, failure *why) {
  keylane_write(batch->ptr, batch->len);
  exports_keylane_sink_plugin_list_record_free(batch);
  bool goes_on = !answer.fatal.is_some;
  *failures = answer.failures;
  *why = (failure){.tag = KEYLANE_SINK_TYPES_FAILURE_FATAL, .val.fatal = answer.fatal.val};
  end_call();
  return goes_on;
}

// --- SQL

static void release_text(void *text) { sink_string_free(text); }
static void release_rows(void *rows) { keylane_sink_sql_rows_free(rows); }
static void release_indexes(void *indexes) { sink_list_u32_free(indexes); }
static sink_string_t *error(void) { return result(sizeof(sink_string_t), release_text); }

static keylane_sink_sql_list_list_value_t *table_of(const keylane_value *cells, size_t rows, size_t width) {
  keylane_sink_sql_list_list_value_t *table = keylane_alloc(1, sizeof *table);
  *table = (keylane_sink_sql_list_list_value_t){keylane_alloc(rows, sizeof *table->ptr), rows};
  for (size_t row = 0; row < rows; row++) {
    table->ptr[row] = (keylane_sink_sql_list_value_t){(keylane_value *)cells + row * width, width};
  }
  return table;
}

bool keylane_ensure_table(const char *table, keylane_names key, size_t count, bool *exists) {
  uint32_t *records = keylane_alloc(count, sizeof *records);
  for (size_t i = 0; i < count; i++) records[i] = (uint32_t)i;
  keylane_sink_schema_wanted_table_t wanted = {.name = borrowed(table),
                                               .records = {records, count},
                                               .key = *borrowed_names(key),
                                               .has_fields = true,
                                               .evolves = true};
  sink_list_u32_t *without_table = result(sizeof *without_table, release_indexes);
  bool done = keylane_sink_schema_ensure_tables(&(keylane_sink_schema_list_wanted_table_t){&wanted, 1}, without_table,
                                                error());
  if (exists) *exists = without_table->len == 0;
  return done;
}

bool keylane_insert(const char *table, keylane_names columns, const keylane_value *cells, size_t rows) {
  sink_string_t name = borrowed(table);
  return keylane_sink_sql_insert(&name, borrowed_names(columns), table_of(cells, rows, length_of(columns)), error());
}

bool keylane_upsert(const char *table, keylane_names columns, keylane_names key, keylane_names version,
                    const keylane_value *cells, size_t rows) {
  sink_string_t name = borrowed(table);
  return keylane_sink_sql_upsert(&name, borrowed_names(columns), borrowed_names(key), borrowed_names(version),
                                 table_of(cells, rows, length_of(columns)), error());
}

bool keylane_delete(const char *table, keylane_names key, keylane_names version, const keylane_value *cells,
                    size_t rows) {
  sink_string_t name = borrowed(table);
  return keylane_sink_sql_delete(&name, borrowed_names(key), borrowed_names(version),
                                 table_of(cells, rows, length_of(key) + length_of(version)), error());
}

// The bindings give each interface a type of its own for a list of rows, with the same layout.
bool keylane_update(const char *table, keylane_names columns, keylane_names key, keylane_names version,
                    const keylane_value *cells, size_t rows) {
  sink_string_t name = borrowed(table);
  return keylane_sink_rows_update(&name, borrowed_names(columns), borrowed_names(key), borrowed_names(version),
                                  (void *)table_of(cells, rows, length_of(columns)), error());
}

bool keylane_soft_delete(const char *table, const char *column, keylane_names key, keylane_names version,
                         const keylane_value *cells, size_t rows) {
  sink_string_t name = borrowed(table), mark = borrowed(column);
  size_t width = 1 + length_of(key) + length_of(version);
  return keylane_sink_rows_soft_delete(&name, &mark, borrowed_names(key), borrowed_names(version),
                                       (void *)table_of(cells, rows, width), error());
}

bool keylane_query(const char *statement, const keylane_value *parameters, size_t count, keylane_rows *found) {
  sink_string_t text = borrowed(statement);
  keylane_rows *rows = result(sizeof *rows, release_rows);
  bool done = keylane_sink_sql_query(&text, table_of(parameters, 1, count)->ptr, rows, error());
  *found = *rows;
  return done;
}

bool keylane_execute(const char *statement, const keylane_value *parameters, size_t count, uint64_t *matched) {
  sink_string_t text = borrowed(statement);
  uint64_t ignored;
  return keylane_sink_sql_execute(&text, table_of(parameters, 1, count)->ptr, matched ? matched : &ignored, error());
}

// --- HTTP

static void release_response(void *response) { keylane_sink_http_response_free(response); }

const keylane_response *keylane_exchange(size_t index, const char *method, const char *url, keylane_names headers,
                                         const void *body, size_t length) {
  keylane_sink_http_request_t request = {
      .method = borrowed(method),
      .url = borrowed(url),
      .headers = {keylane_alloc(length_of(headers) / 2, sizeof *request.headers.ptr), length_of(headers) / 2},
      .body = {KEYLANE_SINK_HTTP_BODY_BYTES, .val.bytes = {(uint8_t *)body, length}},
      .timeout_ms = {true, HTTP_TIMEOUT_MS},
  };
  for (size_t i = 0; i < request.headers.len; i++) {
    request.headers.ptr[i] = (sink_tuple2_string_string_t){borrowed(headers[2 * i]), borrowed(headers[2 * i + 1])};
  }
  keylane_response *response = result(sizeof *response, release_response);
  failure why;
  if (keylane_sink_http_send(&request, response, &why)) return response;
  fail(index, why);
  return NULL;
}

bool keylane_check_status(size_t index, const keylane_response *response) {
  failure why;
  if (keylane_sink_http_check((keylane_response *)response, &why)) return true;
  fail(index, why);
  return false;
}

const keylane_response *keylane_send(size_t index, const char *method, const char *url, keylane_names headers,
                                     const void *body, size_t length) {
  const keylane_response *response = keylane_exchange(index, method, url, headers, body, length);
  return response && keylane_check_status(index, response) ? response : NULL;
}

// --- Redis

static void release_replies(void *replies) { keylane_sink_redis_list_list_part_free(replies); }

keylane_redis_argument keylane_redis_bytes(const void *bytes, size_t length) {
  return (keylane_redis_argument){.tag = KEYLANE_SINK_REDIS_ARGUMENT_BYTES, .val.bytes = {(uint8_t *)bytes, length}};
}

keylane_redis_command keylane_redis_words(keylane_names words) {
  keylane_redis_command command = {NULL, length_of(words)};
  command.ptr = keylane_alloc(command.len, sizeof *command.ptr);
  for (size_t i = 0; i < command.len; i++) command.ptr[i] = keylane_redis_bytes(words[i], strlen(words[i]));
  return command;
}

// The bindings free each failure that is returned, so no two records can share one.
static failure copy_of(failure why) {
  sink_string_t *message = why.tag == KEYLANE_SINK_TYPES_FAILURE_RETRY    ? &why.val.retry.message
                           : why.tag == KEYLANE_SINK_TYPES_FAILURE_REJECT ? &why.val.reject
                                                                          : &why.val.fatal;
  *message = owned(keylane_c_string(*message));
  return why;
}

const keylane_redis_reply *keylane_redis_send(size_t index, size_t records, const char *url,
                                              const keylane_redis_command *commands, size_t count) {
  sink_string_t server = borrowed(url);
  keylane_sink_redis_list_list_argument_t pipeline = {(keylane_redis_command *)commands, count};
  keylane_sink_redis_list_list_part_t *replies = result(sizeof *replies, release_replies);
  failure why;
  if (keylane_sink_redis_send(&server, &pipeline, replies, &why)) return replies->ptr;
  for (size_t i = 0; i < records; i++) fail(index + i, copy_of(why));
  keylane_sink_types_failure_free(&why);
  return NULL;
}

bool keylane_redis_check(size_t index, const keylane_redis_reply *reply) {
  if (reply->ptr[0].tag != KEYLANE_REDIS_ERROR) return true;
  failure why;
  keylane_sink_redis_failure_of(&reply->ptr[0].val.error, &why);
  fail(index, why);
  return false;
}

const keylane_redis_reply *keylane_redis_run(size_t index, const char *url, keylane_redis_command command) {
  const keylane_redis_reply *reply = keylane_redis_send(index, 1, url, &command, 1);
  return reply && keylane_redis_check(index, reply) ? reply : NULL;
}

// --- Fences, and the target's check

static void release_fences(void *list) { sink_list_u64_free(list); }

uint64_t keylane_fence(size_t index) {
  if (!fences) keylane_sink_fence_fences(fences = result(sizeof *fences, release_fences));
  if (index < fences->len) return fences->ptr[index];
  keylane_fatal("keylane_fence needs the index of a record in the batch, and a contract that is `fenced`");
  return 0;
}

void keylane_refused(size_t index, uint64_t found) { keylane_sink_fence_refused((uint32_t)index, found); }

uint64_t keylane_fence_window_ms(void) { return keylane_sink_fence_window_ms(); }

bool keylane_check_requested(void) { return keylane_sink_check_requested(); }

void keylane_check_warn(const char *message) {
  sink_string_t text = borrowed(message);
  keylane_sink_check_warn(&text);
}
