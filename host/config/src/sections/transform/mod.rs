//! The section `transform`: a list of steps, each of which is a mapping with one of the keys in [`STEPS`].

mod operands;

use keylane_core::contract::selector::Selector;
use keylane_core::transform::{Action, Custom, FieldPath, MAX_STEPS, Route, Step, StepProblem, Transform};
use keylane_core::value::pattern::Pattern;
use schemars::JsonSchema;
use serde::Deserialize;

use super::filter;
use crate::error::{ConfigError, ConfigErrorKind};
use crate::reader::{Cursor, Entries, JsonText};
use crate::syntax::{List, One, Printable, Syntax};

const STEPS: [&str; 12] =
    ["rename", "cast", "mask", "drop", "keep", "set", "flatten", "extract", "wrap", "route", "filter", "use"];

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct StepSection {
    /// Each key is a field, such as `name` or `address.city`, and its value is the field's new name.
    rename: Entries<String>,
    /// Each key is a field, and its value is a type such as `integer`, `json` or `epoch_millis`, or a date pattern.
    cast: Entries<JsonText>,
    /// Each key is a field, and its value is a constant, `null` or `{ hash: sha256 }`. Held records keep the original.
    mask: Entries<JsonText>,
    /// The fields to remove.
    #[serde(with = "List::<FieldPath>")]
    drop: Vec<FieldPath>,
    /// The only fields to keep.
    #[serde(with = "List::<FieldPath>")]
    keep: Vec<FieldPath>,
    /// Each key is a field, and its value is a constant or `{ from: SELECTOR }`.
    set: Entries<JsonText>,
    /// Moves the fields of nested objects to the top, and joins their names with this text.
    flatten: String,
    /// Replaces the value with this field of it.
    #[serde(with = "One::<FieldPath>")]
    extract: Option<FieldPath>,
    /// Replaces the value with an object that has the value in this field.
    wrap: String,
    /// Changes the topic or the source table that the plugin sees.
    route: RouteSection,
    /// Ignores the records that don't meet these conditions. They are written as in `source.filter`.
    filter: Entries<JsonText>,
    /// The path of a step's .wasm file, relative to this file.
    #[serde(rename = "use", with = "One::<Printable>")]
    file: Option<String>,
    /// The settings of the step that `use` names.
    config: Entries<JsonText>,
    /// Runs the step only on the records that meet these conditions. They are written as in `source.filter`.
    when: Entries<JsonText>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct RouteSection {
    /// The name to change: `topic` (the default), `source.table`, `source.schema` or `source.database`.
    from: Option<String>,
    /// A regular expression that matches whole names. Other names are not changed.
    #[serde(rename = "match")]
    pattern: Option<String>,
    /// The new name, in which `$1` is the first group of `match`.
    to: Option<String>,
    /// The date pattern for `$timestamp` in `to`, which is the message's timestamp in UTC.
    timestamp: Option<String>,
}

/// Gives no steps if any has an error, since checks of the others would then report false errors.
pub fn build(section: &Cursor<'_>, written: Vec<StepSection>) -> Transform {
    if written.len() > MAX_STEPS {
        section.reject(format!("there can be at most {MAX_STEPS} steps"));
    }
    let steps: Vec<_> =
        written.into_iter().zip(section.items()).map(|(step, item)| step.build(&item)).collect();
    let steps = steps.into_iter().collect::<Option<_>>().filter(|_| !section.has_error_inside());
    Transform { steps: steps.unwrap_or_default() }
}

impl StepSection {
    fn build(self, item: &Cursor<'_>) -> Option<Step> {
        let keys = item.key_lines();
        let has_key = |name: &str| keys.iter().any(|(key, _)| key.eq_ignore_ascii_case(name));
        let names: Vec<_> = STEPS.into_iter().filter(|name| has_key(name)).collect();
        let [name] = names[..] else {
            // An unknown key has its own error.
            if names.len() > 1
                || keys.len() == ["when", "config"].into_iter().filter(|key| has_key(key)).count()
            {
                item.reject(format!(
                    "a step has exactly one of the keys {}. Start each step with `-`",
                    STEPS.join(", ")
                ));
            }
            return None;
        };
        let value = item.child(name);
        if value.is_blank() {
            value.reject("the step is empty");
            return None;
        }
        if name != "use" && has_key("config") {
            item.child("config").reject("only a step with `use` has a `config`");
        }
        let action = match name {
            "rename" => Action::Rename(operands::renames(&value, self.rename)),
            "cast" => Action::Cast(operands::for_fields(&value, self.cast, operands::cast)),
            "mask" => Action::Mask(operands::for_fields(&value, self.mask, operands::mask)),
            "drop" => Action::Drop(self.drop),
            "keep" => Action::Keep(self.keep),
            "set" => Action::Set(operands::for_fields(&value, self.set, operands::new_value)),
            "flatten" if self.flatten.to_ascii_lowercase().parse::<bool>().is_ok() => {
                value.reject("expected the text that joins the names, as in `flatten: _`");
                return None;
            }
            "flatten" => Action::Flatten(self.flatten),
            "extract" => Action::Extract(self.extract?),
            "wrap" => Action::Wrap(self.wrap),
            "route" => Action::Route(self.route.build(&value)?),
            "filter" => Action::Filter(filter::when(&value, self.filter)),
            _ => Action::Use(Custom {
                name: self.file?,
                settings: self.config.to_json(),
                setting_lines: item.child("config").key_lines(),
                code: None,
            }),
        };
        Some(Step { action, when: filter::when(&item.child("when"), self.when), line: value.line() })
    }
}

impl RouteSection {
    fn build(self, section: &Cursor<'_>) -> Option<Route> {
        section.require("match", r"'shop\.(.*)'");
        section.require("to", "'$1'");
        let pattern = section.child("match").check(self.pattern?.parse::<Pattern>())?;
        let from =
            self.from.map_or(Ok(Selector::Topic), |text| text.parse().map_err(|_| Route::EXPECTED_FROM));
        let from = section.child("from").check(from)?;
        section.check(Route::new(from, pattern, &self.to?, self.timestamp.as_deref()))
    }
}

impl Syntax for FieldPath {
    type Value = Self;

    fn parse(text: &str) -> Result<Self, String> {
        text.parse()
    }
}

impl From<StepProblem> for ConfigError {
    fn from(StepProblem { line, step, message }: StepProblem) -> Self {
        Self {
            line,
            kind: ConfigErrorKind::InvalidValue { key: format!("transform.{step}"), reason: message },
        }
    }
}
