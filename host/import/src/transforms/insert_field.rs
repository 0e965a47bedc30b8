//! `InsertField`.

use super::{Transform, field};
use crate::draft::Target;
use crate::secrets::is_secret_field;
use crate::settings::is_reference;
use crate::yaml::Map;

pub fn value(transform: &mut Transform<'_>) {
    let settings = transform.settings.clone();
    // A last `!` or `?` says whether the field may be null.
    let name =
        |key: &str| settings.text(key).map(|name| name.strip_suffix(['!', '?']).unwrap_or(&name).to_owned());
    let mut names = Vec::new();
    let mut set = Map::default();
    let mut timestamp = None;
    for selector in ["topic", "partition", "offset", "timestamp"] {
        let Some(name) = name(&format!("{selector}.field")) else { continue };
        set.set(&field(&name), Map::of("from", selector));
        timestamp = (selector == "timestamp").then(|| field(&name));
        names.push(name);
    }
    if let Some(name) = name("static.field") {
        let value = settings.raw("static.value").unwrap_or_default();
        let description = format!("the value of `{}`", settings.name("static.value"));
        let value = if is_secret_field(&name, &value) && !is_reference(&value) {
            settings.hide(&value, &name, &description)
        } else {
            settings.with_variables(&value)
        };
        set.set(&field(&name), Map::of("value", value));
        names.push(name);
    }
    if names.is_empty() {
        return settings.refuse("type", "InsertField has no field to insert");
    }
    transform.change("set", set, |changed| names.iter().any(|name| name == changed));
    if let Some(timestamp) = timestamp.filter(|_| transform.draft.target == Target::Documents) {
        transform.step("cast", Map::of(&timestamp, Map::of("to", "epoch_millis")));
    }
}
