//! Finds the name that a mistyped one was meant to be.

/// The choice that is most like `given`, which is known to be wrong, if any is like it.
pub fn nearest<'a>(given: &str, choices: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let given = given.to_lowercase();
    let likeness = |choice: &str| {
        let choice = choice.to_lowercase();
        let (short, long) =
            if given.len() < choice.len() { (&given, &choice) } else { (&choice, &given) };
        // As `shuffled` has `shuffle`, and `batch_size` has `batch`.
        let is_part = short.len() >= 3
            && (long.split('_').any(|word| word == short)
                || long.starts_with(short) && 2 * short.len() >= long.len());
        let is_slip = strsim::damerau_levenshtein(short, long) <= (long.len() + 1) / 4;
        let likeness = strsim::normalized_damerau_levenshtein(short, long);
        (is_part || is_slip || is_near(short.as_bytes(), long.as_bytes())).then_some(likeness)
    };
    let alike = choices.filter_map(|choice| Some((likeness(choice)?, choice)));
    alike.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, choice)| choice)
}

/// The end of a message about `given`.
pub fn hint<'a>(given: &str, choices: impl Iterator<Item = &'a str>) -> Option<String> {
    nearest(given, choices).map(|nearest| format!("; did you mean \"{nearest}\"?"))
}

/// Whether one could be a slip for the other. Short names and numbered ones differ on purpose.
pub fn is_near(given: &[u8], other: &[u8]) -> bool {
    let text = |name| String::from_utf8_lossy(name).to_lowercase();
    let (given, other) = (text(given), text(other));
    let letters = |name: &str| name.replace(|c: char| c.is_ascii_digit(), "");
    let slips = match given.len().max(other.len()) {
        0..3 => 0,
        3..7 => 1,
        _ => 2,
    };
    let is_packed = |suffix: &&str| other.strip_suffix(suffix) == Some(&given);
    given == other
        || [".gz", ".zst", ".bz2", ".xz"].iter().any(is_packed)
        || given.len().abs_diff(other.len()) <= slips
            && letters(&given) != letters(&other)
            && strsim::damerau_levenshtein(&given, &other) <= slips
}

#[cfg(test)]
mod tests {
    #[test]
    fn slips_are_near_and_other_names_are_not() {
        let is_near = |(a, b): (&str, &str)| super::is_near(a.as_bytes(), b.as_bytes());
        let slips =
            [("lable", "label"), ("Label", "label"), ("jpeg", "jpg"), ("captoins", "caption")];
        assert!(slips.into_iter().all(is_near));
        let others =
            [("x", "y"), ("png", "jpg"), ("cls2", "cls"), ("view1", "view2"), ("mask", "mark2")];
        assert!(!others.into_iter().any(is_near));
    }
}
