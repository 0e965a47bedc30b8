//! The meaning of a server's error replies.

use keylane_core::text::clip;
use keylane_core::{Cause, Failure};

/// How much of an error goes into a message.
const QUOTED_BYTES: usize = 300;

/// The codes of a server that is down, busy, read-only, full or moving its keys.
const UNAVAILABLE: [&str; 11] = [
    "ASK",
    "BUSY",
    "CLUSTERDOWN",
    "LOADING",
    "MASTERDOWN",
    "MISCONF",
    "MOVED",
    "NOREPLICAS",
    "OOM",
    "READONLY",
    "TRYAGAIN",
];

const DENIED: [&str; 4] = ["DENIED", "NOAUTH", "NOPERM", "WRONGPASS"];

/// How the errors start that have only the code `ERR`.
const UNCODED: [(&str, Cause); 13] = [
    ("max number of clients", Cause::RedisUnavailable),
    ("max requests limit", Cause::RedisUnavailable),
    ("script attempted to access a non local key", Cause::RedisUnavailable),
    ("script attempted to access keys while cluster is down", Cause::RedisUnavailable),
    ("script attempted to execute a write command while the cluster is down", Cause::RedisUnavailable),
    ("script killed", Cause::RedisUnavailable),
    ("acl failure", Cause::RedisAccessDenied),
    ("the user executing the script", Cause::RedisAccessDenied),
    ("invalid password", Cause::RedisAccessDenied),
    ("auth ", Cause::RedisAccessDenied),
    ("unknown command", Cause::RedisMisconfigured),
    ("unknown redis command", Cause::RedisMisconfigured),
    ("db index is out of range", Cause::RedisMisconfigured),
];

/// What usually follows from `error`. An error that says nothing about the server is the record's.
pub fn failure_of(error: &str) -> Failure {
    let code = code_of(error);
    let text = without_script_prefix(error).trim_start_matches("ERR ").to_ascii_lowercase();
    let cause = match UNCODED.iter().find(|(start, _)| text.starts_with(start)) {
        _ if UNAVAILABLE.contains(&code) => Cause::RedisUnavailable,
        _ if DENIED.contains(&code) => Cause::RedisAccessDenied,
        Some((_, cause)) => cause.clone(),
        None => Cause::PluginRejectedRecord,
    };
    // After these words, the server quotes the arguments of a command that it doesn't know, such as AUTH.
    let error = error.split(", with args beginning").next().unwrap_or_default();
    Failure::new(cause, format!("Redis answered: {}", clip(error.trim_end_matches('.'), QUOTED_BYTES)))
}

/// The first word of the error, such as `OOM`.
pub(crate) fn code_of(error: &str) -> &str {
    without_script_prefix(error).split(' ').next().unwrap_or_default()
}

/// Redis 6 puts the place in the script before the error of a script's command: `… @user_script: 1: -OOM …`.
fn without_script_prefix(error: &str) -> &str {
    let is_prefixed = error.starts_with("@user_script") || error.starts_with("ERR Error running script");
    let after = error.rsplit_once("@user_script").filter(|_| is_prefixed).map(|(_, after)| after);
    after.map_or(error, |after| after.trim_start_matches(|c: char| c.is_ascii_digit() || ": -".contains(c)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_start_of_an_error_decides_its_cause() {
        for (error, cause) in [
            ("OOM command not allowed when used memory > 'maxmemory'.", Cause::RedisUnavailable),
            (
                "READONLY You can't write against a read only replica. script: 1a, on @user_script:9.",
                Cause::RedisUnavailable,
            ),
            ("@user_script: 12: -MISCONF Errors writing to the AOF file", Cause::RedisUnavailable),
            (
                "ERR Error running script (call to f_1): @user_script:1: @user_script: 1: -OOM x",
                Cause::RedisUnavailable,
            ),
            ("ERR max number of clients reached", Cause::RedisUnavailable),
            ("NOPERM No permissions to access a key", Cause::RedisAccessDenied),
            (
                "ERR ACL failure in script: User a has no permissions to run the 'set' command",
                Cause::RedisAccessDenied,
            ),
            ("ERR AUTH <password> called without any password configured", Cause::RedisAccessDenied),
            ("ERR unknown command 'EVAL'", Cause::RedisMisconfigured),
            (
                "WRONGTYPE Operation against a key holding the wrong kind of value",
                Cause::PluginRejectedRecord,
            ),
            ("BUSYKEY Target key name already exists.", Cause::PluginRejectedRecord),
            ("ERR no such key: -OOM unknown command", Cause::PluginRejectedRecord),
            ("", Cause::PluginRejectedRecord),
        ] {
            assert_eq!(failure_of(error).cause, cause, "{error}");
        }
    }

    #[test]
    fn the_arguments_of_an_unknown_command_are_left_out() {
        let failure = failure_of("ERR unknown command 'AUTH', with args beginning with: 'hunter2' ");
        assert_eq!(failure.message, "Redis answered: ERR unknown command 'AUTH'");
    }
}
