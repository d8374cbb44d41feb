//! Text.

use crate::native::functions;

functions! {
    /// The text without its leading and trailing blanks.
    fn strip(text: &str) -> &str {
        text.trim_matches(' ')
    }

    /// The text in capital letters.
    fn upcase<'a>(text: &str, out: &'a mut String) -> &'a str {
        out.extend(text.chars().flat_map(char::to_uppercase));
        out
    }
}
