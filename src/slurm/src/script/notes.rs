//! Warnings about a script.

use crate::options::{Origin, Warning};

/// Warns once of each kind of damage, at the first line that has it.
pub struct Notes<'a> {
    warnings: &'a mut Vec<Warning>,
    said: Vec<&'static str>,
}

impl<'a> Notes<'a> {
    pub fn new(warnings: &'a mut Vec<Warning>) -> Self {
        Self { warnings, said: Vec::new() }
    }

    pub fn once(&mut self, origin: &Origin, text: &'static str) {
        if !self.said.contains(&text) {
            self.said.push(text);
            self.warnings.push(Warning::new(origin, text));
        }
    }
}
