//! Removes signatures and credentials from a URL, command or message before it is shown.

use std::path::Path;

const HIDDEN: &str = "***";
/// Programs that move data, and their subcommands.
const KNOWN_WORDS: [&str; 30] = [
    "ais", "aws", "azcopy", "bash", "bzip2", "cat", "cp", "curl", "dfs", "false", "fs", "gcloud",
    "get", "gsutil", "gunzip", "gzip", "hadoop", "hdfs", "object", "put", "rclone", "s3", "sh",
    "ssh", "storage", "true", "wget", "xz", "zcat", "zstd",
];
const SECRET_WORDS: [&str; 6] = ["auth", "credential", "key", "pass", "secret", "token"];
const OPERATORS: [&str; 5] = ["|", "||", "&&", ";", "&"];
const SHARD_SUFFIXES: [&str; 15] = [
    "tar",
    "tgz",
    "tfrecord",
    "tfrecords",
    "tfrec",
    "record",
    "gz",
    "zst",
    "bz2",
    "xz",
    "h5",
    "hdf5",
    "csv",
    "jsonl",
    "nc",
];

/// `url` without its user, password, query and fragment. A path object has made its `//` one slash.
pub fn url(url: &str) -> String {
    let Some(at) = url.find(":/") else { return url.to_owned() };
    let (scheme, mut rest) = url.split_at(at + if url[at..].starts_with("://") { 3 } else { 2 });
    // A password that is not escaped may hold what would end the host.
    let first = rest.split(['/', '?', '#']).next().unwrap_or(rest);
    let is_port = |text: &str| scheme.contains("http") && text.parse::<u16>().is_ok();
    if !first.contains(['@', '['])
        && first.split_once(':').is_some_and(|(_, after)| !is_port(after))
    {
        rest = rest.split_once('@').map_or(rest, |(_, after)| after);
    }
    // In a bucket `?` is a glob and `#` part of a key, unless something like `sig=` follows.
    if scheme.to_ascii_lowercase().contains("http") || rest.contains('=') {
        rest = rest.split(['?', '#']).next().unwrap_or(rest);
    }
    let host_end = rest.find('/').unwrap_or(rest.len());
    let host_start = rest[..host_end].rfind('@').map_or(0, |at| at + 1);
    format!("{scheme}{}", &rest[host_start..])
}

/// Whether `text` holds a URL's start, perhaps as a path object has spelled it.
pub fn has_url(text: &str) -> bool {
    text.split_once(":/").is_some_and(|(before, _)| {
        before.bytes().rev().take_while(u8::is_ascii_alphanumeric).count() > 1
    })
}

/// `text` with each URL in it redacted.
pub fn message(text: &str) -> String {
    let shown = text.split_inclusive(char::is_whitespace).map(|word| {
        let (name, end) = word
            .split_at(word.trim_end().trim_end_matches(['\'', '"', ':', ';', ',', ')', ']']).len());
        if has_url(name) { url(name) + end } else { word.to_owned() }
    });
    shown.collect()
}

/// What may be shown of a name that the user gave for a file, and that may be something else.
pub fn name(text: &str) -> String {
    match text.split_once("pipe:") {
        Some((before, command)) if !before.ends_with(char::is_alphanumeric) => {
            message(before) + &pipe(command)
        }
        _ if has_url(text) => url(text),
        _ => text.to_owned(),
    }
}

/// The name of a `pipe:` source or destination: those words of its command that are known to be
/// harmless. Any other may be a secret.
pub fn pipe(command: &str) -> String {
    let words = shlex::split(command).unwrap_or_else(|| vec![HIDDEN.into()]);
    let mut shown: Vec<_> = (0..words.len())
        .map(|at| shown_word(&words[at], at.checked_sub(1).map(|before| &words[before][..])))
        .collect();
    // A comment is not among the words.
    if shown == words && !command.contains('#') && words != [HIDDEN] {
        return format!("pipe:{command}");
    }
    shown.dedup_by(|a, b| a == HIDDEN && b == HIDDEN);
    format!("pipe:{}", shown.join(" "))
}

/// The last word of `command` that names a shard or a URL, without credentials.
pub fn shard_in(command: &str) -> Option<String> {
    // A word may be a command itself, as for `sh -c` and `ssh`.
    let words = shlex::split(command)?;
    let words: Vec<_> = words.iter().flat_map(|word| word.split_whitespace()).map(url).collect();
    let shard = words.iter().rfind(|word| has_shard_suffix(word));
    shard.or_else(|| words.iter().rfind(|word| has_url(word))).cloned()
}

