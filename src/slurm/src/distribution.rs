//! The forms of `--distribution`.
