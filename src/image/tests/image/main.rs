//! The program itself, in real namespaces. Its images hold no programs, so each container mounts the machine's `/usr`.

mod files;
mod node;
mod registry;
mod steps;
