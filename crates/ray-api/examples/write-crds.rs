//! Writes the CRDs into the folder given as the only argument.

use std::error::Error;
use std::fs;
use std::path::PathBuf;

use ray_api::crd;

fn main() -> Result<(), Box<dyn Error>> {
    let folder = PathBuf::from(std::env::args_os().nth(1).ok_or("usage: write-crds FOLDER")?);
    // `kubectl apply -f` passes over a folder within the one that it is given, and so leaves KubeRay's CRDs of jobs
    // and services alone.
    for (folder, files) in [
        (folder.join("rayjob"), crd::job_files()?),
        (folder.join("rayservice"), crd::service_files()?),
        (folder, crd::files()?),
    ] {
        fs::create_dir_all(&folder)?;
        for (name, contents) in files {
            fs::write(folder.join(name), contents)?;
        }
    }
    Ok(())
}
