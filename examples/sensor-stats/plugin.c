// Keeps each sensor's count, total and highest reading, with one statement for each sensor in a batch.

#include "keylane.h"

enum { SENSOR, READING };

typedef struct {
  int64_t sensor, readings, total, highest;
} stats;

void keylane_describe(const char *config) {
  (void)config;
  keylane_declare((keylane_contract){
      .key = KEYLANE_NAMES("value.sensor"),
      .version = KEYLANE_NAMES("value.at as timestamp"),
      .mode = KEYLANE_EVERY,
      .select = KEYLANE_NAMES("value.sensor", "value.reading"),
      .tables = KEYLANE_NAMES("sensor_stats"),
      .raw_sql = true,
  });
}

static bool save(stats added) {
  keylane_value sensor = keylane_integer(added.sensor), readings = keylane_integer(added.readings);
  keylane_value total = keylane_integer(added.total), highest = keylane_integer(added.highest);
  const char *update = "UPDATE sensor_stats SET readings = readings + ?, total = total + ?,"
                       " highest = CASE WHEN highest > ? THEN highest ELSE ? END WHERE sensor = ?";
  uint64_t matched;
  if (!keylane_execute(update, (keylane_value[]){readings, total, highest, highest, sensor}, 5, &matched)) {
    return false;
  }
  return matched > 0 || keylane_insert("sensor_stats", KEYLANE_NAMES("sensor", "readings", "total", "highest"),
                                       (keylane_value[]){sensor, readings, total, highest}, 1);
}

void keylane_write(const keylane_record *batch, size_t count) {
  stats run = {0};
  for (size_t i = 0; i < count; i++) {
    keylane_value sensor = keylane_selected(&batch[i], SENSOR), reading = keylane_selected(&batch[i], READING);
    if (sensor.tag != KEYLANE_INTEGER || reading.tag != KEYLANE_INTEGER ||
        reading.val.integer != (int32_t)reading.val.integer) {
      keylane_reject(i, "`sensor` must be a whole number, and `reading` one of 32 bits");
      return;
    }
    // A key's records are next to each other.
    if (run.readings > 0 && run.sensor != sensor.val.integer) {
      if (!save(run)) return;
      run.readings = 0;
    }
    if (run.readings == 0) run = (stats){.sensor = sensor.val.integer, .highest = reading.val.integer};
    run.readings++;
    run.total += reading.val.integer;
    if (reading.val.integer > run.highest) run.highest = reading.val.integer;
  }
  save(run);
}
