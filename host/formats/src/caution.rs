//! Settings of a source that the messages show to be unsafe.

use std::collections::BTreeSet;

use parking_lot::Mutex;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Caution {
    MaxwellNeedsPositions,
    MaxwellWithoutServerId,
    NoBytePositions,
    NoGtids,
    LsnAsVersion,
    ReplicaIdentity,
    ToastLostInKeyChange,
    NullAsDefault,
}

impl Caution {
    /// What is wrong, and the cure.
    pub fn text(self) -> &'static str {
        match self {
            Self::MaxwellNeedsPositions => {
                "Maxwell has no position unless it runs with output_binlog_position=true and output_xoffset=true, and a \
                 record without one is held. Otherwise use `version: [offset]`"
            }
            Self::MaxwellWithoutServerId => {
                "Maxwell's messages don't name their server, so after a failover some changes may be held. Run Maxwell \
                 with output_server_id=true"
            }
            Self::NoBytePositions => {
                "the source's positions have no byte, as is the default from MariaDB 11.4, so changes that the \
                 connector sends twice may be held. Set binlog_legacy_event_pos=ON on the source"
            }
            Self::NoGtids => {
                "the source has no GTIDs, so its positions go back if the connector moves to another replica or the \
                 binary log is reset, and changes may then be held. Set gtid_mode=ON on the source"
            }
            Self::LsnAsVersion => {
                "PostgreSQL's LSN is not commit order, so as a version it can drop an insert that waited for a delete. \
                 Use `version: [offset]`, or the format `debezium` with `source.position`"
            }
            Self::ReplicaIdentity => {
                "the pipeline reads columns outside the source table's primary key, and PostgreSQL doesn't log their old \
                 values. The filter lets every delete through, and a change whose key needs them is held. Set REPLICA \
                 IDENTITY FULL on the source table"
            }
            Self::ToastLostInKeyChange => {
                "a row's primary key has changed, and the connector did not send its large, TOASTed values, so the new \
                 row lacks them. Set REPLICA IDENTITY FULL on the source table, and snapshot that row again"
            }
            Self::NullAsDefault => {
                "a column that may be NULL has a default, and Kafka Connect sends its NULL as that default. Make sure \
                 that the connector has value.converter.replace.null.with.default=false"
            }
        }
    }
}

/// Those that a decoder has met. Each is logged once.
#[derive(Default)]
pub(crate) struct Cautions(Mutex<BTreeSet<Caution>>);

impl Cautions {
    pub fn raise(&self, caution: Caution) {
        if self.0.lock().insert(caution) {
            tracing::warn!("{}", caution.text());
        }
    }

    pub fn raised(&self) -> Vec<Caution> {
        self.0.lock().iter().copied().collect()
    }
}
