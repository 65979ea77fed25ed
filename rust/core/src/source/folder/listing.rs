//! Finds the files of a folder, and their classes, in the order of torchvision's ImageFolder.

use std::collections::{BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::classes::Splits;
use super::stems;
use super::tree::Tree;
use crate::error::require;
use crate::format::signature::{AUDIO_SUFFIXES, IMAGE_SUFFIXES};
use crate::runtime::process::cores;
use crate::runtime::scheduler::in_parallel;
use crate::storage::Location;
use crate::storage::remote::{self, Object, RemoteTree};
use crate::storage::tree::is_hidden;
use crate::{Error, Interrupt, Result};

/// The only images that a folder had when states had version 1.
const FIRST_IMAGES: [&str; 9] = ["jpg", "jpeg", "png", "webp", "ppm", "pgm", "bmp", "tif", "tiff"];

/// What one sample is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum By {
    File,
    Stem,
}

/// One for each file.
pub enum Labels {
    Numbers(Vec<i64>),
    Names(Vec<OsString>),
}

#[derive(Clone)]
pub struct File {
    /// Relative to the root.
    pub path: PathBuf,
    /// For a URL that was given as such, since it may have a signature of its own.
    pub object: Option<Arc<Object>>,
}

#[derive(Default)]
pub struct Listing {
    /// What the files' paths are relative to.
    pub root: PathBuf,
    /// The bucket, if the root is a folder in one.
    pub bucket: Option<RemoteTree>,
    pub files: Vec<File>,
    /// If samples go by stem: the first file of each, and then the count of all.
    pub bounds: Option<Vec<usize>>,
    /// One for each sample that has a class; those come first. They count the classes that were found.
    pub labels: Vec<i64>,
    /// The number that each label stands for, unless that is itself.
    pub numbers: Vec<i64>,
    pub classes: Vec<OsString>,
    /// The files that were no samples when states had version 1.
    pub restored: Vec<u64>,
    /// What was left out, or looks wrong.
    pub notices: Vec<String>,
    /// Each sample's key in a tar, once one is written.
    pub packed_keys: OnceLock<Vec<Vec<u8>>>,
}

/// Whether the text of a URL names a folder, and not files.
pub fn is_remote_folder(url: &str) -> bool {
    remote::names_folder(url, |path| {
        let mut suffixes = IMAGE_SUFFIXES.iter().chain(&AUDIO_SUFFIXES).chain(&["txt"]);
        suffixes.any(|suffix| extension(path) == *suffix)
    })
}

