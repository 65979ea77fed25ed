//! Finds the files of a folder, and their classes, in the order of torchvision's ImageFolder.

use std::collections::{BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::io::ErrorKind::NotFound;
use std::path::{Path, PathBuf};

use super::classes;
use crate::error::require;
use crate::format::signature::IMAGE_SUFFIXES;
use crate::runtime::process::cores;
use crate::runtime::scheduler::in_parallel;
use crate::storage::paths::{portable, unreadable};
use crate::storage::tree::{self, Entry, is_hidden};
use crate::{Error, Interrupt, Result};

/// The only images that a folder had when states had version 1.
const FIRST_IMAGES: [&str; 9] = ["jpg", "jpeg", "png", "webp", "ppm", "pgm", "bmp", "tif", "tiff"];

#[derive(Default)]
pub struct Listing {
    /// What the files' paths are relative to.
    pub root: PathBuf,
    pub files: Vec<PathBuf>,
    /// One for each file, or none. They count the classes that were found.
    pub labels: Vec<i64>,
    /// The number that each label stands for, unless that is itself.
    pub numbers: Vec<i64>,
    pub classes: Vec<OsString>,
    /// The files that were no samples when states had version 1.
    pub restored: Vec<u64>,
    /// What was left out, or looks wrong.
    pub notices: Vec<String>,
}

impl Listing {
    /// Numbers each class by its place in `given`, or else as the training split beside it does.
    fn numbered(mut self, given: Option<Vec<OsString>>, by_glob: bool) -> Result<Listing> {
        let classes = given.or_else(|| classes::of_sibling(&self.root, &self.classes, by_glob));
        let Some(classes) = classes else { return Ok(self) };
        let places: HashMap<_, _> = classes.iter().zip(0..).collect();
        require(places.len() == classes.len(), "classes= has a name twice")?;
        let used: BTreeSet<_> = self.labels.iter().collect();
        let number = |(class, label): (&OsString, i64)| match places.get(class) {
            Some(&place) => Ok(place),
            None if !used.contains(&label) => Ok(-1),
            None => Err(Error::invalid(format!(
                "{:?} has the class {class:?}, which classes= lacks",
                self.root
            ))),
        };
        self.numbers = self.classes.iter().zip(0..).map(number).collect::<Result<_>>()?;
        Ok(Listing { classes, ..self })
    }

    /// `extensions` are in lower case. By default they are those of images, or of text if most
    /// files are that.
    pub fn of_folder(
        root: &Path,
        split: Option<&OsStr>,
        given: Option<Vec<OsString>>,
        extensions: Option<Vec<String>>,
        interrupt: &Interrupt,
    ) -> Result<Listing> {
        let (root, of_splits) = match split {
            Some(split) => classes::of_split(root, split).map(|(root, all)| (root, Some(all)))?,
            None if given.is_none() => {
                let way_out =
                    "choose one with split=, or if they are classes, list them all in classes=";
                classes::check_not_splits(root, way_out).map(|()| (root.into(), None))?
            }
            None => (root.into(), None),
        };
        Listing::find(&root, extensions, interrupt)?.numbered(given.or(of_splits), false)
    }

    fn find(
        root: &Path,
        extensions: Option<Vec<String>>,
        interrupt: &Interrupt,
    ) -> Result<Listing> {
        let (classes, loose): (Vec<_>, Vec<_>) =
            walk(root, 1, interrupt)?.into_iter().partition(|path| path.is_dir());
        let files_of = |n: usize, interrupt: &Interrupt| walk(&classes[n], usize::MAX, interrupt);
        let nested = in_parallel(classes.len(), 4 * cores(), interrupt, files_of)?;
        let count = |among: &[&str]| {
            let all = nested.iter().flatten().chain(loose.iter().filter(|_| classes.is_empty()));
            all.filter(|path| among.contains(&&extension(path)[..])).count()
        };
        let is_default = extensions.is_none();
        let extensions: Vec<&str> = match &extensions {
            Some(given) => given.iter().map(String::as_str).collect(),
            None if count(&["txt"]) > 2 * count(&IMAGE_SUFFIXES) => vec!["txt"],
            None => IMAGE_SUFFIXES.into(),
        };
        let mut listing = Listing { root: root.into(), ..Listing::default() };
        let (groups, mut left_out) =
            if classes.is_empty() { (vec![loose], vec![]) } else { (nested, loose) };
        for (label, paths) in groups.into_iter().enumerate() {
            let (taken, others): (Vec<_>, Vec<_>) =
                paths.into_iter().partition(|path| extensions.contains(&&extension(path)[..]));
            left_out.extend(others);
            if let Some(class) = classes.get(label) {
                listing.classes.push(class.file_name().unwrap_or_default().into());
                listing.labels.extend(taken.iter().map(|_| label as i64));
                listing.notices.extend(
                    taken.is_empty().then(|| format!("class {label}, {class:?}, has no samples")),
                );
            }
            listing
                .files
                .extend(taken.iter().filter_map(|path| Some(path.strip_prefix(root).ok()?.into())));
        }
        if is_default && extensions != ["txt"] {
            let files = (0..).zip(&listing.files);
            listing.restored = files
                .filter(|(_, path)| !FIRST_IMAGES.contains(&&extension(path)[..]))
                .map(|(id, _)| id)
                .collect();
        }
        let advice = format!(
            "a sample is a file in a class folder that ends in one of {extensions:?}, or in one of extensions="
        );
        if listing.files.is_empty() {
            return Err(Error::NotFound(format!("{root:?} has no samples: {advice}")));
        }
        let count = left_out.len();
        listing.notices.extend(left_out.first().map(|first| {
            format!("{count} of the files are left out, such as {first:?}: {advice}")
        }));
        Ok(listing)
    }

    /// Without `labels`, hidden files are left out, and the folders that hold the others are their
    /// classes, if there are several.
    pub fn of_files(
        mut files: Vec<PathBuf>,
        labels: Option<Vec<i64>>,
        given: Option<Vec<OsString>>,
    ) -> Result<Listing> {
        fn class(path: &Path) -> &OsStr {
            path.parent().and_then(Path::file_name).unwrap_or_default()
        }
        let mut root =
            files.first().and_then(|path| path.parent()).unwrap_or(Path::new("")).to_owned();
        while !files.iter().all(|path| path.starts_with(&root)) && root.pop() {}
        let below = |path: &PathBuf| path.strip_prefix(&root).unwrap_or(path).to_owned();
        if let Some(labels) = labels {
            if labels.len() != files.len() {
                let (labels, files) = (labels.len(), files.len());
                return Err(Error::invalid(format!("there are {labels} labels for {files} files")));
            }
            let (files, classes) = (files.iter().map(below).collect(), given.unwrap_or_default());
            return Ok(Listing { root, files, labels, classes, ..Listing::default() });
        }
        // A folder further up, such as `.cache`, says nothing of the files that were named in it.
        files.retain(|path| {
            let hides = |(height, name)| {
                name == "__MACOSX" || height < 2 && name != ".." && is_hidden(name)
            };
            !below(path).iter().rev().enumerate().any(hides)
        });
        let mut classes: Vec<OsString> = files.iter().map(|path| class(path).into()).collect();
        classes.sort_unstable();
        classes.dedup();
        if classes.len() < 2 && given.is_none() {
            classes.clear();
        }
        let number =
            |path: &PathBuf| classes.binary_search_by(|own| own.as_os_str().cmp(class(path))).ok();
        let labels = files.iter().filter_map(number).map(|n| n as i64).collect();
        let files = files.iter().map(below).collect();
        Listing { root, files, labels, classes, ..Listing::default() }.numbered(given, true)
    }
}

/// In lower case.
pub fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// What is not hidden under `folder`, by folder and then by name. Beyond depth 1, only files.
fn walk(folder: &Path, depth: usize, interrupt: &Interrupt) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    tree::walk(folder, depth, interrupt, |path, entry| {
        match entry {
            Entry::File => paths.push(path),
            Entry::Folder if depth == 1 => paths.push(path),
            Entry::Folder | Entry::Special => {}
            Entry::LinkToNothing => return Err(unreadable(&path, &NotFound.into())),
            Entry::Loop => {
                let cause = "it links to a folder that holds it".into();
                return Err(Error::Read { url: path.to_string_lossy().into(), cause, errno: None });
            }
        }
        Ok(())
    })?;
    let place = |path: &PathBuf| {
        (
            path.parent().map(|folder| portable(folder).into_owned()),
            path.file_name().map(OsStr::to_owned),
        )
    };
    paths.sort_by_cached_key(place);
    Ok(paths)
}
