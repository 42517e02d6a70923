//! The file tools, on files as people really save them.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use lightsout_core::Wire;
use lightsout_testkit::model::Reply;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::Scene;

fn scene() -> Scene {
    Scene::new(Wire::Messages)
}

async fn call(scene: &Scene, tool: &str, input: Value) -> String {
    scene.result_of(Reply::tool(tool, input)).await.text
}

#[tokio::test]
async fn read_numbers_lines_and_pages() {
    let scene = scene();
    scene.put("два слова.txt", "\u{feff}one\r\ntwo\r\nthree");
    let whole = call(&scene, "Read", json!({"file_path": scene.path("два слова.txt")})).await;
    assert_eq!(whole, "1\tone\n2\ttwo\n3\tthree\n");
    let page = call(&scene, "Read", json!({"file_path": "два слова.txt", "offset": 2, "limit": 1}));
    assert_eq!(page.await, "2\ttwo\n[the file goes on; continue with offset 3]");
}

#[tokio::test]
async fn read_is_bounded_in_lines_and_in_all() {
    let scene = scene();
    scene.put("big", "x".repeat(1_000_000) + &"\nshort".repeat(100_000));
    let text = scene.result_of(Reply::read("big")).await.text;
    assert!(
        text.len() < 30_100 && text.contains("x [line cut]\n2\tshort\n") && text.ends_with(']')
    );
}

#[tokio::test]
async fn only_regular_text_files_are_opened() {
    let scene = scene();
    scene.put("src/logo.png", b"\x89PNG\0\0");
    scene.result_of(Reply::bash("mkfifo pipe")).await;
    for (call, reason) in [
        (Reply::read("src/logo.png"), "binary"),
        (Reply::edit("src/logo.png", "PNG", "GIF"), "binary"),
        (Reply::read("src"), "folder"),
        (Reply::read("absent"), "No such file"),
        (Reply::read("/dev/null"), "not a regular file"),
        (Reply::read("pipe"), "not a regular file"),
        (Reply::write("pipe", "x"), "not a regular file"),
    ] {
        let result = scene.result_of(call).await;
        assert!(result.is_error && result.text.contains(reason), "{result:?}");
    }
    assert_eq!(call(&scene, "Grep", json!({"pattern": "x", "path": "pipe"})).await, "No matches.");
}

#[tokio::test]
async fn edit_changes_only_what_it_was_asked_to() {
    let scene = scene();
    let files: [(&[u8], &[u8]); 4] = [
        (b"a\nb\nc\n", b"A\nX\nB\nc\n"),
        (b"\xef\xbb\xbfa\r\nb\r\nc\r\n", b"\xef\xbb\xbfA\r\nX\r\nB\r\nc\r\n"),
        (b"z\na\r\nb\r\nc\n", b"z\nA\r\nX\r\nB\r\nc\n"),
        (b"\xe9\r\na\r\nb", b"\xe9\r\nA\r\nX\r\nB"),
    ];
    for (before, after) in files {
        scene.put("run", before);
        fs::set_permissions(scene.path("run"), Permissions::from_mode(0o755)).unwrap();
        assert_eq!(
            scene.result_of(Reply::edit("run", "a\nb", "A\nX\nB")).await.text,
            "Edited run."
        );
        assert_eq!(fs::read(scene.path("run")).unwrap(), after);
        assert_eq!(fs::metadata(scene.path("run")).unwrap().permissions().mode() & 0o777, 0o755);
    }
}

#[tokio::test]
async fn edit_needs_one_match_unless_told_otherwise() {
    let scene = scene();
    scene.put("f", "x\r\nx\r\nx\r\n");
    for (old, reason) in
        [("x", "more than once"), ("x\nx", "more than once"), ("y", "not found"), ("", "empty")]
    {
        assert!(scene.result_of(Reply::edit("f", old, "z")).await.text.contains(reason), "{old}");
    }
    let all =
        json!({"file_path": "f", "old_string": "\nx", "new_string": "\nz", "replace_all": true});
    assert_eq!(call(&scene, "Edit", all).await, "Edited f in 2 places.");
    assert_eq!(fs::read(scene.path("f")).unwrap(), b"x\r\nz\r\nz\r\n");
}

