//! The options of `hpcq user add`.

use std::path::PathBuf;

use anyhow::Context;
use hpcq_api::size_bytes;

use crate::admin::cluster::Installation;

#[derive(clap::Args)]
pub struct Add {
    /// The login name
    pub name: String,
    /// The user's namespace; by default the login name, in lower case and with hyphens
    #[arg(short, long)]
    pub namespace: Option<String>,
    /// The name that Kubernetes knows the user by, such as oidc:user-a; by default the login name. May be repeated
    #[arg(long, value_name = "NAME", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub subject: Vec<String>,
    /// Add the user to this Account. May be repeated
    #[arg(short = 'A', long)]
    pub account: Vec<String>,
    /// The uid; with it, the system's directory is not asked
    #[arg(long)]
    pub uid: Option<String>,
    /// The primary group's id; with --uid, by default the same number
    #[arg(long)]
    pub gid: Option<String>,
    /// The groups, such as chem=2001,2002
    #[arg(long, value_name = "LIST")]
    pub groups: Option<String>,
    /// Read the uid and groups of an existing user from the directory again
    #[arg(long, conflicts_with = "uid")]
    pub refresh: bool,
    /// The home directory in jobs
    #[arg(long, value_name = "PATH")]
    pub home: Option<String>,
    /// Where the user's mail goes
    #[arg(long, value_name = "ADDRESS")]
    pub mail: Option<String>,
    /// This user's limit on container disk, such as 100Gi
    #[arg(long, value_name = "SIZE")]
    pub container_disk: Option<String>,
    /// This user's size for a claim, such as home=16Gi. May be repeated
    #[arg(long, value_name = "CLAIM=SIZE", value_parser = claim_size)]
    pub size: Vec<(String, String)>,
    /// The most that all claims in the namespace may ask for together, the site's included
    #[arg(long, value_name = "SIZE")]
    pub storage_quota: Option<String>,
    /// Take over a namespace that holds other workloads, or a claim that hpcq did not make
    #[arg(long)]
    pub adopt: bool,
    /// Accept a uid that another user has
    #[arg(long)]
    pub share_uid: bool,
    /// Print the manifests, and change nothing
    #[arg(long, visible_alias = "dry-run")]
    pub print: bool,
    /// With --print: take the site's mounts from this file of chart values, and read no cluster
    #[arg(long, value_name = "FILE", requires = "print", conflicts_with = "account")]
    pub values: Option<PathBuf>,
    #[command(flatten)]
    pub installation: Installation,
}

fn claim_size(text: &str) -> anyhow::Result<(String, String)> {
    let (claim, size) = text.split_once('=').context("expected a claim's name and a size, such as home=16Gi")?;
    size_bytes(claim, &Some(size.to_owned()))?;
    Ok((claim.into(), size.into()))
}
