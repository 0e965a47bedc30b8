// Joins keylane.h to the bindings in transform.h.

#include "keylane.h"

#include <stdlib.h>

// --- Memory that lasts for one call

typedef struct block {
  struct block *next;
  max_align_t memory[];
} block;

static block *blocks;

void *keylane_alloc(size_t count, size_t size) {
  size_t bytes;
  if (__builtin_mul_overflow(count, size, &bytes) || __builtin_add_overflow(bytes, sizeof(block), &bytes)) abort();
  block *added = calloc(1, bytes);
  if (!added) abort();
  added->next = blocks;
  blocks = added;
  return added->memory;
}

// The bindings free what is returned to the host.
static void end_call(void) {
  while (blocks) {
    block *ended = blocks;
    blocks = ended->next;
    free(ended);
  }
}

// --- Texts

static transform_string_t owned(const char *text) {
  if (!text) abort();
  transform_string_t copy = {0};
  if (*text) transform_string_dup(&copy, text);
  return copy;
}

static const char *terminated(transform_string_t string) {
  char *copy = keylane_alloc(string.len + 1, 1);
  for (size_t i = 0; i < string.len; i++) copy[i] = (char)string.ptr[i];
  return copy;
}

keylane_json keylane_value(const keylane_record *record) {
  return record->value.tag == KEYLANE_SINK_TYPES_PAYLOAD_JSON ? terminated(record->value.val.json) : NULL;
}

// --- Results

static exports_keylane_sink_step_list_problem_t problems;

void keylane_problem(const char *setting, const char *message) {
  void *grown = realloc(problems.ptr, (problems.len + 1) * sizeof *problems.ptr);
  if (!grown) abort();
  problems.ptr = grown;
  problems.ptr[problems.len++] = (keylane_sink_types_problem_t){{setting != NULL, owned(setting ? setting : "")}, owned(message)};
}

keylane_outcome keylane_unchanged(void) {
  return (keylane_outcome){.accepted.tag = EXPORTS_KEYLANE_SINK_STEP_OUTCOME_UNCHANGED};
}

keylane_outcome keylane_drop(void) { return (keylane_outcome){.accepted.tag = EXPORTS_KEYLANE_SINK_STEP_OUTCOME_DROPPED}; }

keylane_outcome keylane_reject(const char *message) {
  return (keylane_outcome){.is_rejected = true, .rejection = owned(message)};
}

static keylane_outcome changed(keylane_sink_types_payload_t value) {
  return (keylane_outcome){.accepted = {EXPORTS_KEYLANE_SINK_STEP_OUTCOME_CHANGED, .val.changed = value}};
}

keylane_outcome keylane_changed(keylane_json value) {
  return changed((keylane_sink_types_payload_t){KEYLANE_SINK_TYPES_PAYLOAD_JSON, .val.json = owned(value)});
}

keylane_outcome keylane_changed_bytes(const void *bytes, size_t length) {
  uint8_t *copy = length > 0 ? malloc(length) : NULL;
  if (length > 0 && !copy) abort();
  for (size_t i = 0; i < length; i++) copy[i] = ((const uint8_t *)bytes)[i];
  return changed((keylane_sink_types_payload_t){KEYLANE_SINK_TYPES_PAYLOAD_RAW, .val.raw = {copy, length}});
}

// --- The exports

__attribute__((weak)) void keylane_configure(keylane_json config) { (void)config; }

bool exports_keylane_sink_step_configure(transform_string_t *config, exports_keylane_sink_step_list_problem_t *found) {
  keylane_configure(terminated(*config));
  transform_string_free(config);
  *found = problems;
  end_call();
  return found->len == 0;
}

bool exports_keylane_sink_step_apply(keylane_record *record, exports_keylane_sink_step_outcome_t *accepted,
                                     transform_string_t *rejection) {
  keylane_outcome outcome = keylane_apply(record);
  exports_keylane_sink_step_input_free(record);
  *accepted = outcome.accepted;
  *rejection = outcome.rejection;
  end_call();
  return !outcome.is_rejected;
}
