//! Consumer groups: their protocols, static members and lost offsets.
