//! The `tarn` program.

fn main() -> std::process::ExitCode {
    tarn::main()
}
