//! A base that has moved on: merged, never rebased.

use insta::assert_snapshot;
use lightsout_core::protocol::{Failure, FailureKind, Feedback, Spec, Stage};
use lightsout_testkit::model::Reply;

use crate::checks::finding;
use crate::review::review;
use crate::scene::{BUILD_FEATURE, Ending, Scene, built, statuses};

const CONFLICT: &[Feedback] = &[Feedback::Conflict];

impl Scene {
    pub(crate) fn owner_commits(&self, branch: &str, subject: &str, line: &str) {
        self.origin.sh(&format!(
            "git switch -q {branch}; {line}; git add -A; git commit -qm '{subject}'
             git switch -q trunk"
        ));
    }

    /// A task that is expected to ask no model anything.
    pub(crate) async fn catch_up(&self, spec: Option<&Spec>, feedback: &[Feedback]) -> Ending {
        let asked = self.model.requests().len();
        let ending = self.run(Self::to_implement(spec, feedback)).await;
        assert_eq!(self.model.requests().len(), asked);
        ending
    }

    fn tips(&self) -> String {
        self.origin.sh("git rev-parse factory/LO-1 trunk")
    }

    fn parents(&self) -> String {
        self.origin.sh("git rev-parse factory/LO-1^@")
    }
}

/// A branch and a base that have each written their own README.
pub(crate) async fn rival_readmes() -> Scene {
    let scene = Scene::new();
    scene.quick("echo Shouts. > README.md").await.build();
    let line = "echo Waves. > README.md; echo Be brief. >> AGENTS.md";
    scene.owner_commits("trunk", "Say that it waves", line);
    scene
}

#[tokio::test]
async fn a_clean_merge_is_checked_and_pushed_without_a_model() {
    let mut scene = Scene::new();
    scene.add_check("lint", "test ! -e old.txt");
    let spec = scene.good_spec().await;
    scene.implement(Some(&spec), &[], [Reply::bash(BUILD_FEATURE), built()]).await.build();
    scene.owner_commits("factory/LO-1", "Add a note", "echo Mine. > note.txt");
    scene.owner_commits("trunk", "Break lint", "touch old.txt; echo Be brief. >> AGENTS.md");
    let tips = scene.tips();

    let (head, evidence) = scene.catch_up(Some(&spec), CONFLICT).await.caught_up();

    assert_eq!((scene.origin.head(), scene.parents()), (Some(head.clone()), tips));
    assert_eq!(statuses(&evidence), "acceptance passed, lint inconclusive, test passed");
    let changed: Vec<_> = evidence.changes.iter().map(|change| &change.path).collect();
    assert_eq!(changed, ["greet.sh", "note.txt", "tests/shout_test.sh"]);

    // With nothing left to merge, nothing is pushed. A try that crashed changes none of that.
    let crash = Failure { stage: Stage::Report, kind: FailureKind::Work, message: "Lost.".into() };
    let again = [Feedback::Conflict, Feedback::FailedTry(crash)];
    assert_eq!(scene.catch_up(Some(&spec), &again).await.caught_up().0, head);
    assert_eq!(scene.orchestrator.record().grants, []);
}

#[tokio::test]
async fn a_clean_merge_that_breaks_a_check_goes_to_the_agent() {
    let mut scene = Scene::new();
    scene.add_check("extra", "test ! -e extra.sh || sh extra.sh");
    scene.quick("echo 'cat README.md' > extra.sh").await.build();
    scene.owner_commits("trunk", "Rename the README", "git mv README.md ABOUT.md");
    let tips = scene.tips();

    let mend = Reply::bash("sed -i s/README/ABOUT/ extra.sh");
    let build = scene.implement(None, CONFLICT, [mend, built()]).await.build();

    assert_eq!(
        (statuses(&build.evidence), scene.parents()),
        ("extra passed, test passed".into(), tips)
    );
    assert!(scene.section("implement/plan", "The base has moved on").contains("Rename the README"));
    assert!(scene.section("implement/plan", "Checks that now fail").contains("No such file"));
}

