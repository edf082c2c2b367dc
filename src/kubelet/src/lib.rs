//! A model of how the kubelet admits a pod.
