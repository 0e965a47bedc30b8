//! The commands that a plugin may send, and the hash slot that each one belongs to.
//!
//! Connections are shared, so no command may block one or leave any state in it. Nor may a command administer the
//! server, or read its settings, which have passwords.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::LazyLock;

use keylane_core::text::quote;
use keylane_core::{Cause, Failure};
use keylane_syntax::redis::slot_of;

use crate::resp::Command;

const MAX_COMMANDS: usize = 100_000;
const MAX_PIPELINE_BYTES: usize = 128 << 20;

/// The allowed commands, by the index of their first key. Those under 0 have none.
const ALLOWED: [(usize, &str); 4] = [
    (0, "ECHO INFO PING PUBLISH TIME"),
    (
        1,
        "APPEND BITCOUNT BITFIELD BITFIELD_RO BITPOS DECR DECRBY DEL DELEX DELIFEQ DUMP EXISTS EXPIRE EXPIREAT EXPIRETIME \
         GEOADD GEODIST GEOHASH GEOPOS GEOSEARCH GEOSEARCHSTORE GET GETBIT GETDEL GETEX GETRANGE GETSET HDEL HEXISTS \
         HEXPIRE HEXPIREAT HEXPIRETIME HGET HGETALL HGETDEL HGETEX HINCRBY HINCRBYFLOAT HKEYS HLEN HMGET HMSET HPERSIST \
         HPEXPIRE HPEXPIREAT HPEXPIRETIME HPTTL HRANDFIELD HSCAN HSET HSETEX HSETNX HSTRLEN HTTL HVALS INCR INCRBY \
         INCRBYFLOAT LCS LINDEX LINSERT LLEN LMOVE LPOP LPOS LPUSH LPUSHX LRANGE LREM LSET LTRIM MGET MSET MSETNX PERSIST \
         PEXPIRE PEXPIREAT PEXPIRETIME PFADD PFCOUNT PFMERGE PSETEX PTTL RENAME RENAMENX RPOP RPOPLPUSH RPUSH RPUSHX SADD \
         SCARD SDIFF SDIFFSTORE SET SETBIT SETEX SETNX SETRANGE SINTER SINTERSTORE SISMEMBER SMEMBERS SMISMEMBER SMOVE \
         SORT SORT_RO SPOP SPUBLISH SRANDMEMBER SREM SSCAN STRLEN SUNION SUNIONSTORE TOUCH TTL TYPE UNLINK VADD VCARD VREM \
         VSETATTR VSIM XACK XADD XDEL XLEN XRANGE XREVRANGE XTRIM ZADD ZCARD ZCOUNT ZDIFFSTORE ZINCRBY ZINTERSTORE \
         ZLEXCOUNT ZMSCORE ZPOPMAX ZPOPMIN ZRANDMEMBER ZRANGE ZRANGEBYLEX ZRANGEBYSCORE ZRANGESTORE ZRANK ZREM \
         ZREMRANGEBYLEX ZREMRANGEBYRANK ZREMRANGEBYSCORE ZREVRANGE ZREVRANGEBYLEX ZREVRANGEBYSCORE ZREVRANK ZSCAN ZSCORE \
         ZUNIONSTORE",
    ),
    (2, "BITOP LMPOP SINTERCARD ZDIFF ZINTER ZINTERCARD ZMPOP ZUNION"),
    (3, "EVAL EVAL_RO EVALSHA EVALSHA_RO FCALL FCALL_RO"),
];

/// The modules for JSON, time series and sketches. Their commands start with a key.
const ALLOWED_MODULES: [&str; 7] = ["BF", "CF", "CMS", "JSON", "TDIGEST", "TOPK", "TS"];

/// Commands that have been checked.
pub struct Pipeline {
    pub(crate) commands: Vec<Command>,
    pub(crate) units: Vec<Unit>,
}

/// What goes to one node as a whole: a command, or a transaction from its MULTI to its EXEC.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Unit {
    pub commands: Range<usize>,
    /// `None` if no command has a key.
    pub slot: Option<u16>,
}

impl Pipeline {
    pub fn new(commands: Vec<Command>) -> Result<Self, Failure> {
        let bytes: usize = commands.iter().flatten().map(Vec::len).sum();
        if commands.len() > MAX_COMMANDS || bytes > MAX_PIPELINE_BYTES {
            let limit = format!("{MAX_COMMANDS} commands or {} MiB", MAX_PIPELINE_BYTES >> 20);
            return Err(Failure::new(
                Cause::PluginRejectedRecord,
                format!("a request to Redis has more than {limit}"),
            ));
        }
        let units = units_of(&commands).map_err(|fault| {
            Failure::new(Cause::PluginBrokeContract, format!("the plugin sends Redis {fault}"))
        })?;
        Ok(Self { commands, units })
    }

