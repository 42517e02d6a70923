//! A small cache that forgets what it has held longest.

use std::collections::{HashMap, VecDeque};
use std::sync::{Mutex, PoisonError};

pub(crate) struct Memo<T> {
    max_weight: usize,
    contents: Mutex<Contents<T>>,
}

struct Contents<T> {
    entries: HashMap<String, (T, usize)>,
    oldest_first: VecDeque<String>,
    weight: usize,
}

impl<T: Clone> Memo<T> {
    pub(crate) fn new(max_weight: usize) -> Self {
        let contents =
            Contents { entries: HashMap::new(), oldest_first: VecDeque::new(), weight: 0 };
        Self { max_weight, contents: Mutex::new(contents) }
    }

    pub(crate) fn get(&self, key: &str) -> Option<T> {
        let contents = self.contents.lock().unwrap_or_else(PoisonError::into_inner);
        contents.entries.get(key).map(|(value, _)| value.clone())
    }

    pub(crate) fn put(&self, key: String, value: T, weight: usize) {
        let mut contents = self.contents.lock().unwrap_or_else(PoisonError::into_inner);
        match contents.entries.insert(key.clone(), (value, weight)) {
            Some((_, replaced)) => contents.weight -= replaced,
            None => contents.oldest_first.push_back(key),
        }
        contents.weight += weight;
        while contents.weight > self.max_weight
            && let Some(oldest) = contents.oldest_first.pop_front()
        {
            contents.weight -= contents.entries.remove(&oldest).map_or(0, |(_, weight)| weight);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_make_room() {
        let memo = Memo::new(5);
        for (key, weight) in [("a", 2), ("b", 1), ("b", 2), ("c", 3)] {
            memo.put(key.to_owned(), weight, weight);
        }
        assert_eq!(["a", "b", "c"].map(|key| memo.get(key)), [None, Some(2), Some(3)]);
    }
}
