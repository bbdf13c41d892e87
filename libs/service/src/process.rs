//! The frame of a program: logs, the runtime and the exit code.

use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::filter::LevelFilter;

use crate::LogArgs;

/// A commit is mostly small allocations, which glibc's allocator is slow at across threads.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Query planning recurses over the statement.
const STACK_BYTES: usize = 32 << 20;
/// How long file system calls that are still running get at exit.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);

/// Runs a program's work, and reports its failure on stderr. Logs are at `level` unless a flag says otherwise.
pub fn run(log: &LogArgs, level: &str, work: impl Future<Output = anyhow::Result<()>>) -> ExitCode {
    let result = start_logs(log.log_level.as_deref().unwrap_or(level)).and_then(|()| {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(STACK_BYTES).build()?;
        let result = runtime.block_on(work);
        runtime.shutdown_timeout(EXIT_TIMEOUT);
        result
    });
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn start_logs(filter: &str) -> anyhow::Result<()> {
    let invalid = || format!("--log-level {filter:?} is not valid");
    // To the filter, a mistyped level is the name of a module, and would turn all logs off.
    for directive in filter.split(',').filter(|directive| !directive.contains('=')) {
        directive.parse::<LevelFilter>().with_context(invalid)?;
    }
    let filter = EnvFilter::try_new(filter).with_context(invalid)?;
    let colors = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).with_ansi(colors).init();
    Ok(())
}
