//! Generates Rust for the stored messages and those that they are made of. protox parses, so no `protoc` is needed.

use std::error::Error;

const ROOT: &str = "../../proto";
const FILES: [&str; 4] = [
    "tarn/lake/v1/file.proto",
    "tarn/lake/v1/filter.proto",
    "tarn/lake/v1/lake.proto",
    "tarn/storage/v1/storage.proto",
];

fn main() -> Result<(), Box<dyn Error>> {
    for file in FILES {
        println!("cargo::rerun-if-changed={ROOT}/{file}");
    }
    prost_build::Config::new()
        // Ordered maps encode the same way every time, which hashed records need.
        .btree_map(["."])
        .include_file("packages.rs")
        .compile_fds(protox::compile(FILES, [ROOT])?)?;
    Ok(())
}