#[tokio::test]
async fn a_person_s_commits_are_checked_and_only_what_they_break_goes_to_the_agent() {
    let (scene, pushed) = (Scene::new(), [Feedback::NewCommits]);
    let spec = scene.good_spec().await;
    scene.implement(Some(&spec), &[], [Reply::bash(BUILD_FEATURE), built()]).await.build();
    let line = "echo Mine. >> AGENTS.md; echo true >> tests/shout_test.sh";
    scene.owner_commits("factory/LO-1", "Touch what is protected", line);
    scene.owner_commits("trunk", "Add a file", "touch later.txt");
    let theirs = scene.origin.head();

    let (head, evidence) = scene.catch_up(Some(&spec), &pushed).await.caught_up();

    assert_eq!((Some(head), scene.origin.head()), (theirs.clone(), theirs));
    assert_eq!(statuses(&evidence), "acceptance passed, test passed");

    scene.owner_commits("factory/LO-1", "Ask more", "echo 'cat NEWS' >> tests/shout_test.sh");
    let theirs = scene.origin.head().unwrap().to_string();
    scene.implement(Some(&spec), &pushed, [Reply::bash("touch NEWS"), built()]).await.build();

    assert_eq!(scene.parents(), theirs);
    assert!(scene.section("implement/plan", "A person has pushed to the branch").contains("Keep"));
    assert!(scene.section("implement/plan", "Checks that now fail").contains("cat: NEWS"));
}

#[tokio::test]
async fn other_feedback_is_worked_on_in_the_same_merge() {
    let scene = Scene::new();
    scene.quick(BUILD_FEATURE).await.build();
    scene.owner_commits("trunk", "Add a file", "touch later.txt");
    let (tips, feedback) =
        (scene.tips(), [Feedback::Conflict, Feedback::Findings(vec![finding()])]);

    let failure = scene.implement(None, &feedback, [built()]).await.failure();
    assert!(failure.message.contains("neither changed"), "the base's change is not the agent's");
    let mend = Reply::bash("cat later.txt && echo --shout >> README.md");
    scene.implement(None, &feedback, [mend, built()]).await.build();

    assert_eq!(scene.parents(), tips);
    assert_eq!(scene.branch_changes(), "M README.md\nM greet.sh\nA intent/LO-1/plan.md");
}

