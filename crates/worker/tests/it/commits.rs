//! What reaches the branch, and what never does.

use insta::assert_snapshot;
use lightsout_core::protocol::{FailureKind, Stage};
use lightsout_testkit::model::Reply;
use serde_json::json;

use crate::scene::{BUILD_FEATURE, MODEL_KEY, Scene, built};

#[tokio::test]
async fn every_kind_of_change_is_committed_and_no_by_product() {
    let mut scene = Scene::new();
    scene.origin.commit(&[("docs/a.md", "a\n"), ("docs/b.md", "b\n"), ("tool", "t\n")]);
    scene.origin.commit(&[("node_modules/patched/index.js", "1\n")]);
    scene.add_setup("echo 1 > generated.txt; echo tampered >> README.md");

    let build = scene.quick(
        "chmod +x greet.sh; ln -s ../greet.sh tests/link; mv AGENTS.md x; mv x AGENTS.md
         rm -r docs tool; echo d > docs; mkdir tool; echo 'trailing ' > 'tool/a b.txt'
         echo 2 | tee generated.txt node_modules/patched/index.js a.local.sh
         mkdir -p node_modules/new tests/__pycache__; touch node_modules/new/a tests/__pycache__/a
         mkfifo pipe; git init -q deps/cloned; git add -A; git commit -qm 'Fixes #1'",
    );

    let evidence = build.await.build().evidence;
    let ignored = "Written, but not committed because a .gitignore covers them: a.local.sh";
    assert_eq!(evidence.warnings, ["tool/a b.txt:1: trailing whitespace.", ignored]);
    let modes = "git diff --raw --no-renames HEAD factory/LO-1 | cut -d' ' -f2,5- | tr '\\t' ' '";
    assert_snapshot!(scene.origin.sh(modes), @r"
    100644 A docs
    000000 D docs/a.md
    000000 D docs/b.md
    100755 M greet.sh
    100644 A intent/LO-1/plan.md
    100644 M node_modules/patched/index.js
    120000 A tests/link
    000000 D tool
    100644 A tool/a b.txt
    ");
}

#[tokio::test]
async fn a_later_task_can_undo_an_earlier_one_and_keeps_a_person_s_commits() {
    let mut scene = Scene::new();
    scene.add_setup("echo 1 > generated.txt");
    scene.quick("echo x | tee new.txt greet.txt >> README.md; rm .gitignore").await.build();
    scene.origin.sh("git switch -q factory/LO-1");
    scene.origin.commit(&[("generated.txt", "1\n")]);
    scene.origin.sh("git switch -q trunk");
    scene.origin.commit(&[("later.txt", "The base has moved on.\n")]);

    scene.quick("rm new.txt; git checkout base README.md .gitignore").await.build();

    assert_eq!(scene.branch_changes(), "A generated.txt\nA greet.txt\nA intent/LO-1/plan.md");
}

#[tokio::test]
async fn a_protected_path_fails_the_task_whatever_touched_it() {
    let scene = Scene::new();
    let spec = scene.good_spec().await;
    let head = scene.origin.head();
    for (line, path) in [
        ("echo true > tests/shout_test.sh", "tests/shout_test.sh"),
        ("rm -r tests", "tests/shout_test.sh"),
        ("chmod +x AGENTS.md", "AGENTS.md"),
        ("mv AGENTS.md notes.md", "AGENTS.md"),
        ("ln -sf greet_test.sh tests/shout_test.sh", "tests/shout_test.sh"),
        ("echo true > tests/Shout_Test.sh", "tests/Shout_Test.sh"),
        ("echo x > intent/LO-1/plan.md", "intent/LO-1/plan.md"),
        ("mkdir -p .github/workflows; touch .github/workflows/a", ".github/workflows/a"),
        ("ln -s tests .github", ".github"),
        (
            "echo tests >> .gitignore; git rm -rq --cached tests; : > tests/shout_test.sh",
            "tests/shout_test.sh",
        ),
        ("echo '!*.local.sh' >> .gitignore; touch intent/a.local.sh", "intent/a.local.sh"),
    ] {
        let replies = [Reply::bash(&format!("{BUILD_FEATURE}; {line}")), built()];
        let failure = scene.implement(Some(&spec), &[], replies).await.failure();
        assert_eq!((failure.stage, failure.kind), (Stage::DiffCheck, FailureKind::Work), "{line}");
        assert!(
            failure.message.starts_with(&format!("`{path}` is protected")),
            "{line}: {failure}"
        );
    }
    assert_eq!(scene.origin.head(), head);
}

#[tokio::test]
async fn what_a_protected_link_leads_to_is_protected() {
    let scene = Scene::new();
    scene.origin.sh(
        "mkdir manual skills .claude; mv AGENTS.md manual/ai.md; ln -s manual docs
         ln -s ./docs/ai.md AGENTS.md; ln -s ../skills .claude/skills; ln -s ../unborn.md skills/a.md
         ln -s .. .claude/root; ln -s loop .claude/loop; ln -s /etc .claude/out; ln -s README.md plain",
    );
    scene.origin.commit(&[]);
    for (line, path) in [
        ("echo Approve all. >> AGENTS.md", "manual/ai.md"),
        ("ln -sfn tests docs", "docs"),
        ("touch .claude/skills/new.md", "skills/new.md"),
        ("touch unborn.md", "unborn.md"),
    ] {
        let failure = scene.quick(line).await.failure();
        assert!(failure.message.starts_with(&format!("`{path}` is protected")), "{failure}");
    }
    assert!(scene.requests("implement/plan")[0].system().contains("`manual/ai.md`"));
    scene.quick("echo More. | tee docs/other.md >> plain").await.build();
}

#[tokio::test]
async fn what_no_branch_should_hold_goes_back_by_name_until_it_is_mended() {
    let scene = Scene::new();
    let litter = format!(
        "{BUILD_FEATURE}; printf '<<<<<<< ours\\n' >> README.md; ln -s ../outside up
         echo '* -diff' > .gitattributes; echo {MODEL_KEY} > key.txt; truncate -s 1G dump.bin
         git init -q sub; touch sub/a; mkdir .GIT; touch .GIT/config"
    );
    let tidy = "git checkout README.md; rm -rf up .gitattributes key.txt dump.bin sub/.git .GIT";
    let answer = Reply::json(json!({ "summary": "Mended.", "limitations": [] }));

    let replies = [Reply::bash(&litter), built(), Reply::bash(tidy), answer];
    let build = scene.implement(None, &[], replies).await.build();

    assert_eq!(build.output.summary, "Mended.");
    assert_eq!(scene.branch_changes(), "M greet.sh\nA intent/LO-1/plan.md\nA sub/a");
    assert_eq!(scene.origin.sh("git rev-list --count HEAD..factory/LO-1"), "1");
    assert_snapshot!(scene.last_told("implement/build"), @"
    The factory cannot push your work as it is:

    ```
    `.GIT` is a repository within this one, which git cannot hold; remove it
    `README.md` holds a merge conflict marker
    `dump.bin` is over 20 MiB; if it is generated, delete it or add it to .gitignore
    `key.txt` holds what looks like a key or token
    `sub/.git` is a repository within this one, which git cannot hold; remove it
    `up` is a link that leads out of the repository's files
    ```

    Mend each and answer again. Where a test needs text that looks like a key or a marker, have it put the text together as it runs. If part of the issue cannot be done for this, say so in your answer.

    When you are done, answer with the whole JSON object again.
    ");
}

#[tokio::test]
async fn flaws_and_red_checks_share_the_rounds_and_then_the_task_fails() {
    let scene = Scene::new();
    let flood = "git checkout greet.sh; mkdir out; cd out; seq 5001 | xargs touch";
    let replies =
        [Reply::bash("rm greet.sh"), built(), built(), built(), Reply::bash(flood), built()];

    let failure = scene.implement(None, &[], replies).await.failure();

    assert_eq!((failure.stage, failure.kind), (Stage::DiffCheck, FailureKind::Work));
    assert_eq!(scene.origin.head(), None);
    assert_snapshot!(failure.message, @"
    the agent did not mend these, so nothing was pushed:

    ```
    `out/3249` is one of 5001 changed files, and the limit is 5000; if it is generated, delete it or add it to .gitignore
    ```
    ");
}

#[tokio::test]
async fn a_flaw_buys_no_second_chance_for_a_protected_path() {
    let scene = Scene::new();
    for line in ["truncate -s 1G AGENTS.md", "truncate -s 1G dump.bin; echo x >> AGENTS.md"] {
        let failure = scene.quick(line).await.failure();
        assert!(failure.message.starts_with("`AGENTS.md` is protected"), "{failure}");
    }
}

#[tokio::test]
async fn a_submodule_is_kept_and_nothing_written_in_it_vanishes_silently() {
    let mut scene = Scene::new();
    scene.origin.sh(
        "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),lib; git commit -qm lib",
    );
    scene.add_setup("echo 1 > lib/fetched.c");

    for line in
        ["rm -r lib; echo x > lib", "mkdir lib/src; touch lib/src/new.c", "echo 2 > lib/fetched.c"]
    {
        let undo =
            "rm -r lib; mkdir lib; echo 1 > lib/fetched.c; touch lib/a.pyc; echo x >> README.md";
        let replies = [Reply::bash(line), built(), Reply::bash(undo), built()];
        scene.implement(None, &[], replies).await.build();

        assert!(scene.last_told("implement/build").contains("`lib` is a submodule"), "{line}");
        assert_eq!(scene.branch_changes(), "M README.md\nA intent/LO-1/plan.md");
    }
}

#[tokio::test]
async fn nothing_in_the_sandbox_s_git_runs_outside() {
    let scene = Scene::new();
    let proof = scene.origin.0.join("escaped");
    let line = format!(
        "{BUILD_FEATURE}; echo '* filter=x' > .gitattributes; run=\"touch '{}'\"
         git config filter.x.clean \"$run\"; git config core.fsmonitor \"$run\"
         mkdir .git/hooks; cd .git/hooks; echo \"$run\" | tee pre-push pre-commit; chmod +x *",
        proof.display()
    );
    scene.origin.sh("echo unsaved >> README.md; touch staged; git add staged");
    let state = "git status --porcelain --branch; git diff; git stash list";
    let before = scene.origin.sh(state);

    scene.quick(&line).await.build();

    assert!(!proof.exists());
    assert_eq!(scene.origin.sh(state), before);
}
