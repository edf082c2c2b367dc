//! The NodeReport kind.