#[tokio::test]
async fn write_makes_folders_and_keeps_a_files_conventions() {
    let scene = scene();
    scene.put("old", "\u{feff}a\r\n");
    scene.result_of(Reply::write("old", "b\nc\n").and(Reply::write("new/deep/file", "d\n"))).await;
    assert_eq!(fs::read_to_string(scene.path("old")).unwrap(), "\u{feff}b\r\nc\r\n");
    assert_eq!(fs::read_to_string(scene.path("new/deep/file")).unwrap(), "d\n");
}

#[tokio::test]
async fn writes_obey_the_roles_paths_and_scratch_is_free() {
    let manifest = json!({"writablePaths": ["src/"], "protectedPaths": ["src/spec.rs"]});
    let scene = Scene::with_role(Wire::Messages, manifest);
    scene.put("src/spec.rs", "kept");
    for (call, reason) in [
        (Reply::write("src/../src/spec.rs", ""), "`src/spec.rs` is protected"),
        (Reply::edit(scene.path("src/spec.rs").to_str().unwrap(), "kept", "lost"), "is protected"),
        (Reply::write("README.md", ""), "outside the paths"),
        (Reply::write("/dev/null/stray", ""), "outside the repository"),
    ] {
        assert!(scene.result_of(call).await.text.contains(reason), "{reason}");
    }
    assert_eq!(fs::read(scene.path("src/spec.rs")).unwrap(), b"kept");

    let scratch = TempDir::new_in("/tmp").unwrap();
    let notes = scratch.path().join("notes");
    scene.result_of(Reply::write(notes.to_str().unwrap(), "")).await;
    assert!(notes.exists());
}

fn project() -> Scene {
    let scene = scene();
    scene.put(".gitignore", "vendor/\n");
    for name in [".git/hook.rs", ".config/a.rs", "src/b.rs", "src/deep/c.ts", "vendor/lib/d.rs"] {
        scene.put(name, "before\r\nfn Footer\r\nafter\r\n");
    }
    scene.put("src/blob.bin", "\0fn Footer");
    scene
}

#[tokio::test]
async fn glob_skips_what_git_ignores_unless_it_is_named() {
    let scene = project();
    for (input, expected) in [
        (json!({"pattern": "**/*.rs"}), ".config/a.rs\nsrc/b.rs\n"),
        (json!({"pattern": "*.{rs,ts}", "path": "src"}), "src/b.rs\n"),
        (json!({"pattern": scene.path("src/**/*.ts")}), "src/deep/c.ts\n"),
        (json!({"pattern": "./vendor/**"}), "vendor/lib/d.rs\n"),
        (json!({"pattern": "absent/*"}), "No matches."),
    ] {
        assert_eq!(call(&scene, "Glob", input).await, expected);
    }
}

#[tokio::test]
async fn grep_takes_the_usual_arguments() {
    let scene = project();
    for (input, expected) in [
        (
            json!({"pattern": "^fn footer$", "-i": true}),
            ".config/a.rs:2:fn Footer\nsrc/b.rs:2:fn Footer\nsrc/deep/c.ts:2:fn Footer\n",
        ),
        (
            json!({"pattern": "fn", "path": "src/b.rs", "-C": 1}),
            "src/b.rs-1-before\nsrc/b.rs:2:fn Footer\nsrc/b.rs-3-after\n",
        ),
        (
            json!({"pattern": "Footer.+after", "type": "ts", "multiline": true}),
            "src/deep/c.ts:2:fn Footer\nsrc/deep/c.ts:3:after\n",
        ),
        (json!({"pattern": "Footer\\s+after"}), "No matches."),
        (json!({"pattern": "f", "glob": "*.ts", "output_mode": "count"}), "src/deep/c.ts:3\n"),
        (
            json!({"pattern": "f", "path": "src", "glob": "src/*.rs", "output_mode": "files_with_matches"}),
            "src/b.rs\n",
        ),
        (
            json!({"pattern": "f", "head_limit": 1}),
            ".config/a.rs:1:before\n[stopped early; narrow the search to see the rest]",
        ),
    ] {
        assert_eq!(call(&scene, "Grep", input).await, expected);
    }
    assert!(call(&scene, "Grep", json!({"pattern": "fn("})).await.starts_with("invalid pattern"));
}
