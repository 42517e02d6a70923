//! Production: a real nginx in front of the greeter, run by the script in `docs/deploy.md`.

use std::collections::BTreeMap;
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::{env, fs};

use lightsout_testkit::cli::{output_of, wait_until};
use lightsout_testkit::gitea::RealGitea;
use tempfile::{NamedTempFile, TempDir};

use super::clone;

pub(super) const SERVICE: (&str, &str) = ("server.py", include_str!("server.py"));
const GUIDE: &str = include_str!("../../../../../docs/deploy.md");

pub(super) struct Site {
    pub(super) url: String,
    nginx: Option<Child>,
    folder: TempDir,
}

impl Site {
    /// Serves `trunk` as it stands, with the program that `NGINX` names, or else `nginx`.
    pub(super) fn start(gitea: &RealGitea) -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let folder = TempDir::new().unwrap();
        let mut site = Self { url: format!("http://{address}"), nginx: None, folder };
        let script = GUIDE.split_once("```sh\n").unwrap().1.split_once("```").unwrap().0;
        fs::write(site.path("canary"), script).unwrap();
        clone(gitea, &site.path("repo"));
        let commit = output_of(site.command("git").args(["-C", "repo", "rev-parse", "HEAD"]));
        for step in ["start", "promote"] {
            output_of(site.command("sh").args(["canary", step]).env("LIGHTSOUT_COMMIT", &commit));
        }

        let upstream = format!("server 127.0.0.1:{};", site.read("live/port"));
        fs::write(site.path("upstream.conf"), upstream).unwrap();
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path {kind};"))
            .concat();
        let settings = format!(
            "daemon off; user daemon; pid nginx.pid; error_log nginx.log; events {{}}
             http {{
                 access_log off; {temporary}
                 upstream web {{ include upstream.conf; }}
                 server {{ listen {address}; location / {{ proxy_pass http://web; }} }}
             }}"
        );
        fs::write(site.path("nginx.conf"), settings).unwrap();
        let mut nginx = site.command(&env::var("NGINX").unwrap_or("nginx".to_owned()));
        nginx.arg("-p").arg(site.folder.path()).args(["-e", "nginx.log", "-c", "nginx.conf"]);
        site.nginx = Some(nginx.spawn().expect("put nginx on the PATH, or name it in NGINX"));
        wait_until("nginx", || site.path("nginx.pid").exists());
        site
    }

    /// Each command notes that it ran, and `verify` waits for as long as it is held.
    pub(super) fn settings(&self) -> String {
        let commands = ["start", "shift", "verify", "promote", "rollback"].map(|step| {
            format!(
                "{step} = 'cd {}; echo {step} $LIGHTSOUT_PERCENT >>journal; \
                 while [ -e hold-{step} ]; do sleep 0.1; done; sh canary {step}'\n",
                self.folder.path().display()
            )
        });
        format!("[repo.deploy]\nwait = '1s'\n{}", commands.concat())
    }

    /// Holds up every `verify` until the result is dropped.
    pub(super) fn hold_verification(&self) -> NamedTempFile {
        let mut hold = tempfile::Builder::new();
        hold.prefix("hold-verify").rand_bytes(0).tempfile_in(&self.folder).unwrap()
    }

    pub(super) fn journal(&self) -> String {
        self.read("journal").lines().collect::<Vec<_>>().join(", ")
    }

    pub(super) fn forget_journal(&self) {
        fs::remove_file(self.path("journal")).unwrap();
    }

    /// The greetings that twenty requests get, and how often.
    pub(super) fn traffic(&self) -> String {
        let answers =
            output_of(self.command("curl").arg("-sS").arg(format!("{}/?[1-20]", self.url)));
        let mut counts = BTreeMap::<_, usize>::new();
        answers.lines().for_each(|answer| *counts.entry(answer.trim()).or_default() += 1);
        Vec::from_iter(counts.iter().map(|(answer, count)| format!("{count} {answer}"))).join(" | ")
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.folder).env_clear().env("PATH", env::var_os("PATH").unwrap());
        command.stdin(Stdio::null());
        command
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let _ = self.command("sh").args(["-c", "kill $(cat nginx.pid releases/*/pid)"]).status();
        let _ = self.nginx.as_mut().map(Child::wait);
    }
}
