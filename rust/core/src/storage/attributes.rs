//! Extended attributes of local files, where the system has them.

use std::path::Path;

#[cfg(any(target_os = "linux", target_os = "macos"))]
pub fn set(path: &Path, name: &str, value: &[u8]) -> bool {
    rustix::fs::setxattr(path, name, value, rustix::fs::XattrFlags::empty()).is_ok()
}

#[cfg(any(target_os = "linux", target_os = "macos"))]
pub fn get(path: &Path, name: &str) -> Option<Vec<u8>> {
    let mut value = [0; 1024];
    rustix::fs::getxattr(path, name, &mut value).ok().map(|length| value[..length].into())
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
pub fn set(_: &Path, _: &str, _: &[u8]) -> bool {
    false
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
pub fn get(_: &Path, _: &str) -> Option<Vec<u8>> {
    None
}
