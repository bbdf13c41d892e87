//! Generates Rust for the services in `proto/`. protox does the parsing, so no `protoc` is needed.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use prost::Message;

const ROOT: &str = "../../../proto";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={ROOT}");
    let mut files = Vec::new();
    collect(Path::new(ROOT), &mut files)?;
    files.sort();

    let mut descriptors = protox::compile(files, [ROOT])?;
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("descriptors.bin"), descriptors.encode_to_vec())?;
    // The other files are there for reflection alone.
    descriptors.file.retain(|file| file.package().starts_with("tarn."));
    tonic_prost_build::configure()
        // Ordered maps encode the same way every time, which signed messages need.
        .btree_map(".")
        .boxed(".tarn.query.v1.Ticket.source.read")
        .boxed(".tarn.query.v1.Ticket.source.metadata")
        .boxed(".tarn.query.v1.PlanNode.kind.scan")
        .extern_path(".tarn.lake", "::tarn_records::lake")
        .extern_path(".tarn.storage", "::tarn_records::storage")
        .build_transport(false)
        .include_file("packages.rs")
        .compile_fds(descriptors)?;
    Ok(())
}

fn collect(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            collect(&path, files)?;
        } else if path.extension().is_some_and(|extension| extension == "proto") {
            files.push(path);
        }
    }
    Ok(())
}
