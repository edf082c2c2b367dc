//! What an ordinary user cannot do.
