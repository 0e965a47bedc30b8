//! The differential test: a replica that keylane fills from a real change stream equals its source.
