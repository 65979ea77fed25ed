//! The numbers in the names of shards.

/// The names of a numbered destination's shards.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Numbering {
    pub before: String,
    /// The least number of digits.
    pub width: u8,
    pub after: String,
}

impl Numbering {
    pub fn name(&self, number: u64) -> String {
        let (Numbering { before, after, .. }, width) = (self, self.width.into());
        format!("{before}{number:0width$}{after}")
    }

    pub fn number_of(&self, name: &str) -> Option<u64> {
        self.number_at_any_width(name).filter(|&number| self.name(number) == name)
    }

    pub fn number_at_any_width(&self, name: &str) -> Option<u64> {
        let digits = name.strip_prefix(&self.before)?.strip_suffix(&self.after)?;
        // After a digit, another width may be another series': `part1` and `10000`, or `part11` and `0000`.
        let is_ambiguous = self.before.ends_with(|c: char| c.is_ascii_digit())
            && digits.len() != usize::from(self.width);
        digits.parse().ok().filter(|_| !is_ambiguous)
    }
}

/// The text before, the digits of, and the text after the 1 in a name like `train-00001-of-00004`.
pub(super) fn numbered(name: &str) -> Option<(&str, &str, &str)> {
    const MAX_DIGITS: usize = 7;
    let (front, after) = name.split_at(name.rfind("-of-")?);
    let (before, digits) =
        front.split_at(front.trim_end_matches(|c: char| c.is_ascii_digit()).len());
    let is_numbered = (1..=MAX_DIGITS).contains(&digits.len())
        && after[4..].starts_with(|c: char| c.is_ascii_digit());
    is_numbered.then_some((before, digits, after))
}
