//! The model after very many jobs.
