//! Images in the opening message, and models that will not have them.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use lightsout_agent::{AgentError, Image};
use lightsout_core::Wire;
use lightsout_testkit::model::Reply;

use crate::harness::{Scene, WIRES, api_error, done, work};

/// A PNG's header, padded to `bytes`.
fn png(width: u32, height: u32, bytes: usize) -> String {
    let start: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR";
    let mut content = [start, &width.to_be_bytes(), &height.to_be_bytes()].concat();
    content.resize(bytes, 0);
    BASE64_STANDARD.encode(content)
}

fn show(scene: &mut Scene, name: &str, base64: String) {
    scene.images.push(Image::recognise(name, base64.leak()).unwrap());
}

fn with_screenshot(wire: Wire) -> Scene {
    let mut scene = Scene::new(wire);
    show(&mut scene, "shot.png", png(1400, 840, 900_000));
    scene
}

#[tokio::test]
async fn every_request_opens_with_the_images_whatever_they_are_called() {
    let others: [&[u8]; 3] = [
        b"\xff\xd8\xff\xc0\0\x11\x08\0\x10\0\x10\x03\x01\x22\0",
        b"GIF89a\x10\0\x10\0\0\0\0",
        b"RIFF\x16\0\0\0WEBPVP8X\x0a\0\0\0\0\0\0\0\x0f\0\0\x0f\0\0",
    ];
    for wire in WIRES {
        let mut scene = with_screenshot(wire);
        others.iter().for_each(|it| show(&mut scene, "a.txt", BASE64_STANDARD.encode(it)));

        scene.play([work(), done()]).await.unwrap();

        for request in scene.server.requests() {
            let (types, contents): (Vec<_>, Vec<_>) = request.images().into_iter().unzip();
            assert_eq!(types, ["image/png", "image/jpeg", "image/gif", "image/webp"]);
            assert!(contents[0] == png(1400, 840, 900_000));
            assert!(request.transcript().contains("user: shot.png:\n"));
            assert!(request.transcript().contains("Add a footer."));
        }
    }
    for content in [&b"<svg></svg> is no bitmap"[..], b"\x89PNG\r\n\x1a\n\0\0\0\r", b""] {
        assert!(Image::recognise("a.png", &BASE64_STANDARD.encode(content)).is_none());
    }
}

#[tokio::test]
async fn an_image_is_counted_by_its_pixels_where_the_provider_gives_no_count() {
    let scene = with_screenshot(Wire::Messages);
    let uncounted = |reply: Reply| reply.with_usage(Default::default());

    scene.play([uncounted(work()), uncounted(done())]).await.unwrap();

    let each = scene.spend().tokens.input / 2;
    assert!((1500..5000).contains(&each) && scene.spend().estimated, "{each}");
    assert_eq!(scene.notes(), [""; 0]);
}

#[tokio::test]
async fn images_outlast_a_compaction() {
    for wire in WIRES {
        let scene = with_screenshot(wire);
        let too_long = api_error(400, "invalid_request_error", "prompt is too long");

        scene.play([work(), too_long, Reply::text("Notes."), done()]).await.unwrap();

        let shown: Vec<_> = scene.server.requests().iter().map(|it| it.images().len()).collect();
        assert_eq!(shown, [1, 1, 0, 1], "only the summariser goes without");
    }
}

#[tokio::test]
async fn a_refusal_of_images_fails_nothing_and_is_not_forgotten() {
    for (wire, status, said) in [
        (Wire::Messages, 400, "Could not process image"),
        (Wire::Messages, 413, "Request exceeds the maximum size"),
        (Wire::ChatCompletions, 400, "content must be a string"),
        (Wire::ChatCompletions, 404, "No endpoints found that support image input"),
        (Wire::ChatCompletions, 500, "image input is not supported"),
    ] {
        let scene = with_screenshot(wire);
        let too_long = api_error(400, "invalid_request_error", "prompt is too long");
        let replies = [api_error(status, "error", said), work(), too_long, Reply::text("Notes.")];

        scene.play(replies.into_iter().chain([done()])).await.unwrap();

        let note = &scene.notes()[0];
        assert!(note.starts_with("going on without the images") && note.contains(said), "{note}");
        for request in [&scene.server.requests()[1], &scene.last_request()] {
            assert_eq!(request.images(), []);
            assert!(request.last_user_text().contains("You cannot see shot.png"));
        }
    }
}

#[tokio::test]
async fn other_failures_are_not_blamed_on_the_images() {
    let scene = with_screenshot(Wire::Messages);
    scene.play([api_error(529, "overloaded_error", "Busy"), work(), done()]).await.unwrap();
    assert_eq!(scene.last_request().images().len(), 1);

    let unknown = || api_error(404, "not_found_error", "no such model");
    assert!(matches!(scene.play([unknown(), unknown()]).await, Err(AgentError::Setup(_))));
}

#[tokio::test]
async fn an_image_that_is_too_large_is_named_and_the_others_are_shown() {
    let mut scene = Scene::new(Wire::Messages);
    scene.model().context_tokens = 24_000;
    for (name, width, height) in
        [("tall.png", 10, 8001), ("a.png", 4000, 3000), ("b.png", 4000, 3000), ("c.png", 90, 90)]
    {
        show(&mut scene, name, png(width, height, 100));
    }

    scene.play([work(), done()]).await.unwrap();

    let request = scene.last_request();
    assert_eq!(request.images().len(), 2);
    assert!(request.transcript().contains("You cannot see tall.png, b.png"));
}
