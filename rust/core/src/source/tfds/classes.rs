//! The class names of a dataset's main ClassLabel.

use super::features::{FEATURES, Feature, Label};
use super::folder::{self, INFO, corrupt};
use crate::format::without_bom;
use crate::storage::Location;
use crate::{Interrupt, Result};

/// More classes than this, without names, are ids that nobody wants a list of.
const MAX_UNNAMED: usize = 1 << 20;

/// `target` is the supervised key. Without a main ClassLabel there are no classes.
pub fn read(
    folder: &Location,
    features: Option<&[Feature]>,
    target: Option<&str>,
    interrupt: &Interrupt,
) -> Result<Vec<String>> {
    let Some(features) = features else {
        // Only a file of names shows that a feature is a ClassLabel.
        for name in ["label"].into_iter().chain(target) {
            let label = Label { stem: name.replace('/', "."), classes: None };
            if let Some(names) = names(folder, &label, INFO, interrupt)? {
                return Ok(names);
            }
        }
        return Ok(Vec::new());
    };
    let Some(label) = main_label(features, target) else { return Ok(Vec::new()) };
    let unnamed = label.classes.filter(|&count| count <= MAX_UNNAMED).unwrap_or(0);
    let numbers = || (0..unnamed).map(|number| number.to_string()).collect();
    Ok(names(folder, label, FEATURES, interrupt)?.unwrap_or_else(numbers))
}

fn main_label<'a>(features: &'a [Feature], target: Option<&str>) -> Option<&'a Label> {
    let only = |fits: &dyn Fn(&str) -> bool| {
        let fitting = features.iter().filter(|feature| fits(&feature.name));
        let mut labels = fitting.filter_map(|feature| feature.label.as_ref());
        labels.next().filter(|_| labels.next().is_none())
    };
    only(&|name| name == "label")
        .or_else(|| only(&|name| Some(name) == target))
        .or_else(|| only(&|_| true))
        .or_else(|| only(&|name| name.ends_with("/label")))
}

/// `None` if it has no file. `origin` is the JSON file that names it.
fn names(
    folder: &Location,
    label: &Label,
    origin: &str,
    interrupt: &Interrupt,
) -> Result<Option<Vec<String>>> {
    let file = folder::within(folder, &format!("{}.labels.txt", label.stem), origin)?;
    let Some(bytes) = folder::read(&file, interrupt)? else { return Ok(None) };
    let text = std::str::from_utf8(without_bom(&bytes));
    let text = text.map_err(|error| corrupt(&file, format!("it is not UTF-8 text ({error})")))?;
    let mut names = Vec::from_iter(text.lines().map(|line| line.trim().to_owned()));
    // Where the count fits, an empty line is a class, and dropping it would renumber the others.
    if label.classes != Some(names.len()) {
        names.retain(|name| !name.is_empty());
    }
    match label.classes {
        Some(count) if count != names.len() => Err(corrupt(
            &file,
            format!("it has {} names, but {origin} says there are {count} classes", names.len()),
        )),
        _ => Ok(Some(names)),
    }
}
