//! The numbers in the names of shards.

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
