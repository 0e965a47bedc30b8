// Reads and changes JSON text in place of parsing it. The text is valid: it comes from the host, or from these functions.

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "keylane.h"

static const char SPACE[] = " \t\r\n";

static const char *after_space(const char *at) { return at + strspn(at, SPACE); }

static char *append(char *to, const char *from, size_t length) {
  for (size_t i = 0; i < length; i++) to[i] = from[i];
  return to + length;
}

static const char *after_string(const char *at) {
  for (at++; *at && *at != '"'; at++) at += *at == '\\' && at[1];
  return *at ? at + 1 : at;
}

static const char *after_value(const char *at) {
  if (*at != '"' && *at != '{' && *at != '[') return at + strcspn(at, ",}] \t\r\n");
  size_t depth = 0;
  do {
    depth += *at == '{' || *at == '[';
    depth -= *at == '}' || *at == ']';
    at = *at == '"' ? after_string(at) : at + 1;
  } while (*at && depth > 0);
  return at;
}

// --- Scalars

static bool is_word(keylane_json value, const char *word) {
  return value && strncmp(after_space(value), word, strlen(word)) == 0;
}

bool keylane_is_null(keylane_json value) { return !value || is_word(value, "null"); }

bool keylane_is_true(keylane_json value) { return is_word(value, "true"); }

bool keylane_as_integer(keylane_json value, int64_t *number) {
  if (!value) return false;
  char *end;
  errno = 0;
  *number = strtoll(value, &end, 10);
  return errno == 0 && end != value && !*after_space(end);
}

keylane_json keylane_integer(int64_t number) {
  enum { LONGEST = sizeof "-9223372036854775808" };
  char *start = (char *)keylane_alloc(LONGEST, 1) + LONGEST - 1;
  uint64_t rest = number < 0 ? -(uint64_t)number : (uint64_t)number;
  do *--start = (char)('0' + rest % 10);
  while ((rest /= 10) > 0);
  if (number < 0) *--start = '-';
  return start;
}

// --- Strings

static uint32_t four_hex_digits(const char *at) {
  char digits[5] = {0};
  for (size_t i = 0; i < 4 && at[i]; i++) digits[i] = at[i];
  return (uint32_t)strtoul(digits, NULL, 16);
}

static char *append_utf8(char *to, uint32_t point) {
  static const uint8_t FIRST[] = {0, 0xC0, 0xE0, 0xF0};
  int following = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
  *to++ = (char)(FIRST[following] | point >> (6 * following));
  while (following-- > 0) *to++ = (char)(0x80 | (point >> (6 * following) & 0x3F));
  return to;
}

char *keylane_as_text(keylane_json value) {
  static const char ESCAPES[] = "bfnrt", ESCAPED[] = "\b\f\n\r\t";
  if (!is_word(value, "\"")) return NULL;
  const char *at = after_space(value), *end = after_string(at) - 1;
  char *text = keylane_alloc((size_t)(end - at) + 1, 1), *to = text;
  for (at++; at < end; at++) {
    if (*at != '\\') {
      *to++ = *at;
    } else if (*++at != 'u') {
      const char *escape = strchr(ESCAPES, *at);
      *to++ = *(escape ? &ESCAPED[escape - ESCAPES] : at);
    } else {
      uint32_t point = four_hex_digits(at + 1);
      at += 4;
      if (point >> 10 == 0xD800 >> 10 && end - at > 6) {
        point = 0x10000 + ((point & 0x3FF) << 10 | (four_hex_digits(at + 3) & 0x3FF));
        at += 6;
      }
      if (point == 0) return NULL;
      to = append_utf8(to, point);
    }
  }
  return text;
}

keylane_json keylane_text(const char *text) {
  static const char HEX[] = "0123456789abcdef";
  char *json = keylane_alloc(strlen(text) + 1, sizeof "\\u0000"), *to = json;
  *to++ = '"';
  for (; *text; text++) {
    if ((uint8_t)*text < ' ') {
      to = append(to, (char[]){'\\', 'u', '0', '0', HEX[*text >> 4], HEX[*text & 15]}, 6);
    } else {
      if (*text == '"' || *text == '\\') *to++ = '\\';
      *to++ = *text;
    }
  }
  *to = '"';
  return json;
}

// --- Objects

typedef struct {
  const char *name, *value, *end;
} field;

// Moves to the next field. Before the first one, `end` is the object's opening brace.
static bool next_field(field *found) {
  const char *separator = after_space(found->end);
  if (*separator != '{' && *separator != ',') return false;
  found->name = after_space(separator + 1);
  if (*found->name != '"') return false;
  const char *colon = after_space(after_string(found->name));
  if (*colon != ':') return false;
  found->value = after_space(colon + 1);
  found->end = after_value(found->value);
  return true;
}

static bool is_named(field found, const char *name) {
  const char *text = keylane_as_text(found.name);
  return text && strcmp(text, name) == 0;
}

keylane_json keylane_field(keylane_json object, const char *name) {
  if (!is_word(object, "{")) return NULL;
  char *value = NULL;
  for (field found = {.end = object}; next_field(&found);) {
    if (!is_named(found, name)) continue;
    size_t length = (size_t)(found.end - found.value);
    value = keylane_alloc(length + 1, 1);
    append(value, found.value, length);
  }
  return value;
}

static char *append_field(char *to, keylane_json name, keylane_json value) {
  to = append(to, name, strlen(name));
  *to++ = ':';
  to = append(to, value, strlen(value));
  *to++ = ',';
  return to;
}

keylane_json keylane_with(keylane_json object, const char *name, keylane_json value) {
  if (!is_word(object, "{")) abort();
  keylane_json quoted = keylane_text(name);
  char *copy = keylane_alloc(strlen(object) + strlen(quoted) + (value ? strlen(value) : 0) + sizeof ":,}", 1);
  char *to = append(copy, "{", 1);
  for (field found = {.end = object}; next_field(&found);) {
    if (!is_named(found, name)) {
      to = append(to, found.name, (size_t)(found.end - found.name));
      *to++ = ',';
    } else if (value) {
      to = append_field(to, quoted, value);
      value = NULL;
    }
  }
  if (value) to = append_field(to, quoted, value);
  if (to[-1] == ',') to--;
  *to = '}';
  return copy;
}
