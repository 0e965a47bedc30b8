//! Values of every column type: stored exactly, or held.
