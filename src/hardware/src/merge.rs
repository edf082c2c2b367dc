//! Joins what `nvidia-smi` says to what sysfs says.

use anyhow::{Result, bail};

use crate::{Gpu, GpuLink, GpuMatrix, IdSet, LinkSource, Topology, Vendor};

impl Topology {
    /// Takes the matrix's links, and its affinities for GPUs whose NUMA node sysfs does not give.
    ///
    /// The matrix has no PCI addresses, so its rows are paired with NVIDIA's GPUs in order of address. If sysfs shows
    /// none, they are added. After an error nothing has changed.
    pub fn add_gpu_matrix(&mut self, matrix: &GpuMatrix) -> Result<()> {
        let may_be_nvidia = |index: &usize| matches!(self.gpus[*index].vendor, Some(Vendor::NVIDIA) | None);
        let mut indices: Vec<usize> = (0..self.gpus.len()).filter(may_be_nvidia).collect();
        if indices.is_empty() {
            indices.extend((self.gpus.len()..).take(matrix.gpus.len()));
            self.gpus.resize(self.gpus.len() + indices.len(), Gpu::default());
        } else if indices.len() != matrix.gpus.len() {
            let counts =
                format!("the matrix has {} GPUs but sysfs has {} of NVIDIA's", matrix.gpus.len(), indices.len());
            bail!("{counts}; run nvidia-smi on that node, where it sees them all");
        }

        let mut misfits = Vec::new();
        for ((row, said), index) in (0..).zip(&matrix.gpus).zip(&indices) {
            let place = self.locate(&said.numa_nodes, &said.cpus);
            let gpu = &mut self.gpus[*index];
            gpu.vendor = Some(Vendor::NVIDIA);
            // Sysfs comes first, because the driver shows only the CPUs that its caller may use.
            match (place, gpu.numa_node) {
                (None, _) => misfits.push(row),
                (Some((Some(node), _)), Some(known)) if node != known => misfits.push(row),
                (Some((node, cpus)), None) if !cpus.is_empty() => (gpu.numa_node, gpu.nearby_cpus) = (node, cpus),
                _ => {}
            }
        }
        self.warnings.extend_from_slice(&matrix.warnings);
        if !misfits.is_empty() {
            self.warnings.push(format!(
                "the GPU matrix may be another node's: its affinities for GPU {} contradict sysfs, and are ignored",
                IdSet::from_iter(misfits)
            ));
        }

        self.gpu_links.retain(|pair| !pair.gpus.iter().all(|gpu| indices.contains(gpu)));
        self.gpu_links.extend(matrix.links.iter().filter_map(|&GpuLink { gpus: [one, other], link }| {
            Some(GpuLink { gpus: [*indices.get(one)?, *indices.get(other)?], link })
        }));
        self.gpu_links.sort_by_key(|pair| pair.gpus);
        self.gpu_link_source = LinkSource::Matrix;
        Ok(())
    }
}
