//! The arguments of `keylane init`.

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use keylane_formats::Format;

#[derive(Args)]
pub struct Init {
    /// Kafka's bootstrap servers, as host:port
    #[arg(long)]
    pub brokers: String,
    /// The topic to sample
    #[arg(long)]
    pub topic: String,
    /// The database, such as mysql://user:password@host:3306/database
    #[arg(long, value_name = "URL")]
    pub store: String,
    /// The table to write to [default: from the topic's name, or a change stream's own table]
    #[arg(long, value_name = "NAME")]
    pub table: Option<String>,
    /// The name of the pipeline and of its consumer group [default: the topic's name]
    #[arg(long)]
    pub name: Option<String>,
    /// The format of the values [default: recognised from the sample]
    #[arg(long, ignore_case = true, value_parser = formats())]
    pub format: Option<Format>,
    /// A setting of `source.kafka`, such as security.protocol=sasl_ssl. Can be repeated
    #[arg(long, short = 'X', value_name = "NAME=VALUE")]
    pub kafka: Vec<String>,
    /// The schema registry, for Avro, Protobuf and JSON Schema
    #[arg(long, value_name = "URL")]
    pub schema_registry: Option<String>,
    /// A setting of `source.schema_registry`, such as username=keylane. Can be repeated
    #[arg(long, value_name = "NAME=VALUE", requires = "schema_registry")]
    pub registry_setting: Vec<String>,
}

fn formats() -> impl TypedValueParser<Value = Format> {
    PossibleValuesParser::new(Format::NAMES.iter().map(|(name, _)| *name)).map(|given| {
        let found = Format::NAMES.iter().find(|(name, _)| name.eq_ignore_ascii_case(&given));
        found.map(|(_, format)| *format).unwrap_or_default()
    })
}
