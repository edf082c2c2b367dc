//! End-to-end tests: real kubelets, the installed chart and its RBAC, and jobs applied with a user's rights.

mod arrays;
mod controller;
mod endings;
mod faults;
mod pods;
mod preemption;
mod validation;
mod waiting;
