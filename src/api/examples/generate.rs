//! Writes the CRDs and the field reference.

use std::fs;
use std::path::Path;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    for (path, text) in hpcq_api::generated::files()? {
        let file = root.join(&path);
        fs::create_dir_all(file.parent().unwrap_or(&root))?;
        fs::write(file, text)?;
        println!("wrote {}", path.display());
    }
    Ok(())
}