fn shown_word(word: &str, before: Option<&str>) -> String {
    let is_made_of =
        |text: &str, others: &str| text.chars().all(|c| c.is_alphanumeric() || others.contains(c));
    let is_long_flag = |text: &str| {
        text.strip_prefix("--")
            .is_some_and(|name| name.bytes().all(|b| b.is_ascii_lowercase() || b == b'-'))
    };
    // Letters after a flag's first may be its value, unless all are flags that take none.
    let is_plain_flag = |text: &str| {
        text.strip_prefix('-').is_some_and(|letters| letters.chars().all(|c| "sSLfdcq".contains(c)))
    };
    let is_path = is_made_of(word, "_-./~+%*");
    let is_program = before.is_none_or(|before| OPERATORS.contains(&before)) && is_path;
    // The word after a flag is mostly its value.
    let is_value = before.is_some_and(|before| before.starts_with('-') && before != "-");
    let follows_secret_flag = before.is_some_and(|before| {
        is_long_flag(before) && SECRET_WORDS.iter().any(|word| before.contains(word))
    });
    let is_harmless = is_program
        || OPERATORS.contains(&word)
        || ["<", ">", ">>", "2>/dev/null"].contains(&word)
        || is_long_flag(word)
        || is_plain_flag(word)
        || word.len() == 2 && word.starts_with('-')
        || is_path && has_shard_suffix(word) && !word.starts_with('-') && !follows_secret_flag
        || !is_value && (KNOWN_WORDS.contains(&word) || Path::new(word).is_file());
    let is_url = word.split_once("://").is_some_and(|(scheme, rest)| {
        is_made_of(scheme, "+") && !rest.contains(char::is_whitespace)
    });
    match word.split_once('=') {
        _ if is_harmless => word.into(),
        // The shell ends a word at an operator too, and another command may follow.
        _ if is_url && !follows_secret_flag => url(word)
            .split(['?', '|', ';', '&', '<', '>', '$', '`'])
            .next()
            .unwrap_or(HIDDEN)
            .into(),
        Some((flag, _)) if is_long_flag(flag) => format!("{flag}={HIDDEN}"),
        _ => match shard_in(word).filter(|_| word.contains(' ')) {
            Some(shard) if is_made_of(&shard, "_-./~+%") => format!("{HIDDEN} {shard}"),
            _ => HIDDEN.into(),
        },
    }
}

pub(super) fn has_shard_suffix(word: &str) -> bool {
    let name = word.rsplit('/').next().unwrap_or(word).to_ascii_lowercase();
    // As in train.tfrecord-00001-of-00128.
    name.split('.')
        .skip(1)
        .any(|part| SHARD_SUFFIXES.contains(&part.split('-').next().unwrap_or(part)))
        || super::numbering::numbered(&name).is_some()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_harmless_words_of_a_command_are_shown() {
        let command =
            "curl -H 'Authorization: Bearer k' --token=k -u me:k 'https://me:k@h/a?sig=k' | zcat";
        assert_eq!(super::pipe(command), "pipe:curl -H *** --token=*** -u *** https://h/a | zcat");
        assert_eq!(super::pipe("ssh me@host 'cat /a/b.tar'"), "pipe:ssh *** *** /a/b.tar");
    }

    #[test]
    fn a_secret_leaves_a_command_however_it_is_passed() {
        for rest in [
            "-u  me:k3y",
            "-u \\\n me:k3y",
            "-ume:k3y",
            "-pk3y",
            "-sSu me:k3y",
            "-H'Cookie: k3y'",
            "-H Authorization:\\ Bearer\\ k3y",
            "-s\n--token k3y",
            "k3y",
            "-d key=k3y",
            "| KEY=k3y tool",
            "$(login k3y)",
            "# k3y\n",
            "http://h/b.tar|KEY=k3y cat",
            "s3://h/b.tar;KEY=k3y cat",
            "s3://h/b.tar?k3y",
            "--password k3y.nc.9 -",
            "-H 'Referer: https://h/k3y'",
        ] {
            let shown = super::pipe(&format!("curl {rest} a.tar"));
            assert!(!shown.contains("k3y") && shown.ends_with(" a.tar"), "{shown}");
        }
        assert_eq!(super::pipe("curl 'k3y"), "pipe:***");
    }

    #[test]
    fn a_password_leaves_a_url_whatever_it_holds() {
        for password in ["k", "k/k", "k#k", "k?k", "k@k", "12/k", "k/k@k"] {
            assert_eq!(super::url(&format!("s3://me:{password}@b/a")), "s3://b/a");
        }
        assert_eq!(super::url("http://h:80/a@b?k"), "http://h:80/a@b");
        assert_eq!(super::message("no 'http:/me:k@h/a?k': s3://b/a?"), "no 'http:/h/a': s3://b/a?");
    }

    #[test]
    fn a_plain_command_stays() {
        let command = "cat '/data/tokens.tar'  tokens.tar | gzip -d";
        assert_eq!(super::pipe(command), format!("pipe:{command}"));
    }
}
