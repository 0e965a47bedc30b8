// Drops test orders, puts each order's email address in lower case, and adds a region.
// Every .c file in this folder is compiled.

#include <ctype.h>
#include <string.h>

#include "keylane.h"

static char *region;

void keylane_configure(keylane_json config) {
  const char *text = keylane_as_text(keylane_field(config, "region"));
  if (text) {
    region = strdup(text);
  } else {
    keylane_problem("region", "`region` is missing, or is not text");
  }
}

// The result must depend only on the record and the settings.
keylane_outcome keylane_apply(const keylane_record *record) {
  keylane_json order = keylane_value(record);
  if (keylane_is_true(keylane_field(order, "test"))) return keylane_drop();
  if (!keylane_is_null(keylane_field(order, "email"))) {
    char *email = keylane_as_text(keylane_field(order, "email"));
    if (!email) return keylane_reject("`email` must be text");
    for (char *letter = email; *letter; letter++) *letter = (char)tolower((unsigned char)*letter);
    order = keylane_with(order, "email", keylane_text(email));
  }
  return keylane_changed(keylane_with(order, "region", keylane_text(region)));
}
