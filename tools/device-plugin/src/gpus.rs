//! The stand-in GPUs. They are linked as `tools/node/fake-hardware` describes them.

use std::cmp::Reverse;

use anyhow::{Result, ensure};

use crate::messages::{Choice, Device, NumaNode, Topology};

const MOST: usize = 16;

#[derive(Clone)]
pub struct Gpus {
    numa_ids: Vec<i64>,
}

fn name(index: usize) -> String {
    format!("gpu-{index}")
}

impl Gpus {
    pub fn new(numa_ids: Vec<i64>) -> Result<Self> {
        ensure!(numa_ids.len() <= MOST, "there can be at most {MOST} GPUs");
        Ok(Self { numa_ids })
    }

    pub fn devices(&self) -> Vec<Device> {
        let device = |(index, &id)| Device {
            id: name(index),
            health: "Healthy".into(),
            topology: Some(Topology { nodes: vec![NumaNode { id }] }),
        };
        self.numa_ids.iter().enumerate().map(device).collect()
    }

    /// The best linked set, and of equals the lowest.
    pub fn prefer(&self, choice: &Choice) -> Vec<String> {
        let all = 0..self.numa_ids.len();
        let mask =
            |ids: &[String]| all.clone().filter(|&gpu| ids.contains(&name(gpu))).map(|gpu| 1u32 << gpu).sum::<u32>();
        let members = |set: u32| all.clone().filter(move |gpu| set >> gpu & 1 == 1);
        let score = |&set: &u32| {
            let pairs = members(set).flat_map(|one| members(set).map(move |other| (one, other)));
            Reverse(pairs.map(|(one, other)| self.link(one, other)).sum::<u32>())
        };
        let (available, required) = (mask(&choice.available), mask(&choice.required));
        let sets = (0..=available).filter(|set| set & !available == 0 && set & required == required);
        let best = sets.filter(|set| set.count_ones().cast_signed() == choice.size).min_by_key(score);
        members(best.unwrap_or(0)).map(name).collect()
    }

    fn link(&self, one: usize, other: usize) -> u32 {
        match (self.numa_ids[one] == self.numa_ids[other], one / 2 == other / 2) {
            (true, true) => 300,
            (true, false) => 20,
            (false, _) => 10,
        }
    }
}
