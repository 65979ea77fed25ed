//! Removes signatures and credentials from a URL or command before it is shown.

const SECRET_WORDS: [&str; 8] =
    ["authorization", "bearer", "token", "secret", "password", "cookie", "api-key", "api_key"];
const SECRET_FLAGS: [&str; 4] = ["-u", "--user", "-H", "--header"];

/// `url` without its user, password, query and fragment.
pub fn url(url: &str) -> String {
    let Some((scheme, mut rest)) = url.split_once("://") else { return url.to_owned() };
    // A password that is not escaped may hold what would end the host.
    let first = rest.split(['/', '?', '#']).next().unwrap_or(rest);
    let is_port = |text: &str| scheme.contains("http") && text.parse::<u16>().is_ok();
    if !first.contains(['@', '['])
        && first.split_once(':').is_some_and(|(_, after)| !is_port(after))
    {
        rest = rest.split_once('@').map_or(rest, |(_, after)| after);
    }
    let rest = rest.split(['?', '#']).next().unwrap_or(rest);
    let host_end = rest.find('/').unwrap_or(rest.len());
    let host_start = rest[..host_end].rfind('@').map_or(0, |at| at + 1);
    format!("{scheme}://{}", &rest[host_start..])
}

/// The name of a `pipe:` source or destination.
pub fn pipe(line: &str) -> String {
    format!("pipe:{}", command(line))
}

/// `command` with its URLs redacted, and without headers and values that are named as secrets.
pub fn command(command: &str) -> String {
    let mut hide_next = false;
    let shown = words(command).map(|word| {
        if matches!(word, "" | "\\") {
            return word.to_owned();
        }
        let hidden = std::mem::take(&mut hide_next);
        let name = word.split(['=', ':']).next().unwrap_or(word);
        let lower = name.to_lowercase();
        let secret = SECRET_FLAGS.contains(&name)
            || !name.contains(['/', '.']) && SECRET_WORDS.iter().any(|w| lower.contains(w));
        if hidden {
            "***".to_owned()
        } else if let Some(flag @ ("-u" | "-H")) = word.get(..2).filter(|_| word.contains(':')) {
            format!("{flag}***")
        } else if secret && name.len() < word.len() {
            format!("{name}=***")
        } else if word.contains("://") {
            let shown = url(word);
            let quote = word.chars().next().filter(|c| "'\"".contains(*c) && !shown.ends_with(*c));
            shown + &quote.map(String::from).unwrap_or_default()
        } else {
            hide_next = secret && word.starts_with('-');
            word.to_owned()
        }
    });
    shown.collect::<Vec<_>>().join(" ")
}

/// Splits at the white space outside quotes.
fn words(command: &str) -> impl Iterator<Item = &str> {
    let mut quote = None;
    command.split(move |c| {
        match (quote, c) {
            (None, '\'' | '"') => quote = Some(c),
            (Some(open), _) if open == c => quote = None,
            _ => {}
        }
        c.is_ascii_whitespace() && quote.is_none()
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn secrets_leave_a_command() {
        let command =
            "curl -H 'Authorization: Bearer k' --token=k -u me:k 'https://me:k@h/a?sig=k'";
        assert_eq!(super::command(command), "curl -H *** --token=*** -u *** 'https://h/a'");
    }

    #[test]
    fn a_secret_leaves_a_command_however_it_is_spaced() {
        for rest in [
            "-u  me:k3y",
            "-u\tme:k3y",
            "-u \\\n me:k3y",
            "-ume:k3y",
            "-H'Cookie: k3y'",
            "-s\n--token k3y",
        ] {
            let shown = super::command(&format!("curl {rest} a.tar"));
            assert!(!shown.contains("k3y") && shown.ends_with(" a.tar"), "{shown}");
        }
    }

    #[test]
    fn a_password_leaves_a_url_whatever_it_holds() {
        for password in ["k", "k/k", "k#k", "k?k", "k@k", "12/k", "k/k@k"] {
            assert_eq!(super::url(&format!("s3://me:{password}@b/a")), "s3://b/a");
        }
        assert_eq!(super::url("http://h:80/a@b?k"), "http://h:80/a@b");
    }

    #[test]
    fn a_plain_command_stays() {
        let command = "cat '/data/my tokens.tar'  tokens.tar | gzip -d";
        assert_eq!(super::command(command), command);
    }
}
