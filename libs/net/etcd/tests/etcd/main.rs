//! The ref store against a real etcd.

#[path = "../../../../lake/store/tests/store/contract.rs"]
mod contract;

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tarn_etcd::EtcdRefStore;
use tarn_store::RefStore;

const ETCD: &str = "../../../.tools/servers/bin/etcd";

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

#[tokio::test]
async fn etcd_meets_the_contract_and_keeps_prefixes_apart() {
    let folder = tempfile::tempdir().unwrap();
    let [client, peer] =
        [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap()).map(|free| free.local_addr().unwrap());
    let mut command = Command::new(ETCD);
    command.arg("--data-dir").arg(folder.path()).stderr(Stdio::null());
    command.args(["listen", "advertise"].map(|verb| format!("--{verb}-client-urls=http://{client}")));
    command.args(["listen", "initial-advertise"].map(|verb| format!("--{verb}-peer-urls=http://{peer}")));
    command.arg(format!("--initial-cluster=default=http://{peer}"));
    let _server = Server(command.spawn().expect("`make tools` installs etcd"));

    let connect =
        async |prefix| EtcdRefStore::connect(&[format!("http://{client}")], prefix, &Default::default()).await.unwrap();
    let deadline = Instant::now() + Duration::from_secs(60);
    while TcpStream::connect(client).is_err() || connect("/lake").await.get("a").await.is_err() {
        assert!(Instant::now() < deadline, "etcd did not start");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    contract::check_contract(Arc::new(connect("/lake").await)).await;
    assert_eq!(connect("/lak").await.get("e/a").await.unwrap(), None);
    assert!(connect("/lake/").await.get("a").await.unwrap().is_some());
}
