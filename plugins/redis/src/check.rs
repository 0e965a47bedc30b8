//! Checks the server and the user, for `validate` and each start. It writes nothing.

use keylane_sdk::Failure;
use keylane_sdk::check::warn;
use keylane_sdk::redis::{self, Command, Reply};

use crate::change::quote;
use crate::config::{Config, Type};
use crate::fence_key;

const PERMISSIONS_SCRIPT: &str = include_str!("permissions.lua");

const REPLAY: &str = "`keylane replay` writes lost keys again";

pub fn server(config: &Config) -> Result<(), Failure> {
    check_permissions(config)?;
    // INFO has all that is needed. CONFIG would not do, since managed servers turn it off.
    match redis::send(&config.url, [Command::new("INFO")])?.pop() {
        Some(Reply::Text(info)) => warnings_of(&info).iter().for_each(|warning| warn(warning)),
        Some(Reply::Error(_) | Reply::Bytes(_)) => warn(&unknown_settings("eviction and persistence")),
        _ => {}
    }
    Ok(())
}

fn warnings_of(info: &str) -> Vec<String> {
    let field = |name: &str| info.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'));
    let eviction = match field("maxmemory_policy") {
        Some("noeviction") => None,
        Some(policy) => Some(format!(
            "Redis has `maxmemory-policy {policy}`, so eviction can remove keys that keylane counts as applied, and \
             their fences. Set it to noeviction. {REPLAY}"
        )),
        None => Some(unknown_settings("eviction")),
    };
    let persistence = match field("aof_enabled") {
        Some("0") => Some(format!(
            "Redis has no append-only file, so its persistence loses recent writes in a crash, which keylane counts as \
             applied. Set `appendonly yes`. {REPLAY}"
        )),
        Some(_) => None,
        None => Some(unknown_settings("persistence")),
    };
    let is_lone_replica = field("role") == Some("slave") && field("cluster_enabled") != Some("1");
    let replica = is_lone_replica
        .then(|| "the server in `url` is a replica, so writes will wait. Name its primary".to_owned());
    [eviction, persistence, replica].into_iter().flatten().collect()
}

fn unknown_settings(topic: &str) -> String {
    format!(
        "can't check Redis's {topic}, because INFO is denied or incomplete. Without `maxmemory-policy noeviction` and \
         `appendonly yes`, Redis can lose keys that keylane counts as applied. {REPLAY}"
    )
}

/// Asks about a made-up name. If it is denied for every command, the user's key patterns may still fit the real names.
fn check_permissions(config: &Config) -> Result<(), Failure> {
    let name = config.name.sample();
    let fence = fence_key::of(&name);
    let mut on_name = vec![vec!["EXISTS", &name], vec!["DEL", &name]];
    on_name.extend(match config.key_type {
        Type::String => vec![vec!["STRLEN", &name], vec!["GET", &name], vec!["SET", &name, "v"]],
        Type::Hash => vec![
            vec!["HLEN", &name],
            vec!["HKEYS", &name],
            vec!["HSET", &name, "f", "v"],
            vec!["HDEL", &name, "f"],
            if config.ttl.is_some() { vec!["PEXPIRE", &name, "1"] } else { vec!["PERSIST", &name] },
        ],
    });
    let refusal = |denied: Vec<&str>, key: &str, advice: &str| {
        let denied = denied.join(", ");
        Err(Failure::Fatal(format!(
            "the Redis user may not run {denied} on a key such as {}; {advice}",
            quote(key)
        )))
    };
    let denied = denied_among(&on_name, config)?;
    if denied.len() == on_name.len() {
        warn(&format!(
            "the Redis user may not use a key such as {}. Its ACL needs the names that `name` gives, and ~{}*",
            quote(&name),
            fence_key::PREFIX
        ));
        return Ok(());
    }
    if !denied.is_empty() {
        return refusal(denied, &name, "add that to its ACL");
    }
    match denied_among(&[vec!["GET", &fence], vec!["SET", &fence, "v"]], config)? {
        denied if denied.is_empty() => Ok(()),
        denied => refusal(denied, &fence, &format!("add +get +set ~{}* to its ACL", fence_key::PREFIX)),
    }
}

fn denied_among<'c>(commands: &[Vec<&'c str>], config: &Config) -> Result<Vec<&'c str>, Failure> {
    let lists = commands.iter().map(|command| serde_json::Value::from(command.as_slice()).to_string());
    let reply = redis::run(&config.url, Command::new("EVAL").arg(PERMISSIONS_SCRIPT).arg(0).args(lists))?;
    let Reply::Array(numbers) = reply else { return Ok(Vec::new()) };
    let denied = (1..).zip(commands).filter(|(number, _)| numbers.contains(&Reply::Integer(*number)));
    Ok(denied.map(|(_, command)| command[0]).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_setting_that_can_lose_keys_gets_a_warning() {
        for (info, expected) in [
            ("maxmemory_policy:noeviction aof_enabled:1 role:master", &[][..]),
            ("maxmemory_policy:noeviction aof_enabled:1 role:slave cluster_enabled:1", &[]),
            ("maxmemory_policy:volatile-lru aof_enabled:0", &["volatile-lru", "appendonly yes"]),
            (
                "role:slave",
                &["can't check Redis's eviction", "can't check Redis's persistence", "is a replica"],
            ),
        ] {
            let warnings = warnings_of(&info.replace(' ', "\r\n"));
            assert_eq!(warnings.len(), expected.len(), "{warnings:?}");
            assert!(
                warnings.iter().zip(expected).all(|(warning, words)| warning.contains(words)),
                "{warnings:?}"
            );
        }
    }
}
