//! Cores and GPUs on real kubelets.
