//! One GPU, as the driver knows it.

use super::driver::File;

#[derive(Clone, Debug, Default)]
pub struct Card {
    /// Its PCI address. Empty for a GPU that is known only from the output of `nvidia-smi topo -m`.
    pub address: String,
    pub is_nvidia: bool,
    pub uuid: Option<String>,
    pub model: Option<String>,
    /// The N of `/dev/nvidiaN`, which need not be its index.
    pub minor: Option<u32>,
    /// Its name under `/dev/dri`, such as `card1`.
    pub drm_name: Option<String>,
    /// The UUIDs of its instances, if it is in MIG mode.
    pub mig: Option<Vec<String>>,
    pub device_file: Option<File>,
    pub problem: Option<String>,
}
