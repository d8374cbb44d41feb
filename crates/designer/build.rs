//! Lists the project's examples, so that the designer can hold them all.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let folder = |variable: &str| PathBuf::from(env::var_os(variable).expect("Cargo sets it"));
    let examples = folder("CARGO_MANIFEST_DIR").join("../../examples");
    println!("cargo::rerun-if-changed={}", examples.display());
    let mut entries = Vec::new();
    list(&examples, "", &mut entries)?;
    entries.sort();
    fs::write(folder("OUT_DIR").join("examples.rs"), format!("&[{}]", entries.concat()))
}

/// Leaves out hidden files, and the folders that running an example writes to.
fn list(folder: &Path, prefix: &str, entries: &mut Vec<String>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        match path.file_name().unwrap_or_default().to_string_lossy() {
            name if name.starts_with('.') || name == "out" => {}
            name if path.is_dir() => list(&path, &format!("{prefix}{name}/"), entries)?,
            name => entries.push(format!("({:?}, include_bytes!({path:?})),\n", format!("{prefix}{name}"))),
        }
    }
    Ok(())
}
