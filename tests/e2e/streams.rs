//! Order and identity in change streams.
