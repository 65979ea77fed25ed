//! Records how libjpeg-turbo was configured, since pip hides what its build prints.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let folders = std::env::var("DEP_TURBOJPEG_INCLUDE").unwrap_or_default();
    let config: String = folders
        .split(',')
        .filter_map(|folder| std::fs::read_to_string(format!("{folder}/jconfig.h")).ok())
        .collect();
    let defined = |name: &str| {
        let value = |line: &str| {
            Some(
                line.strip_prefix("#define ")?
                    .strip_prefix(name)?
                    .strip_prefix(' ')?
                    .trim()
                    .to_owned(),
            )
        };
        config.lines().find_map(value).unwrap_or_default()
    };
    println!("cargo::rustc-env=TURBOJPEG_VERSION={}", defined("LIBJPEG_TURBO_VERSION"));
    println!("cargo::rustc-env=TURBOJPEG_SIMD={}", defined("WITH_SIMD"));
}
