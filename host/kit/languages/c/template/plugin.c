// Appends each account's entries to the table `ledger`. Every .c file in this folder is compiled.

#include "keylane.h"

enum { ACCOUNT, SEQ, CENTS, COLUMNS };

// keylane calls `keylane_write` with each key's records in version order, once.
void keylane_describe(const char *config) {
  (void)config;
  keylane_declare((keylane_contract){
      .key = KEYLANE_NAMES("value.account"),
      .version = KEYLANE_NAMES("value.seq"),
      .mode = KEYLANE_SEQUENCE,
      .tables = KEYLANE_NAMES("ledger"),
      // The host reads these out of each record, so the plugin needs no JSON parser.
      .select = KEYLANE_NAMES("value.account", "value.seq", "value.cents"),
  });
}

// After a failure the whole batch is rolled back. keylane holds the bad record, and delivers the others again.
// That applies only to SQL: with HTTP, each record that is not reported counts as done.
void keylane_write(const keylane_record *batch, size_t count) {
  keylane_value *cells = keylane_alloc(count * COLUMNS, sizeof *cells);
  for (size_t row = 0; row < count; row++) {
    for (size_t column = 0; column < COLUMNS; column++) {
      cells[row * COLUMNS + column] = keylane_selected(&batch[row], column);
    }
    if (cells[row * COLUMNS + CENTS].tag != KEYLANE_INTEGER) {
      keylane_reject(row, "`cents` must be a whole number");
      return;
    }
  }
  keylane_insert("ledger", KEYLANE_NAMES("account", "seq", "cents"), cells, count);
}
