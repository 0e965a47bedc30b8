//! Many held records: counting, selecting and showing them, and advice that a shell can run.