impl Listing {
    /// Numbers each class by its place in `classes`.
    fn numbered(mut self, classes: Option<Vec<OsString>>) -> Result<Listing> {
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

    /// Numbers the classes as `given`, or else as the training split beside them does.
    fn numbered_like_siblings(
        mut self,
        given: Option<Vec<OsString>>,
        tree: Tree,
        by_glob: bool,
    ) -> Result<Listing> {
        let classes = match given {
            None => Splits(tree).of_sibling(&self.root, &self.classes, by_glob)?,
            given => given,
        };
        if let Tree::Remote(bucket, _) = tree {
            self.notices.extend(bucket.refused().map(|folder| {
                format!(
                    "{folder:?} may not be listed, so other splits may number their classes \
                     differently; pass classes="
                )
            }));
        }
        self.numbered(classes)
    }

    /// `extensions` are in lower case. By default they are those of images, or of text if most
    /// files are that, or by stem any.
    pub fn of_folder(
        root: &Location,
        split: Option<&OsStr>,
        given: Option<Vec<OsString>>,
        extensions: Option<Vec<String>>,
        by: By,
        interrupt: &Interrupt,
    ) -> Result<Listing> {
        let (root, bucket) = match root {
            Location::Local(path) => (path.clone(), None),
            Location::Remote(folder) => {
                let cause =
                    "an HTTP server cannot list its files; pass a list of URLs, or use braces";
                let unlisted = || Error::invalid(format!("{}: {cause}", folder.url));
                (folder.path(), Some(RemoteTree::around(folder).ok_or_else(unlisted)?))
            }
        };
        let tree = bucket.as_ref().map_or(Tree::Local, |bucket| Tree::Remote(bucket, interrupt));
        tree.prefetch(&split.map_or_else(|| root.clone(), |split| root.join(split)))?;
        let (root, of_splits) = match split {
            Some(split) => match Splits(tree).of_split(&root, split) {
                Err(Error::Read { .. }) if given.is_some() => (root.join(split), None),
                found => found.map(|(own, all)| (own, Some(all)))?,
            },
            None if given.is_none() => {
                let way_out =
                    "choose one with split=, or if they are classes, list them all in classes=";
                Splits(tree).check_not_splits(&root, way_out).map(|()| (root, None))?
            }
            None => (root, None),
        };
        let mut listing = Listing::find(tree, &root, extensions, by, interrupt)?;
        if listing.has_own_labels(by) {
            listing = Listing { labels: vec![], classes: given.unwrap_or_default(), ..listing };
        } else {
            listing = listing.numbered_like_siblings(given.or(of_splits), tree, false)?;
        }
        Listing { bucket, ..listing }.grouped(by)
    }

    fn find(
        tree: Tree,
        root: &Path,
        extensions: Option<Vec<String>>,
        by: By,
        interrupt: &Interrupt,
    ) -> Result<Listing> {
        let (classes, loose) = tree.children(root, interrupt)?;
        let files_of = |n: usize, interrupt: &Interrupt| tree.files(&classes[n], interrupt);
        let nested = in_parallel(classes.len(), 4 * cores(), interrupt, files_of)?;
        let count = |among: &[&str]| {
            let all = nested.iter().flatten().chain(loose.iter().filter(|_| classes.is_empty()));
            all.filter(|path| among.contains(&&extension(path)[..])).count()
        };
        let is_default = extensions.is_none();
        let extensions: Vec<&str> = match &extensions {
            Some(given) => given.iter().map(String::as_str).collect(),
            None if count(&["txt"]) > 2 * count(&IMAGE_SUFFIXES) => vec!["txt"],
            None if count(&IMAGE_SUFFIXES) == 0 && count(&AUDIO_SUFFIXES) > 0 => {
                AUDIO_SUFFIXES.into()
            }
            None => IMAGE_SUFFIXES.into(),
        };
        let is_taken = |path: &PathBuf| {
            let has_extension = extensions.contains(&&extension(path)[..]);
            let is_member = |(_, field): (_, Vec<u8>)| {
                is_default || has_extension || extensions.iter().any(|own| own.as_bytes() == field)
            };
            if by == By::File {
                has_extension
            } else {
                stems::key_and_field(path).is_some_and(is_member)
            }
        };
        let mut listing = Listing { root: root.into(), ..Listing::default() };
        let (groups, mut left_out) = match classes.is_empty() || by == By::Stem {
            true => (nested.into_iter().chain([loose]).collect(), vec![]),
            false => (nested, loose),
        };
        for (label, paths) in groups.into_iter().enumerate() {
            let (taken, others): (Vec<_>, Vec<_>) = paths.into_iter().partition(is_taken);
            left_out.extend(others);
            if let Some(class) = classes.get(label) {
                listing.classes.push(class.file_name().unwrap_or_default().into());
                listing.labels.extend(taken.iter().map(|_| label as i64));
                listing.notices.extend(
                    taken.is_empty().then(|| format!("class {label}, {class:?}, has no samples")),
                );
            }
            let below = taken.iter().map(|path| path.strip_prefix(root).unwrap_or(path));
            listing.files.extend(below.map(|path| File { path: path.into(), object: None }));
        }
        if is_default && by == By::File && extensions == IMAGE_SUFFIXES {
            let files = (0..).zip(&listing.files);
            listing.restored = files
                .filter(|(_, file)| !FIRST_IMAGES.contains(&&extension(&file.path)[..]))
                .map(|(id, _)| id)
                .collect();
        }
        let advice = match by {
            By::File => format!(
                "a sample is a file in a class folder that ends in one of {extensions:?}, or in one of extensions="
            ),
            By::Stem if is_default => "a file needs a suffix, which names its field".into(),
            By::Stem => format!("a file must end in one of extensions={extensions:?}"),
        };
        if listing.files.is_empty() {
            return Err(Error::NotFound(format!("{root:?} has no samples: {advice}")));
        }
        // By stem, to name the extensions is to ask for the other files to be left out.
        let (count, is_asked) = (left_out.len(), by == By::Stem && !is_default);
        listing.notices.extend(left_out.first().filter(|_| !is_asked).map(|first| {
            format!("{count} of the files are left out, such as {first:?}: {advice}")
        }));
        Ok(listing)
    }

    /// Without `labels`, hidden files are left out, and the folders that hold the others are their
    /// classes, if there are several.
    pub fn of_files(
        files: Vec<Location>,
        labels: Option<Labels>,
        given: Option<Vec<OsString>>,
        by: By,
        interrupt: &Interrupt,
    ) -> Result<Listing> {
        fn class(file: &File) -> &OsStr {
            file.path.parent().and_then(Path::file_name).unwrap_or_default()
        }
        let mut files = Vec::from_iter(files.into_iter().map(|file| match file {
            Location::Local(path) => File { path, object: None },
            Location::Remote(object) => File { path: object.path(), object: Some(object) },
        }));
        let mut root =
            files.first().and_then(|file| file.path.parent()).unwrap_or(Path::new("")).to_owned();
        while !files.iter().all(|file| file.path.starts_with(&root)) && root.pop() {}
        let below = |file: &File| File {
            path: file.path.strip_prefix(&root).unwrap_or(&file.path).to_owned(),
            object: file.object.clone(),
        };
        if let Some(labels) = labels {
            let files = files.iter().map(below).collect();
            return Listing { root, files, ..Listing::default() }
                .labelled(labels, given)?
                .grouped(by);
        }
        // A folder further up, such as `.cache`, says nothing of the files that were named in it.
        let count = files.len();
        files.retain(|file| {
            let hides = |(height, name)| {
                name == "__MACOSX" || height < 2 && name != ".." && is_hidden(name)
            };
            !below(file).path.iter().rev().enumerate().any(hides)
        });
        require(
            !files.is_empty() || count == 0,
            "all of the files are hidden, so there are no samples",
        )?;
        let (mut classes, mut labels) = number_names(files.iter().map(class));
        if classes.len() < 2 && given.is_none() {
            (classes, labels) = Default::default();
        }
        let files = files.iter().map(below).collect();
        let listing = Listing { root, files, labels, classes, ..Listing::default() };
        if listing.has_own_labels(by) {
            return Listing { labels: vec![], classes: given.unwrap_or_default(), ..listing }
                .grouped(by);
        }
        match listing.files.first().and_then(|file| file.object.as_deref()).map(RemoteTree::around)
        {
            None => listing.numbered_like_siblings(given, Tree::Local, true),
            Some(None) => listing.numbered(given),
            Some(Some(bucket)) => {
                listing.numbered_like_siblings(given, Tree::Remote(&bucket, interrupt), true)
            }
        }?
        .grouped(by)
    }

    fn labelled(self, labels: Labels, given: Option<Vec<OsString>>) -> Result<Listing> {
        let listing = match labels {
            Labels::Numbers(labels) => {
                let count = given.as_ref().map_or(i64::MAX, |names| names.len() as i64);
                // Negative labels are the usual way to say that a sample has none.
                if let Some(label) = labels.iter().find(|&&label| label >= count) {
                    return Err(Error::invalid(format!(
                        "labels= has {label}, but classes= has only {count} names"
                    )));
                }
                Listing { labels, classes: given.unwrap_or_default(), ..self }
            }
            Labels::Names(names) => {
                let (classes, labels) = number_names(names.iter().map(OsString::as_os_str));
                Listing { labels, classes, ..self }.numbered(given)?
            }
        };
        match (listing.labels.len(), listing.files.len()) {
            (labels, files) if labels == files => Ok(listing),
            (labels, files) => {
                Err(Error::invalid(format!("there are {labels} labels for {files} files")))
            }
        }
    }

    /// Whether samples have `.cls` files, so that their folders are no classes.
    fn has_own_labels(&self, by: By) -> bool {
        let is_label =
            |file: &File| stems::key_and_field(&file.path).is_some_and(|own| own.1 == b"cls");
        by == By::Stem && self.files.iter().any(is_label)
    }

    /// Puts the files of each sample together, and keeps one label for them.
    fn grouped(self, by: By) -> Result<Listing> {
        if by == By::File {
            return Ok(self);
        }
        let shown = |path: &Path| self.root.join(path);
        let groups = stems::grouped(self.files.iter().map(|file| &*file.path)).map_err(|path| {
            Error::invalid(format!("{:?} needs a stem and a suffix for by=\"stem\"", shown(path)))
        })?;
        let (mut files, mut bounds, mut labels) = (Vec::new(), vec![0], Vec::new());
        for group in groups {
            let label = self.labels.get(group[0]);
            if let Some(&other) = group.iter().find(|&&file| self.labels.get(file) != label) {
                let [first, other] = [group[0], other].map(|file| shown(&self.files[file].path));
                return Err(Error::invalid(format!(
                    "{first:?} and {other:?} are one sample, but have different labels"
                )));
            }
            labels.extend(label);
            files.extend(group.into_iter().map(|file| self.files[file].clone()));
            bounds.push(files.len());
        }
        Ok(Listing { files, bounds: Some(bounds), labels, ..self })
    }
}

/// The different names in sorted order, and the place of each of `names` among them.
fn number_names<'a>(names: impl Iterator<Item = &'a OsStr> + Clone) -> (Vec<OsString>, Vec<i64>) {
    let sorted = Vec::from_iter(names.clone().collect::<BTreeSet<_>>());
    let places = names.map(|name| sorted.partition_point(|own| *own < name) as i64).collect();
    (sorted.into_iter().map(Into::into).collect(), places)
}

/// In lower case.
pub fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}
