#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "keylane.h"

// wasi-libc has no snprintf_s or sscanf_s.
// NOLINTBEGIN(clang-analyzer-security.insecureAPI.DeprecatedOrUnsafeBufferHandling)

static bool external, evolves;
// The URLs of the settings `fenced` and `redis`.
static char fenced[128], redis[128];

static void configure(const char *config) {
  const char *setting = strstr(config, "\"fenced\"");
  if (setting) sscanf(setting, "\"fenced\" : \"%127[^\"]", fenced);
  setting = strstr(config, "\"redis\"");
  if (setting) sscanf(setting, "\"redis\" : \"%127[^\"]", redis);
  external = strstr(config, "\"external\"") != NULL || *redis;
  evolves = strstr(config, "\"evolves\"") != NULL;
}

void keylane_open(const char *config) {
  configure(config);
  if (*fenced && keylane_check_requested() && keylane_send(0, "GET", fenced, NULL, "", 0)) {
    char warning[64];
    snprintf(warning, sizeof warning, "the window is %llu ms", keylane_fence_window_ms());
    keylane_check_warn(warning);
  }
}

void keylane_describe(const char *config) {
  configure(config);
  if (strstr(config, "\"bad\"")) keylane_problem("bad", "it is bad");
  keylane_declare((keylane_contract){
      .key = KEYLANE_NAMES("value.id"),
      .version = KEYLANE_NAMES("value.v"),
      .select = KEYLANE_NAMES("value.act", "value.x", "value.n"),
      .hosts = external ? KEYLANE_NAMES("127.0.0.1") : NULL,
      .tables = external ? NULL : KEYLANE_NAMES("t"),
      .raw_sql = !external,
      .ddl = evolves,
      .soft_deletes = evolves,
      .redis = *redis ? KEYLANE_NAMES(redis) : NULL,
      .fenced = *fenced,
      .max_batch = *fenced ? 10 : 0,
  });
}

static const char *text(const keylane_record *record, size_t index) {
  keylane_value value = keylane_selected(record, index);
  return value.tag == KEYLANE_TEXT ? keylane_c_string(value.val.text) : "";
}

__attribute__((noinline)) static void explode(const char *act) { assert(!act && "told to crash"); }

static void apply(const keylane_record *record, size_t index) {
  const char *act = text(record, 0);
  keylane_value key = keylane_text(record->key.ptr[0]);
  keylane_value row[] = {key, keylane_selected(record, 1), keylane_selected(record, 2)};
  keylane_rows found;
  uint64_t matched;
  if (strcmp(act, "reject") == 0) {
    keylane_reject(index, "told to reject");
  } else if (strcmp(act, "fatal") == 0) {
    keylane_fatal("told to stop");
  } else if (strcmp(act, "crash") == 0) {
    explode(act);
  } else if (strcmp(act, "delete") == 0) {
    keylane_delete("t", KEYLANE_NAMES("id"), NULL, &key, 1);
  } else if (strcmp(act, "update") == 0) {
    keylane_update("t", KEYLANE_NAMES("id", "x"), KEYLANE_NAMES("id"), NULL, row, 1);
  } else if (strcmp(act, "mark") == 0) {
    keylane_soft_delete("t", "x", KEYLANE_NAMES("id"), NULL, (keylane_value[]){row[1], key}, 1);
  } else if (keylane_upsert("t", KEYLANE_NAMES("id", "x", "n"), KEYLANE_NAMES("id"), NULL, row, 1) &&
             keylane_query("SELECT n FROM t WHERE id = ?", &key, 1, &found) &&
             keylane_execute("UPDATE t SET copy = ? WHERE id = ?", (keylane_value[]){found.rows.ptr[0].ptr[0], key}, 2,
                             &matched)) {
    printf("matched %llu %u\n", matched, arc4random());
  }
}

static void put(const keylane_record *record, size_t index) {
  char fence[21];
  snprintf(fence, sizeof fence, "%llu", keylane_fence(index));
  keylane_string body = record->value.val.json;
  keylane_names headers = KEYLANE_NAMES("Keylane-Key", keylane_c_string(record->key.ptr[0]), "Fence", fence);
  const keylane_response *response = keylane_exchange(index, "PUT", fenced, headers, body.ptr, body.len);
  if (response && response->status == 412) {
    keylane_refused(index, strtoull(keylane_c_string(response->body.val.text), NULL, 10));
  } else if (response) {
    keylane_check_status(index, response);
  }
}

static void push(const keylane_record *record, size_t index) {
  if (*text(record, 0)) {
    keylane_redis_run(index, redis, keylane_redis_words(KEYLANE_NAMES(text(record, 0))));
    return;
  }
  const char *script = "return {7, {'é', false}, redis.call('GET', KEYS[1])}";
  keylane_redis_command commands[] = {keylane_redis_words(KEYLANE_NAMES("SET", "byte", "\xff")),
                                      keylane_redis_words(KEYLANE_NAMES("EVAL", script, "1", "byte"))};
  const keylane_redis_reply *replies = keylane_redis_send(index, 1, redis, commands, 2);
  if (!replies || !keylane_redis_check(index, &replies[1]) || replies[1].ptr[4].tag != KEYLANE_REDIS_NIL) return;
  char number[21];
  snprintf(number, sizeof number, "%lld", replies[1].ptr[1].val.integer);
  const char *inner = keylane_c_string(replies[1].ptr[3].val.text);
  keylane_redis_command command = keylane_redis_words(KEYLANE_NAMES("RPUSH", text(record, 1), number, inner, "", redis));
  command.ptr[4] = keylane_redis_bytes(replies[1].ptr[5].val.bytes.ptr, replies[1].ptr[5].val.bytes.len);
  keylane_redis_run(index, redis, command);
}

void keylane_write(const keylane_record *batch, size_t count) {
  if (evolves && !keylane_ensure_table("t", KEYLANE_NAMES("id"), count, NULL)) return;
  for (size_t i = 0; i < count; i++) {
    if (*redis) {
      push(&batch[i], i);
    } else if (*fenced) {
      put(&batch[i], i);
    } else if (external) {
      keylane_string body = batch[i].value.val.json;
      keylane_names headers = KEYLANE_NAMES("Idempotency-Key", keylane_c_string(batch[i].token));
      keylane_send(i, "POST", text(&batch[i], 1), headers, body.ptr, body.len);
    } else {
      apply(&batch[i], i);
    }
  }
}

// NOLINTEND(clang-analyzer-security.insecureAPI.DeprecatedOrUnsafeBufferHandling)
