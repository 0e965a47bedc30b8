//! The host's side of the interface `redis`. Commands go only to a server among the contract's needs, and only while the
//! plugin may reach its target.

mod servers;

use keylane_core::{Cause, Failure};
use keylane_redis_client::{Part, Pipeline, Reply};

pub use self::servers::RedisSettings;
pub(crate) use self::servers::{ConfiguredUrls, Servers};
use crate::bindings::{redis, types};
use crate::sandbox::Sandbox;

impl redis::Host for Sandbox {
    async fn send(
        &mut self,
        url: String,
        commands: Vec<Vec<redis::Argument>>,
    ) -> Result<Vec<Vec<redis::Part>>, types::Failure> {
        match self.send_to_redis(&url, commands).await {
            Ok(replies) => {
                Ok(replies.into_iter().map(|reply| reply.into_iter().map(part).collect()).collect())
            }
            Err(failure) => {
                if failure.cause == Cause::PluginBrokeContract {
                    self.outbound.violation.get_or_insert(failure.clone());
                }
                Err(self.checked_statuses.give(failure))
            }
        }
    }

    fn failure_of(&mut self, error: String) -> types::Failure {
        keylane_redis_client::failure_of(&error).into()
    }
}

impl Sandbox {
    async fn send_to_redis(
        &mut self,
        url: &str,
        commands: Vec<Vec<redis::Argument>>,
    ) -> Result<Vec<Reply>, Failure> {
        let Some((deadline, _)) = self.outbound.deadline() else {
            let message =
                "the plugin calls Redis, but only an external plugin's `write` and its check may do that";
            return Err(Failure::new(Cause::PluginBrokeContract, message));
        };
        let commands = commands.into_iter().map(|command| command.into_iter().map(bytes).collect());
        self.redis.send(url, &Pipeline::new(commands.collect())?, deadline).await
    }
}

fn bytes(argument: redis::Argument) -> Vec<u8> {
    match argument {
        redis::Argument::Text(text) => text.into_bytes(),
        redis::Argument::Bytes(bytes) => bytes,
    }
}

fn part(part: Part) -> redis::Part {
    match part {
        Part::Nil => redis::Part::Nil,
        Part::Integer(number) => redis::Part::Integer(number),
        Part::Bytes(bytes) => String::from_utf8(bytes)
            .map_or_else(|error| redis::Part::Bytes(error.into_bytes()), redis::Part::Text),
        Part::Error(error) => redis::Part::Error(error),
        Part::Array(count) => redis::Part::Array(count),
    }
}
