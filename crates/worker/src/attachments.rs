//! The images and files, put where the agent can read them.

use std::fs;
use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use lightsout_agent::Image;
use lightsout_core::protocol::{Assignment, Attachment, Download};

use crate::fault::Result;
use crate::shell::INPUTS_MOUNT;

const FOLDER: &str = "attachments";
const MAX_NAME_BYTES: usize = 100;

pub(crate) struct Attached<'a> {
    pub(crate) attachment: &'a Attachment,
    /// Its path in the sandbox, or why it is not there.
    pub(crate) place: Result<String, &'a str>,
    pub(crate) image: Option<Image<'a>>,
}

/// Only one file at a time is held decoded.
pub(crate) fn unpack<'a>(assignment: &'a Assignment, inputs: &Path) -> Result<Vec<Attached<'a>>> {
    let mut all = Vec::new();
    for (attachment, download) in assignment.brief.attachments.iter().zip(&assignment.files) {
        let missing = |why| Attached { attachment, place: Err(why), image: None };
        all.push(match download {
            Download::Missing(why) => missing(why),
            Download::Base64(base64) => match BASE64_STANDARD.decode(base64) {
                Err(_) => missing("it was damaged on its way"),
                Ok(content) => {
                    let name = format!("{:02}-{}", all.len() + 1, safe_name(&attachment.name));
                    fs::create_dir_all(inputs.join(FOLDER))?;
                    fs::write(inputs.join(FOLDER).join(&name), content)?;
                    let path = format!("{INPUTS_MOUNT}/{FOLDER}/{name}");
                    let image = Image::recognise(&path, base64);
                    Attached { attachment, place: Ok(path), image }
                }
            },
        });
    }
    Ok(all)
}

/// Means nothing to a file system or a shell. A long name keeps its end, which has the extension.
fn safe_name(name: &str) -> String {
    let name = name.replace(|c: char| !c.is_alphanumeric() && c != '.' && c != '-', "_");
    name[name.ceil_char_boundary(name.len().saturating_sub(MAX_NAME_BYTES))..].to_owned()
}
