use std::path::Path;

use lightsout_adapters::process::{ProcessLauncher, ProcessSettings};
use lightsout_core::{AttemptId, Secret};
use lightsout_orchestrator::ports::{Launcher, Worker};

fn launcher(folder: &Path, script: &str) -> ProcessLauncher {
    ProcessLauncher::new(ProcessSettings {
        folder: folder.to_owned(),
        program: "/bin/sh".into(),
        args: vec!["-c".into(), script.into()],
        current_dir: folder.to_owned(),
        env: vec![("PATH".into(), "/usr/bin:/bin".into())],
        api: "unix:api".to_owned(),
        remove_tree: |path| if path.exists() { std::fs::remove_dir_all(path) } else { Ok(()) },
    })
}

fn attempt() -> AttemptId {
    "LO-1.2.3".parse().unwrap()
}

#[tokio::test]
async fn a_worker_gets_its_secret_on_standard_input_and_its_last_words_are_kept() {
    let folder = tempfile::tempdir().unwrap();
    let launcher = launcher(folder.path(), r#"grep -o open-sesame >&2; echo "home=$HOME" >&2"#);
    launcher.launch(&attempt(), &Secret::new("open-sesame")).await.unwrap();
    launcher.worker_ended().await;

    let ended = Some("open-sesame\nhome=".to_owned());
    assert_eq!(launcher.workers().await.unwrap(), [Worker { attempt: attempt(), ended }]);
}

#[tokio::test]
async fn a_later_orchestrator_finds_a_live_worker_and_can_end_it() {
    let folder = tempfile::tempdir().unwrap();
    launcher(folder.path(), "exec sleep 600").launch(&attempt(), &Secret::new("s")).await.unwrap();

    let later = launcher(folder.path(), "");
    assert_eq!(later.workers().await.unwrap(), [Worker { attempt: attempt(), ended: None }]);
    later.remove(&attempt()).await.unwrap();
    later.remove(&attempt()).await.unwrap();
    assert_eq!(later.workers().await.unwrap(), []);
}

#[tokio::test]
async fn a_worker_that_others_are_removing_is_not_taken_for_a_crashed_one() {
    let folder = tempfile::tempdir().unwrap();
    let launcher = launcher(folder.path(), "exec sleep 600");
    let attempt = attempt();
    launcher.launch(&attempt, &Secret::new("s")).await.unwrap();
    for number in 0..500 {
        std::fs::create_dir(folder.path().join(format!("{attempt}/{number}"))).unwrap();
    }

    let watch = async {
        while let [worker] = &launcher.workers().await.unwrap()[..] {
            assert_eq!(worker.ended, None);
            tokio::task::yield_now().await;
        }
    };
    let (first, second, ()) =
        tokio::join!(launcher.remove(&attempt), launcher.remove(&attempt), watch);

    assert_eq!((first, second), (Ok(()), Ok(())));
}
