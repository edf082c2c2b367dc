//! The value of `--distribution`, such as `cyclic:block`, and the order of ranks that it gives.

use std::str::FromStr;

use derive_more::Display;

use crate::text::{excerpt, positive};

/// Each part is none where the text has `*` or nothing.
#[derive(Clone, Copy, Debug, Default, Display, PartialEq, Eq, Hash)]
#[display(
    "{}{}",
    [level(*nodes), level(*sockets), level(*cores)].join(":").trim_end_matches(":*"),
    pack.map_or("", |pack| if pack { ",Pack" } else { ",NoPack" })
)]
pub struct Distribution {
    pub nodes: Option<OverNodes>,
    pub sockets: Option<WithinNode>,
    pub cores: Option<WithinNode>,
    /// Whether a step fills each node before it uses the next.
    pub pack: Option<bool>,
}

fn level(level: Option<impl ToString>) -> String {
    level.map_or("*".into(), |level| level.to_string())
}

#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, Hash)]
#[display(rename_all = "lowercase")]
pub enum OverNodes {
    Block,
    Cyclic,
    /// This many ranks to each node in turn.
    #[display("plane={_0}")]
    Plane(u32),
    /// A list names each rank's node.
    Arbitrary,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum WithinNode {
    Block,
    /// Tasks take turns, and each task's CPUs stay together.
    Cyclic,
    /// The CPUs of one task take turns too.
    #[strum(serialize = "fcyclic")]
    FullCyclic,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{0:?} is not a distribution over nodes; write block, cyclic, plane=SIZE, arbitrary or *")]
    Nodes(String),
    #[error("{0:?} is not a distribution over sockets or cores; write block, cyclic, fcyclic or *")]
    WithinNode(String),
    #[error("{0:?} is neither Pack nor NoPack; write a distribution such as block:cyclic,Pack")]
    Pack(String),
}

impl Distribution {
    /// Each node's ranks, given how many tasks it has. The counts must add up to a `u32`.
    pub fn ranks(&self, tasks_per_node: &[u32]) -> Vec<Vec<u32>> {
        let turn = match self.nodes {
            Some(OverNodes::Cyclic) => 1,
            Some(OverNodes::Plane(size)) => size.max(1),
            Some(OverNodes::Block | OverNodes::Arbitrary) | None => u32::MAX,
        };
        let mut ranks = vec![Vec::new(); tasks_per_node.len()];
        let mut open: Vec<usize> = (0..ranks.len()).collect();
        let mut next = 0;
        while !open.is_empty() {
            open.retain(|node| {
                let left = tasks_per_node[*node] - ranks[*node].len() as u32;
                ranks[*node].extend(next..next + left.min(turn));
                next += left.min(turn);
                left > turn
            });
        }
        ranks
    }
}

impl FromStr for Distribution {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let text = text.trim().to_ascii_lowercase();
        let (levels, pack) = match text.split_once(',') {
            Some((levels, pack)) => (levels, Some(pack.trim())),
            None if text == "pack" || text == "nopack" => ("*", Some(text.as_str())),
            None => (text.as_str(), None),
        };
        let mut levels = levels.splitn(3, ':').map(str::trim);
        let nodes = match levels.next().unwrap_or_default() {
            "*" => None,
            "block" => Some(OverNodes::Block),
            "cyclic" => Some(OverNodes::Cyclic),
            "arbitrary" | "hostfile" => Some(OverNodes::Arbitrary),
            other => {
                let size = other.strip_prefix("plane=").and_then(positive);
                Some(OverNodes::Plane(size.ok_or_else(|| Error::Nodes(excerpt(other)))?))
            }
        };
        let mut within = || match levels.next() {
            None | Some("*") => Ok(None),
            Some(word) => word.parse().map(Some).map_err(|_| Error::WithinNode(excerpt(word))),
        };
        let pack = match pack {
            None => None,
            Some("pack") => Some(true),
            Some("nopack") => Some(false),
            Some(other) => return Err(Error::Pack(excerpt(other))),
        };
        Ok(Self { nodes, sockets: within()?, cores: within()?, pack })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_prints_as_it_was_written() {
        for text in ["block", "*", "plane=4", "cyclic:fcyclic", "*:*:block", "block:block:cyclic,NoPack", "arbitrary"] {
            assert_eq!(text.parse::<Distribution>().unwrap().to_string(), text);
        }
        assert_eq!(" Block:*,PACK".parse::<Distribution>().unwrap().to_string(), "block,Pack");
    }

    #[test]
    fn other_text_is_refused() {
        for text in ["", "plane", "plane=0", "fcyclic", "block:", "block:block:block:block", "block,tight"] {
            assert!(text.parse::<Distribution>().is_err(), "{text}");
        }
    }

    #[test]
    fn ranks_go_where_slurm_puts_them() {
        let ranks = |text: &str| text.parse::<Distribution>().unwrap().ranks(&[4, 3, 1]);
        assert_eq!(ranks("block"), [vec![0, 1, 2, 3], vec![4, 5, 6], vec![7]]);
        assert_eq!(ranks("cyclic"), [vec![0, 3, 5, 7], vec![1, 4, 6], vec![2]]);
        assert_eq!(ranks("plane=2"), [vec![0, 1, 5, 6], vec![2, 3, 7], vec![4]]);
    }
}
