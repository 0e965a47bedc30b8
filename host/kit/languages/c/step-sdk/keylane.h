// Write keylane transform steps in C. wit/sink.wit describes each item in full, and transform.h has all of them.
//
// Whatever the host passes to the step, and whatever these functions return, lasts until the call ends.

#ifndef KEYLANE_H
#define KEYLANE_H

#include "transform.h"

typedef exports_keylane_sink_step_input_t keylane_record;

// One JSON value, as text with a NUL after it. NULL stands for a value that is missing.
typedef const char *keylane_json;

// What becomes of a record. The functions under "Outcomes" make one.
typedef struct {
  bool is_rejected;
  transform_string_t rejection;
  exports_keylane_sink_step_outcome_t accepted;
} keylane_outcome;

// --- What a step defines

// Optional: reads the step's `config`, a JSON object, and calls keylane_problem for each error in it.
void keylane_configure(keylane_json config);
keylane_outcome keylane_apply(const keylane_record *record);

void keylane_problem(const char *setting, const char *message);

// --- Outcomes. Return each one that you make.

keylane_outcome keylane_unchanged(void);
keylane_outcome keylane_changed(keylane_json value);
keylane_outcome keylane_changed_bytes(const void *bytes, size_t length);
keylane_outcome keylane_drop(void);
// The record is bad. keylane holds it.
keylane_outcome keylane_reject(const char *message);

// --- Values. They stay JSON text, so a number keeps every digit.

// Zeroed memory that is freed when the call ends.
void *keylane_alloc(size_t count, size_t size);

// The record's value. It is missing in the format `raw`, whose bytes are in `record->value.val.raw`.
keylane_json keylane_value(const keylane_record *record);
// A field of an object. It is missing if `object` lacks it, or is not an object.
keylane_json keylane_field(keylane_json object, const char *name);
// A copy of `object` with the field replaced, or added at the end. A missing `value` removes the field.
// It traps unless `object` is an object.
keylane_json keylane_with(keylane_json object, const char *name, keylane_json value);

// Whether `value` is missing or null.
bool keylane_is_null(keylane_json value);
bool keylane_is_true(keylane_json value);
// False unless `value` is a whole number that fits.
bool keylane_as_integer(keylane_json value, int64_t *number);
// The UTF-8 of a string, in a copy that the step may change. NULL for another value, or a string that has a NUL.
char *keylane_as_text(keylane_json value);

keylane_json keylane_integer(int64_t number);
keylane_json keylane_text(const char *text);

#endif
