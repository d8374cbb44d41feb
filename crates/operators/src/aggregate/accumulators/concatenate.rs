use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringViewArray};
use penstock_base::types::TEXT;
use penstock_base::{Cancel, Diagnostic, Result};

use super::Accumulator;

/// What a view's length can count.
const MOST_BYTES: usize = i32::MAX as usize;

pub struct Concatenate {
    separator: String,
    texts: Vec<Option<String>>,
    text_bytes: usize,
}

impl Concatenate {
    pub fn new(separator: &str) -> Self {
        Self { separator: separator.to_owned(), texts: Vec::new(), text_bytes: 0 }
    }
}

impl Accumulator for Concatenate {
    fn resize(&mut self, groups: usize) {
        self.texts.resize(groups, None);
    }

    fn update(&mut self, ids: &[u32], values: &ArrayRef) -> Result<()> {
        let values = arrow::compute::cast(values, &TEXT)?;
        for (&id, value) in ids.iter().zip(values.as_string_view().iter().flatten()) {
            self.text_bytes += self.separator.len() + value.len();
            match &mut self.texts[id as usize] {
                Some(text) if text.len() + self.separator.len() + value.len() > MOST_BYTES => {
                    return Err(Diagnostic::data(
                        "the joined text of one group is over 2GB, the most that a value holds",
                    )
                    .hint("group by more keys, or join fewer rows"));
                }
                Some(text) => text.extend([self.separator.as_str(), value]),
                empty => *empty = Some(value.to_owned()),
            }
        }
        Ok(())
    }

    fn finish(&mut self, _: &Cancel) -> Result<ArrayRef> {
        Ok(Arc::new(std::mem::take(&mut self.texts).into_iter().collect::<StringViewArray>()))
    }

    fn bytes(&self) -> usize {
        size_of_val(self.texts.as_slice()) + self.text_bytes
    }
}