#[tokio::test]
async fn every_kind_of_conflict_is_laid_out_and_no_attribute_settles_one() {
    let scene = Scene::new();
    scene.origin.commit(&[("logo.bin", "\0a"), ("old.txt", "old\n"), ("name.txt", "name\n")]);
    let ours = "echo Shouts. > README.md; printf '\\0b' > logo.bin; echo more >> old.txt
        mv name.txt ours.txt; echo '* merge=union' > .gitattributes";
    scene.quick(ours).await.build();
    let theirs =
        "echo Waves. > README.md; printf '\\0c' > logo.bin; rm old.txt; mv name.txt theirs.txt";
    scene.owner_commits("trunk", "Tidy up", theirs);
    scene.owner_commits("trunk", "Something else", "echo Be brief. >> AGENTS.md");
    let tips = scene.tips();

    let resolve = Reply::bash(
        "cat README.md; git show HEAD^1:README.md; git status --short
         echo Shouts and waves. > README.md; git checkout -q base -- logo.bin; rm old.txt ours.txt",
    );
    scene.implement(None, CONFLICT, [resolve, built()]).await.build();

    assert_eq!(scene.parents(), tips);
    assert_eq!(scene.branch_changes(), "A .gitattributes\nM README.md\nA intent/LO-1/plan.md");
    let short = |commit: &str| scene.origin.sh(&format!("git rev-parse --short {commit}"));
    assert_snapshot!(scene.last_tool_result().replace(&short("trunk~2"), "COMMIT"), @"
    <<<<<<< branch
    Shouts.
    ||||||| COMMIT
    Greets people.
    =======
    Waves.
    >>>>>>> base
    Shouts.
    ");
    let laid_out = scene.section("implement/plan", "The base has moved on");
    assert_snapshot!("conflicts_laid_out", laid_out.replace(&short("trunk^"), "COMMIT"));
}

#[tokio::test]
async fn markers_that_are_left_go_back_and_are_never_pushed() {
    let scene = rival_readmes().await;
    let head = scene.origin.head();
    let replies = [
        built(),
        Reply::bash("mv README.md MOVED.md"),
        built(),
        Reply::bash("grep -v '^[<|>]' MOVED.md > README.md; rm MOVED.md"),
        built(),
        built(),
    ];

    let failure = scene.implement(None, CONFLICT, replies).await.failure();

    assert_eq!((failure.stage, failure.kind), (Stage::DiffCheck, FailureKind::Work));
    let everything = scene.model.requests().pop().unwrap().transcript();
    let named =
        |path| everything.matches(&format!("`{path}` holds a merge conflict marker")).count();
    assert_eq!((named("README.md"), named("MOVED.md"), scene.origin.head()), (2, 1, head));
}

#[tokio::test]
async fn the_agent_may_not_undo_what_the_base_did_in_a_protected_path() {
    let scene = rival_readmes().await;
    let undo = Reply::bash("git checkout HEAD^1 -- README.md AGENTS.md");
    let failure = scene.implement(None, CONFLICT, [undo, built()]).await.failure();
    assert!(failure.message.starts_with("`AGENTS.md` is protected"), "{failure}");
}

#[tokio::test]
async fn a_conflict_in_a_protected_path_waits_for_a_person_s_merge() {
    let scene = Scene::new();
    let spec = scene.good_spec().await;
    scene.implement(Some(&spec), &[], [Reply::bash(BUILD_FEATURE), built()]).await.build();
    scene.owner_commits("factory/LO-1", "Ours", "echo Ours. > AGENTS.md");
    scene.owner_commits("trunk", "Theirs", "rm AGENTS.md; echo true > tests/shout_test.sh");

    let failure = scene.catch_up(Some(&spec), CONFLICT).await.failure();

    assert_eq!((failure.stage, failure.kind), (Stage::Checkout, FailureKind::Setup));
    assert_snapshot!(failure.message, @"factory/LO-1 conflicts with trunk in `AGENTS.md`, `tests/shout_test.sh`, which the factory may not change. Merge trunk into factory/LO-1 by hand, push, and retry.");
    scene.owner_commits("factory/LO-1", "Merge", "git merge -q trunk || git checkout -q --ours .");
    let merged = scene.origin.head();
    assert_eq!(Some(scene.catch_up(Some(&spec), CONFLICT).await.caught_up().0), merged);
}

#[tokio::test]
async fn a_conflict_over_a_submodule_is_for_a_person() {
    let scene = Scene::new();
    let pin = |digit: &str| {
        let id = digit.repeat(40);
        format!("mkdir -p lib; git update-index --add --cacheinfo 160000,{id},lib")
    };
    scene.owner_commits("trunk", "Add lib", &pin("1"));
    scene.quick(BUILD_FEATURE).await.build();
    scene.owner_commits("factory/LO-1", "Ours", &pin("2"));
    scene.owner_commits("trunk", "Theirs", &pin("3"));

    let failure = scene.catch_up(None, CONFLICT).await.failure();

    assert!(failure.message.contains("in `lib`, which"), "{failure}");
}

#[tokio::test]
async fn after_anyone_s_merge_the_reviewer_sees_only_the_branch_s_own_change() {
    let scene = rival_readmes().await;
    let resolve = Reply::bash("echo Shouts and waves. > README.md");
    let build = scene.implement(None, CONFLICT, [resolve, built()]).await.build();
    let look = "git diff --name-only base HEAD; git log --all --topo-order --format=%s -2
        git cat-file --batch-all-objects --batch | grep -ac 'secret p[l]an'; ls intent 2>/dev/null; :";
    let seen = async || {
        review(&scene, None, build.clone(), look).await;
        scene.last_tool_result().trim().to_owned()
    };
    assert_eq!(seen().await, "README.md\nThe change under review\nSay that it waves\n0");

    scene.owner_commits("trunk", "Add a file", "touch later.txt");
    scene.owner_commits("factory/LO-1", "Merge", "git merge -q --no-commit trunk");
    scene.owner_commits("trunk", "Go on", "touch latest.txt");
    assert_eq!(seen().await, "README.md\nThe change under review\nAdd a file\n0");
}
