//! Which source a numbered shard was made from, kept in an extended attribute where there are any.
//!
//! A number alone would not tell a later run that its list of sources has shifted.

use crate::io::sink::Target;
use crate::io::{Site, Source};
use crate::{Error, Result};

pub fn note(target: &Target, source: &Source) {
    if let (Target::Site(Site::Local(path)), Some(site)) = (target, source.site()) {
        os::set(path, site.name().as_encoded_bytes());
    }
}

pub fn check(target: &Target, source: &Source) -> Result<()> {
    let (Target::Site(Site::Local(path)), Some(site)) = (target, source.site()) else {
        return Ok(());
    };
    match os::get(path).filter(|noted| noted != site.name().as_encoded_bytes()) {
        None => Ok(()),
        Some(noted) => Err(Error::invalid(format!(
            "{path:?} was made from {:?}, but would now stand for {:?}; give the same sources in the \
             same order, or write all anew with overwrite=True",
            String::from_utf8_lossy(&noted),
            site.name()
        ))),
    }
}

#[cfg(any(target_os = "linux", target_os = "macos"))]
mod os {
    const NAME: &str = "user.shardline.source";

    pub fn set(path: &std::path::Path, value: &[u8]) {
        _ = rustix::fs::setxattr(path, NAME, value, rustix::fs::XattrFlags::empty());
    }

    pub fn get(path: &std::path::Path) -> Option<Vec<u8>> {
        let mut value = [0; 1024];
        rustix::fs::getxattr(path, NAME, &mut value).ok().map(|length| value[..length].into())
    }
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
mod os {
    pub fn set(_: &std::path::Path, _: &[u8]) {}

    pub fn get(_: &std::path::Path) -> Option<Vec<u8>> {
        None
    }
}
