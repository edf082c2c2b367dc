//! Mail: the site's settings, and what a job asks for.

use serde::Deserialize;

/// The `mail` section of the settings.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct MailSettings {}
