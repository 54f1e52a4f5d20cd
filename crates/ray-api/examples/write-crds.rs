//! Writes the CRDs into the folder given as the only argument.

use std::error::Error;
use std::fs;
use std::path::PathBuf;

fn main() -> Result<(), Box<dyn Error>> {
    let folder = PathBuf::from(std::env::args_os().nth(1).ok_or("usage: write-crds FOLDER")?);
    fs::create_dir_all(&folder)?;
    for (name, contents) in ray_api::crd::files()? {
        fs::write(folder.join(name), contents)?;
    }
    Ok(())
}
