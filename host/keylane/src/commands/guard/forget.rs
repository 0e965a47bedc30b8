//! `keylane guard forget`, and `keylane guard rules`, which lists and removes the rules that it saves.

use std::path::Path;

use jiff::Timestamp;
use keylane_config::{Config, Part, StartupError, pipeline_file};
use keylane_core::contract::Mode;
use keylane_core::guard::forget::WrongVersions;
use keylane_core::text::one_line;
use keylane_runtime::definition::PipelineDefinition;
use keylane_runtime::forget::{self, Plan, Request};
use keylane_runtime::operator::advice;
use keylane_store::{Access, SavedRule};
use serde_json::json;

use crate::cli::Forget;
use crate::console;

const MAX_EXAMPLES: usize = 5;

pub async fn run(Forget { pipeline: path, key, above, yes }: Forget, json: bool) -> anyhow::Result<()> {
    let config = Config::read(&pipeline_file(&path)?, Part::ALL)?;
    let definition = PipelineDefinition::load_without_grants(config).await?;
    let request = above.map_or(Request::Keys(key), Request::Above);
    let mut plan = Plan::new(&definition, request).await?;
    if !yes && !console::confirm(&consequences(&plan))? {
        return Err(StartupError::Usage("nothing was forgotten; answer yes, or pass --yes".into()).into());
    }
    let rule = plan.carry_out().await?;

    let name = &definition.config.name;
    let forgotten = plan.keys.len() as u64;
    if json {
        return Ok(console::print(json!({ "pipeline": name, "rule": rule, "forgotten": forgotten }))?);
    }
    let keys = console::count(forgotten, "key");
    console::print(format!("{name}: saved rule {rule}, and forgot the version of {keys}."))?;
    Ok(console::print(next_step(&path, &definition))?)
}

fn consequences(plan: &Plan<'_>) -> String {
    let mut lines = vec![
        format!(
            "Of the records that are now in the topics, keylane will always ignore {}.",
            describe(&plan.versions)
        ),
        format!(
            "It will forget the version of {}, and apply each one's next record whatever its version.",
            console::count(plan.keys.len() as u64, "key")
        ),
    ];
    let examples = plan.keys.iter().filter(|(_, version)| !version.0.is_empty()).take(MAX_EXAMPLES);
    lines.extend(examples.map(|(key, version)| one_line(&format!("  key {} is at {version}", key.quoted()))));
    lines.join("\n")
}

/// What to do about the records that arrived while the keys were frozen.
fn next_step(path: &Path, definition: &PipelineDefinition) -> String {
    let is_table =
        definition.config.plugin.as_ref().is_some_and(|plugin| plugin.name.eq_ignore_ascii_case("table"));
    let rewind = format!(
        "run `{}`, `{}` with a time before the wrong version, and `{}`",
        advice::command("pause", path, ""),
        advice::command("offsets reset", path, "--to TIME"),
        advice::command("resume", path, ""),
    );
    match definition.plugin.contract().mode {
        Mode::Latest if is_table => {
            format!("To restore their rows now: {}", advice::command("verify", path, "--repair"))
        }
        Mode::Latest | Mode::Sequence => {
            format!("To apply the records that were skipped meanwhile, {rewind}.")
        }
        Mode::Every => "keylane will now apply the records that it held as late meanwhile.".to_owned(),
    }
}

fn describe(versions: &WrongVersions) -> String {
    one_line(&match versions {
        WrongVersions::Above(version) => format!("those with a version above {version}"),
        WrongVersions::OfKeys(keys) if keys.is_empty() => "none".to_owned(),
        WrongVersions::OfKeys(keys) => {
            let examples: Vec<String> = keys
                .iter()
                .take(MAX_EXAMPLES)
                .map(|(key, version)| format!("key {} at {version} or above", key.quoted()))
                .collect();
            match keys.len() - examples.len() {
                0 => format!("those of {}", examples.join(", ")),
                more => format!("those of {}, and of {more} more", examples.join(", ")),
            }
        }
    })
}

pub async fn rules(path: &Path, remove: Option<i64>, yes: bool, json: bool) -> anyhow::Result<()> {
    let config = Config::read(&pipeline_file(path)?, &[Part::Store])?.checked()?;
    let registration = forget::registration(&config).await?;
    let rules = config.connection(Access::Inspect)?.forgetting().rules(&registration).await?;
    let Some(id) = remove else {
        if rules.is_empty() && !json {
            console::print("The pipeline has no rules.")?;
        }
        return Ok(rules.iter().try_for_each(|saved| print_rule(saved, json))?);
    };
    let name = &config.name;
    let Some(saved) = rules.iter().find(|saved| saved.id == id) else {
        return Err(StartupError::Usage(format!("`{name}` has no rule {id}")).into());
    };
    let consequences = format!(
        "If records are read again, keylane will no longer ignore {}.",
        describe(&saved.rule.versions)
    );
    if !yes && !console::confirm(&consequences)? {
        return Err(StartupError::Usage("nothing was removed; answer yes, or pass --yes".into()).into());
    }
    config.connection(Access::Write)?.forgetting().remove_rule(&registration, id).await?;
    match json {
        true => console::print(json!({ "pipeline": name, "removed": id }))?,
        false => console::print(format!("{name}: removed rule {id}."))?,
    }
    Ok(())
}

fn print_rule(
    SavedRule { id, rule, saved_at, fits_contract }: &SavedRule,
    json: bool,
) -> std::io::Result<()> {
    let saved_at = Timestamp::from_second(saved_at / 1_000).unwrap_or_default();
    if !json {
        let note = if *fits_contract { "" } else { " It has no effect, since the contract has changed." };
        return console::print(format!(
            "{id}: Of the records before {saved_at}, ignores {}.{note}",
            describe(&rule.versions)
        ));
    }
    let mut object = json!({ "rule": id, "saved_at": saved_at.to_string(), "in_effect": fits_contract });
    match &rule.versions {
        WrongVersions::Above(version) => object["above"] = version.parts().into(),
        WrongVersions::OfKeys(keys) => {
            let keys = keys
                .iter()
                .map(|(key, version)| json!({ "key": key.to_string(), "version": version.parts() }));
            object["keys"] = keys.collect();
        }
    }
    console::print(object)
}
