//! The argument of the commands that read a file of samples.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use keylane_runtime::source::LineForm;

#[derive(clap::Args)]
pub struct InputFormat {
    /// What each line is. With `auto`, a line is a value unless its only field is `$message`. With `messages`, a line has the fields `key`, `value` and `headers`, or is the output of `kcat -J`
    #[arg(long = "input-format", value_name = "FORMAT", default_value = "auto", ignore_case = true, value_parser = forms())]
    pub form: LineForm,
}

fn forms() -> impl TypedValueParser<Value = LineForm> {
    PossibleValuesParser::new(["auto", "values", "messages"]).map(|name| match name.to_lowercase().as_str() {
        "values" => LineForm::Values,
        "messages" => LineForm::Messages,
        _ => LineForm::Auto,
    })
}
