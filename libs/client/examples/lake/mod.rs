//! What the examples share: their first argument, and how they end.

use std::process::ExitCode;

use tarn_client::Client;

pub(crate) type Outcome = Result<(), Box<dyn std::error::Error>>;

/// Connects to the address in the first argument, and runs an example with the other arguments. For a cluster without
/// a proxy, the address is `CATALOG,COORDINATOR,COMPACTION`.
pub(crate) async fn run(usage: &str, example: impl AsyncFnOnce(Client, &[String]) -> Outcome) -> ExitCode {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let outcome = async {
        let (address, rest) = arguments.split_first().ok_or(format!("usage: {usage}"))?;
        let client = match Vec::from_iter(address.split(','))[..] {
            [catalog, coordinator, compaction] => {
                Client::builder(catalog).coordinator(coordinator).compaction(compaction).connect().await?
            }
            _ => Client::connect(address).await?,
        };
        example(client, rest).await
    };
    match outcome.await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
