//! Runs libFuzzer on the target that `FUZZ_TARGET` names, after putting its samples in the folder `FUZZ_CORPUS`.

#![no_main]

use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs};

use tarn_fuzz::Target;

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    tarn_fuzz::target(&env::var("FUZZ_TARGET").unwrap_or_default()).expect("FUZZ_TARGET should name a target")
});

fn write_samples() {
    let folder = PathBuf::from(env::var_os("FUZZ_CORPUS").expect("FUZZ_CORPUS should name a folder"));
    fs::create_dir_all(&folder).unwrap();
    for (number, sample) in (TARGET.samples)().iter().enumerate() {
        fs::write(folder.join(format!("sample-{number}")), sample).unwrap();
    }
}

libfuzzer_sys::fuzz_target!(init: write_samples(), |bytes: &[u8]| {
    (TARGET.check)(bytes);
});