    pub fn commands(&self) -> &[Command] {
        &self.commands
    }
}

fn units_of(commands: &[Command]) -> Result<Vec<Unit>, String> {
    let mut units = Vec::with_capacity(commands.len());
    let mut transaction: Option<Unit> = None;
    for (index, command) in commands.iter().enumerate() {
        let name = String::from_utf8_lossy(command.first().ok_or("an empty command")?).to_ascii_uppercase();
        match (name.as_str(), &mut transaction) {
            ("MULTI", None) if command.len() == 1 => {
                transaction = Some(Unit { commands: index..index, slot: None })
            }
            ("EXEC", Some(open)) if command.len() == 1 => {
                open.commands.end = index + 1;
                units.extend(transaction.take());
            }
            ("MULTI" | "EXEC", _) => return Err(format!("a {name} that is out of place, or has arguments")),
            (_, Some(open)) => open.slot = open.slot.or(slot(&name, command)?),
            (_, None) => units.push(Unit { commands: index..index + 1, slot: slot(&name, command)? }),
        }
    }
    match transaction {
        Some(_) => Err("a MULTI with no EXEC in the same request".into()),
        None => Ok(units),
    }
}

fn slot(name: &str, command: &Command) -> Result<Option<u16>, String> {
    let is_of_module = name.split_once('.').is_some_and(|(module, _)| ALLOWED_MODULES.contains(&module));
    let first_key = FIRST_KEYS.get(name).copied().or(is_of_module.then_some(1)).ok_or_else(|| {
        format!("the command {}, but only commands on keys that don't block are allowed", quote(name))
    })?;
    // A script without keys gets the slot of its first argument. Any node can run it.
    Ok(command.get(first_key).filter(|_| first_key > 0).map(|key| slot_of(key)))
}

static FIRST_KEYS: LazyLock<HashMap<&str, usize>> = LazyLock::new(|| {
    ALLOWED.iter().flat_map(|(index, names)| names.split_whitespace().map(|name| (name, *index))).collect()
});

#[cfg(test)]
mod tests {
    use super::*;

    fn units(text: &str) -> Result<Vec<Unit>, String> {
        let words = |command: &str| command.split_whitespace().map(Vec::from).collect();
        units_of(&Vec::from_iter(text.split(';').map(words)))
    }

    #[test]
    fn a_command_or_a_transaction_goes_to_the_slot_of_its_first_key() {
        let unit =
            |commands, key: Option<&str>| Unit { commands, slot: key.map(|key| slot_of(key.as_bytes())) };
        assert_eq!(
            units(
                "set a 1; INFO x; multi; PING; HSET b f v; DEL c; exec; EVALSHA 1f 1 d; json.set e $ 1; GET"
            )
            .unwrap(),
            [
                unit(0..1, Some("a")),
                unit(1..2, None),
                unit(2..7, Some("b")),
                unit(7..8, Some("d")),
                unit(8..9, Some("e")),
                unit(9..10, None)
            ]
        );
    }

    #[test]
    fn nothing_can_spoil_a_connection_or_administer_the_server() {
        for text in [
            "SELECT 1",
            "AUTH p",
            "HELLO 3",
            "RESET",
            "QUIT",
            "CLIENT REPLY OFF",
            "SUBSCRIBE c",
            "MONITOR",
            "WATCH k",
            "BLPOP k 0",
            "XREAD BLOCK 0 STREAMS k $",
            "WAIT 1 0",
            "CONFIG GET *",
            "ACL LIST",
            "FLUSHALL",
            "FLUSHDB",
            "SCRIPT FLUSH",
            "KEYS *",
            "SHUTDOWN",
            "REPLICAOF h 1",
            "MIGRATE h 1 k 0 1",
            "MOVE k 1",
            "FT.DROPINDEX i",
            "",
            "MULTI; SET a 1",
            "EXEC",
            "MULTI; MULTI; EXEC",
            "MULTI; EXEC x",
            "MULTI; SET a 1; SELECT 1; EXEC",
        ] {
            assert!(units(text).is_err(), "{text}");
        }
    }
}
