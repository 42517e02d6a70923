//! Keeps the head and tail of a command's output in memory, and spills the whole to a file.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering};

use crate::command::MAX_KEEP_BYTES;

const MAX_SPILL_BYTES: usize = 16 << 20;
/// Each further spill file replaces the oldest.
const MAX_SPILL_FILES: u64 = 32;

pub(super) struct Capture {
    keep_bytes: usize,
    total_bytes: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    spill: Option<Spill>,
}

impl Capture {
    pub(super) fn new(keep_bytes: usize) -> Self {
        let keep_bytes = keep_bytes.min(MAX_KEEP_BYTES);
        Self { keep_bytes, total_bytes: 0, head: Vec::new(), tail: VecDeque::new(), spill: None }
    }

    pub(super) fn finish(mut self) -> String {
        let tail = self.tail.make_contiguous();
        if self.total_bytes <= self.keep_bytes {
            self.head.extend_from_slice(tail);
            return String::from_utf8_lossy(&self.head).into_owned();
        }
        let cut = self.total_bytes - self.keep_bytes;
        let rest = self.spill.and_then(|spill| spill.finish(self.total_bytes, tail).ok());
        let rest = rest.as_deref().unwrap_or("they could not be saved");
        let (head, tail) = (String::from_utf8_lossy(&self.head), String::from_utf8_lossy(tail));
        // The cuts may have gone through a character.
        let head = head.trim_end_matches(char::REPLACEMENT_CHARACTER);
        let tail = tail.trim_start_matches(char::REPLACEMENT_CHARACTER);
        format!("{head}\n[{cut} bytes cut; {rest}]\n{tail}")
    }
}

impl Write for Capture {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let fitted = self.total_bytes <= self.keep_bytes;
        self.total_bytes += bytes.len();
        // A full disk costs the spill file, not the command.
        if fitted && self.total_bytes > self.keep_bytes {
            let so_far = [&self.head, &*self.tail.make_contiguous(), bytes].concat();
            self.spill = Spill::create().and_then(|spill| spill.append(&so_far)).ok();
        } else {
            self.spill = self.spill.take().and_then(|spill| spill.append(bytes).ok());
        }

        let head_room = self.keep_bytes / 2 - self.head.len();
        let (head, tail) = bytes.split_at(head_room.min(bytes.len()));
        self.head.extend_from_slice(head);
        self.tail.extend(tail);
        self.tail.drain(..self.tail.len().saturating_sub(self.keep_bytes.div_ceil(2)));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Spill {
    path: String,
    file: File,
    room: usize,
}

impl Spill {
    fn create() -> io::Result<Self> {
        static CREATED: AtomicU64 = AtomicU64::new(0);
        let path_of = |number| format!("/tmp/output-{number}.log");
        let number = CREATED.fetch_add(1, Ordering::Relaxed) + 1;
        if number > MAX_SPILL_FILES {
            fs::remove_file(path_of(number - MAX_SPILL_FILES)).ok();
        }
        let path = path_of(number);
        Ok(Self { file: File::create_new(&path)?, path, room: MAX_SPILL_BYTES })
    }

    fn append(mut self, bytes: &[u8]) -> io::Result<Self> {
        let fitting = &bytes[..bytes.len().min(self.room)];
        self.file.write_all(fitting)?;
        self.room -= fitting.len();
        Ok(self)
    }

    /// Says what the file holds.
    fn finish(mut self, total_bytes: usize, tail: &[u8]) -> io::Result<String> {
        let unsaved = total_bytes.saturating_sub(MAX_SPILL_BYTES);
        if unsaved <= tail.len() {
            self.file.write_all(&tail[tail.len() - unsaved..])?;
            return Ok(format!("the whole output is in {}", self.path));
        }
        write!(self.file, "\n[{} bytes cut]\n", unsaved - tail.len())?;
        self.file.write_all(tail)?;
        Ok(format!("the first {} MiB and the end are in {}", MAX_SPILL_BYTES >> 20, self.path))
    }
}
