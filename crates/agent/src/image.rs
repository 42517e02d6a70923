//! Images for the opening message: what they are, what they cost, and going on without them.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use imagesize::{ImageSize, ImageType};
use lightsout_core::Model;

use crate::conversation::Lasts;
use crate::run::Run;
use crate::{Workbench, wording};

/// Anthropic's API turns down a request that holds a wider or taller one.
const MAX_SIDE_PIXELS: usize = 8000;
/// Claude's rule, which stands in for every model's until the provider has counted: a token for
/// each square of this size, in an image that is scaled down if it would cost more than the most.
const TOKEN_SIDE_PIXELS: usize = 28;
const MAX_IMAGE_TOKENS: u64 = 4784;
/// Images are never compacted away, so they may fill only this share of the window.
const MAX_WINDOW_PERCENT: u64 = 25;

/// Borrows its content, of which only the request under way holds a copy.
#[derive(Clone)]
pub struct Image<'a> {
    pub(crate) name: String,
    pub(crate) media_type: &'static str,
    /// Has been decoded once, so it can go into JSON as it is.
    pub(crate) base64: &'a str,
    size: ImageSize,
}

impl<'a> Image<'a> {
    /// `None` unless the content is PNG, JPEG, GIF or WebP, whatever it is called.
    pub fn recognise(name: &str, base64: &'a str) -> Option<Self> {
        let content = BASE64_STANDARD.decode(base64).ok()?;
        let media_type = match imagesize::image_type(&content).ok()? {
            ImageType::Png => "image/png",
            ImageType::Jpeg => "image/jpeg",
            ImageType::Gif => "image/gif",
            ImageType::Webp => "image/webp",
            _ => return None,
        };
        let size = imagesize::blob_size(&content).ok()?;
        Some(Self { name: name.to_owned(), media_type, base64, size })
    }

    fn tokens(&self) -> u64 {
        let squares = |pixels: usize| pixels.div_ceil(TOKEN_SIDE_PIXELS) as u64;
        (squares(self.size.width) * squares(self.size.height)).min(MAX_IMAGE_TOKENS)
    }
}

pub(crate) fn tokens_of(images: &[Image<'_>]) -> u64 {
    images.iter().map(Image::tokens).sum()
}

/// Those that `model` is shown, earliest first, and those that are too large for it.
pub(crate) fn sort_out<'a>(
    images: &'a [Image<'a>],
    model: &Model,
) -> (Vec<Image<'a>>, Vec<Image<'a>>) {
    let mut room = model.context_tokens / 100 * MAX_WINDOW_PERCENT;
    images.iter().cloned().partition(|image| {
        let ImageSize { width, height } = image.size;
        let fits = width.max(height) <= MAX_SIDE_PIXELS && image.tokens() <= room;
        room -= if fits { image.tokens() } else { 0 };
        fits
    })
}

impl<'r, 'a, W: Workbench> Run<'r, 'a, W> {
    pub(crate) fn images(&self) -> &'r [Image<'a>] {
        if self.conversation.standing.images_dropped { &[] } else { &self.speaker.images }
    }

    /// Takes the images out of the opening message for good, and tells the model that they are gone.
    pub(crate) fn drop_images(&mut self, provider_said: &str) {
        self.task.meter.note(format!("going on without the images: {provider_said}"));
        let notice = wording::images_not_shown(self.images(), wording::IMAGES_REFUSED);
        let conversation = &mut *self.conversation;
        conversation.standing.images_dropped = true;
        conversation.instruct_besides(&notice, Lasts::TheTask);
        conversation.opening = wording::paragraphs([&conversation.opening, &notice]);
        conversation.recorded_entries = 0;
        conversation.entries[0].json =
            self.speaker.endpoint.format.user_message(&[], &conversation.opening);
    }
}
