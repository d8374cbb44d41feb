//! Tokens to JSON text. Each step gives `None`, and writes nothing, where JSON does not allow it.

pub struct Writer {
    pub text: String,
    is_pretty: bool,
    /// For each array or object that is open, its closing mark and how many names and values it holds.
    open: Vec<(char, usize)>,
}

impl Writer {
    pub fn new(is_pretty: bool) -> Self {
        Self { text: String::new(), is_pretty, open: Vec::new() }
    }

    pub fn open(&mut self, opener: char, closer: char) -> Option<()> {
        self.literal(opener.encode_utf8(&mut [0; 4]))?;
        self.open.push((closer, 0));
        Some(())
    }

    pub fn close(&mut self) -> Option<()> {
        let (closer, count) = self.open.pop_if(|(closer, count)| *closer == ']' || count.is_multiple_of(2))?;
        if count > 0 {
            self.new_line();
        }
        self.text.push(closer);
        Some(())
    }

    pub fn literal(&mut self, text: &str) -> Option<()> {
        let needs_name = matches!(self.open.last(), Some(('}', count)) if count.is_multiple_of(2));
        (!needs_name).then(|| self.push(text))
    }

    pub fn string(&mut self, text: &str) -> Option<()> {
        serde_json::to_string(text).ok().map(|quoted| self.push(&quoted))
    }

    fn push(&mut self, text: &str) {
        match self.open.last_mut().map(|(closer, count)| (*closer, std::mem::replace(count, *count + 1))) {
            None => self.text.extend((!self.text.is_empty()).then_some('\n')),
            Some(('}', before)) if before % 2 == 1 => self.text.push_str(if self.is_pretty { ": " } else { ":" }),
            Some((_, before)) => {
                self.text.extend((before > 0).then_some(','));
                self.new_line();
            }
        }
        self.text.push_str(text);
    }

    fn new_line(&mut self) {
        if self.is_pretty {
            self.text.push('\n');
            self.text.extend(std::iter::repeat_n("  ", self.open.len()));
        }
    }
}
