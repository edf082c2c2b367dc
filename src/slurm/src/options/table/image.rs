//! The options for the image that a job or a step runs in.

use super::section::{Scope, Section, section};
use crate::options::definition::{option, refused};
use crate::options::values;

#[rustfmt::skip]
pub const IMAGE: Section = section("The image", Scope::Job, &[
    option("container-image", "The image to run in").exact().takes("IMAGE", values::image).field("image"),
    option("container", "The same as --container-image")
        .takes("IMAGE", values::image).variable("CONTAINER").field("image"),
    option("container-workdir", "The same as --chdir").exact().takes("DIRECTORY", values::text).key("workingDir"),
    refused("container-mounts", "the site sets the mounts; add others to spec.mounts after hpcq convert").exact()
        .takes_text(),
]);
