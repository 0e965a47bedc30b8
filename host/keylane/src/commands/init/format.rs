//! Recognises the format of a sample, and decodes the sample. A message with a schema id needs the registry for both.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{anyhow, bail};
use keylane_config::{RegistryAddress, StartupError};
use keylane_core::contract::Problem;
use keylane_core::record::Payload;
use keylane_core::value::json::Json;
use keylane_core::{Contract, Message, Record};
use keylane_formats::{Appearance, Decoder, Format, Settings};
use keylane_propose::{Choice, probe_contract};
use keylane_runtime::decoding::Decoding;
use keylane_runtime::registry::Registry;

use super::refused;

/// The most schemas of values, and of keys, that are fetched to learn their type.
const MAX_SCHEMAS: usize = 20;

pub(super) struct Sample<'a> {
    pub messages: &'a [Arc<Message>],
    pub registry: Option<&'a RegistryAddress>,
}

impl Sample<'_> {
    /// The format of the values, unless it is `given`, and the format of the keys if the pipeline must name it.
    pub async fn recognise(&self, given: Option<Format>) -> anyhow::Result<(Choice<Format>, Option<Format>)> {
        let values: Vec<Appearance> =
            self.messages.iter().filter_map(|message| Appearance::of_value(message)).collect();
        let total = values.len();
        let framed = values.iter().filter(|value| matches!(value, Appearance::Framed(_))).count();
        let is_framed = 2 * framed > total;
        if self.registry.is_none()
            && given.map_or(is_framed, |format| format.needs_registry() || (is_framed && format.has_fields()))
        {
            bail!(StartupError::Usage(
                "values in Confluent's wire format can't be read without their schemas; add --schema-registry URL, or \
                 --format raw to keep the bytes as they are".into()
            ));
        }
        let found = most_common(self.formats_of(values).await?);
        let choice = match (given, found) {
            (Some(format), _) => Choice::new(format).because("The format was given with --format."),
            (None, Some((encoding, count))) if is_framed => {
                let format = self.inside(encoding).await?;
                let evidence = format!("{count} of {total} values name a schema for `{}` in the registry.", encoding.name());
                let choice = Choice::new(format).because(evidence);
                if format == encoding { choice } else { choice.because("They are change events.") }
            }
            (None, None) if is_framed => bail!(StartupError::Precondition(
                "the schema registry has no schema that the values name; check --schema-registry, or add --format raw to \
                 keep the bytes as they are".into()
            )),
            (None, Some((format, count))) if !format.has_fields() => Choice::new(format).but(format!(
                "{count} of {total} values are in no format that keylane decodes, so they are stored as they are."
            )),
            (None, Some((format, count))) => Choice::new(format).because(format!("{count} of {total} values look like `{}`.", format.name())),
            (None, None) => Choice::new(Format::default()).but(match self.messages.len() {
                0 => "The topic is empty, so the format is assumed. Run `keylane init` again when the topic has messages.",
                _ => "The sample has only tombstones, so the format is assumed.",
            }),
        };
        let keys = self.messages.iter().filter_map(|message| Appearance::of_key(message)).collect();
        let key_format = most_common(self.formats_of(keys).await?).map(|(format, _)| format);
        let key_format = key_format.filter(|format| choice.value.needs_key_format(*format));
        Ok((choice, key_format))
    }

    /// The records under a contract that takes every message.
    pub async fn probe(&self, settings: &Settings) -> anyhow::Result<Vec<Record>> {
        self.decode(settings.clone(), probe_contract(settings.format)).await
    }

    pub async fn decode(
        &self,
        settings: Settings,
        contract: Result<Contract, Vec<Problem>>,
    ) -> anyhow::Result<Vec<Record>> {
        let decoder = contract
            .and_then(|contract| Decoder::new(settings, contract).map_err(|problem| vec![problem]))
            .map_err(|problems| {
                let messages: Vec<_> = problems.into_iter().map(|problem| problem.message).collect();
                anyhow!("no pipeline can be proposed: {}", messages.join("; "))
            })?;
        let decoding = Decoding::new(decoder, self.open_registry()?);
        let mut records = Vec::new();
        for message in self.messages {
            records.extend(decoding.decode(message).await.map_err(refused)?);
        }
        Ok(records)
    }

    /// A change stream's format if most values, once decoded, are its events. Otherwise `encoding` itself.
    async fn inside(&self, encoding: Format) -> anyhow::Result<Format> {
        let format_of = |record: &Record| {
            let Payload::Json(text) = record.payload()? else { return None };
            let signed = Format::of_document(&Json::parse(text).ok()?);
            Some(
                signed
                    .filter(|format| format.captures_changes() && format.reads(encoding))
                    .unwrap_or(encoding),
            )
        };
        let records = self.probe(&Settings { format: encoding, ..Settings::default() }).await?;
        Ok(most_common(records.iter().filter_map(format_of).collect()).map_or(encoding, |(format, _)| format))
    }

    /// Leaves out what names a schema that is not found.
    async fn formats_of(&self, appearances: Vec<Appearance>) -> anyhow::Result<Vec<Format>> {
        let registry = self.open_registry()?;
        let mut by_schema = HashMap::new();
        let mut formats = Vec::new();
        for appearance in appearances {
            match appearance {
                Appearance::Plain(format) => formats.push(format),
                Appearance::Framed(request) => {
                    if let Some(registry) = &registry
                        && by_schema.len() < MAX_SCHEMAS
                        && !by_schema.contains_key(&request)
                    {
                        let schema = registry.schema(&request).await.map_err(refused)?;
                        by_schema.insert(request.clone(), schema.ok().as_ref().and_then(Format::of_schema));
                    }
                    formats.extend(by_schema.get(&request).copied().flatten());
                }
            }
        }
        Ok(formats)
    }

    fn open_registry(&self) -> Result<Option<Registry>, StartupError> {
        let registry = self.registry.cloned().map(Registry::new).transpose();
        registry.map_err(|error| StartupError::Setup(format!("can't set up TLS: {error}")))
    }
}

/// The format with its count. Of equally common formats, the one that is listed first wins.
fn most_common(formats: Vec<Format>) -> Option<(Format, usize)> {
    let count =
        |(_, format): &(&str, Format)| (*format, formats.iter().filter(|other| *other == format).count());
    Format::NAMES.iter().rev().map(count).filter(|(_, count)| *count > 0).max_by_key(|(_, count)| *count)
}
