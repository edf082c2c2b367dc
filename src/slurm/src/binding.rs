//! The forms of `--cpu-bind` and `--gpu-bind`.
