//! The `Read` tool. Its memory does not grow with the file or with its lines.

use std::io::{BufRead, BufReader, Read as _};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{MAX_LINE_BYTES, Outcome, open_regular, shown_line};
use crate::wording::results::{self, FileError};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Read {
    pub(super) file_path: String,
    offset: Option<usize>,
    limit: Option<usize>,
}

impl Read {
    pub(super) fn run(&self, path: &Path, max_bytes: usize) -> Outcome {
        let mut file = BufReader::new(open_regular(path)?);
        if file.fill_buf()?.contains(&0) {
            return Err(FileError::Binary);
        }
        let first = self.offset.unwrap_or(1).max(1);
        let limit = self.limit.filter(|limit| *limit > 0).unwrap_or(usize::MAX);
        let (mut text, mut line, mut number) = (String::new(), Vec::new(), 0);
        while next_line(&mut file, &mut line)? {
            number += 1;
            if number < first {
                continue;
            }
            let shown = format!("{number}\t{}\n", shown_line(&line));
            let is_full = !text.is_empty() && text.len() + shown.len() > max_bytes;
            if is_full || number - first == limit {
                return Ok(text + &results::more_lines(number));
            }
            text.push_str(&shown);
        }
        match number {
            0 => Ok(results::EMPTY_FILE.to_owned()),
            lines if lines < first => Err(FileError::PastTheEnd(lines)),
            _ => Ok(text),
        }
    }
}

/// Reads a little more of a line than can be shown, and skips the rest of it.
fn next_line(file: &mut impl BufRead, line: &mut Vec<u8>) -> std::io::Result<bool> {
    line.clear();
    file.take(MAX_LINE_BYTES as u64 + 2).read_until(b'\n', line)?;
    if !line.ends_with(b"\n") {
        file.skip_until(b'\n')?;
    }
    Ok(!line.is_empty())
}
