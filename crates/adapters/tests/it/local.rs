//! A plain git repository as a forge.

use std::process::Command;

use lightsout_adapters::local::LocalForge;
use lightsout_testkit::conformance;

#[test]
fn it_serves_a_repository() {
    let folder = tempfile::tempdir().unwrap();
    let mut init = Command::new("git");
    init.args(["init", "--quiet", "--bare", "--initial-branch=trunk"]).arg(folder.path());
    assert!(init.status().unwrap().success());
    conformance::repository(&LocalForge, folder.path().to_str().unwrap());
}
