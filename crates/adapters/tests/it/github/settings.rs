//! The section of `lightsout.toml`, and which repositories it claims. Nothing here makes a call.

use insta::assert_snapshot;
use lightsout_orchestrator::ports::Forge;

use crate::hub::{Adapter, secrets};

const TOKEN_ONLY: &str = "[github]\ntoken = { env = \"TOKEN\" }\n";

fn refusal(section: &str, repos: &[&str]) -> String {
    Adapter::connect(section, secrets(&["TOKEN"]), repos).err().unwrap().to_string()
}

#[test]
fn repositories_are_claimed_however_they_are_spelled() {
    let section = format!("{TOKEN_ONLY}url = \"https://git.corp.invalid/api/v3/\"");
    let ours = [
        "https://GitHub.com/Acme/One.git/",
        "git@github.com:acme/two.git",
        "ssh://git@git.corp.invalid:22/acme/three",
        "https://www.github.com/acme/.github",
    ];
    let others = [
        "https://github.com.invalid/acme/four",
        "https://github.com/acme/five/pull/1",
        "https://git.corp.invalid:8443/acme/six",
        "/srv/acme/seven",
    ];
    let hub =
        Adapter::connect(&section, secrets(&["TOKEN"]), &[ours, others].concat()).unwrap().hub;
    assert_eq!(
        (ours.map(|repo| hub.serves(repo)), others.map(|repo| hub.serves(repo))),
        ([true; 4], [false; 4])
    );
    assert!(!hub.serves("https://github.com/acme/unlisted"));
    for host in ["git.corp.invalid", "github.com", "api.github.com", "raw.githubusercontent.com"] {
        assert!(hub.hosts().contains(&host.to_owned()), "{host}");
    }
}

#[test]
fn two_repositories_cannot_share_their_keys() {
    let twins = ["https://github.com/a/web.app", "https://github.com/b/Web-App"];
    assert_snapshot!(refusal(TOKEN_ONLY, &twins), @"the issues of https://github.com/a/web.app and https://github.com/b/Web-App would both be named web-app-1 and so on; give one of them another `key` in lightsout.toml");
    assert_snapshot!(refusal(TOKEN_ONLY, &["https://github.com/a/web ../x"]), @r#"issue keys cannot begin with "../x"; give https://github.com/a/web a short `key` of letters and digits in lightsout.toml"#);

    let with_key = [twins[0], "https://github.com/b/Web-App B"];
    assert!(Adapter::connect(TOKEN_ONLY, secrets(&["TOKEN"]), &with_key).is_ok());
    assert!(
        Adapter::connect(&format!("{TOKEN_ONLY}issues = false"), secrets(&["TOKEN"]), &twins)
            .is_ok()
    );
}

#[test]
fn a_wrong_way_to_sign_in_is_explained() {
    let app = "[github.author]\napp_id = 1\nprivate_key = { env = \"TOKEN\" }";
    assert_snapshot!(refusal("[github]", &[]), @"[github] in lightsout.toml needs a `token`, or an App in [github.author]");
    assert_snapshot!(refusal(&format!("{TOKEN_ONLY}{app}"), &[]), @"lightsout.toml has both `github.token` and [github.author]; remove one");
    assert_snapshot!(refusal(app, &[]), @"`github.author.private_key` is not an RSA key; give it the whole .pem file from the App's settings");
}
