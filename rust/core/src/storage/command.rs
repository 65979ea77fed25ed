//! The process of a `pipe:` command, which ends when it is dropped.

use std::io;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use crate::{Error, Interrupt, Result};

pub struct Running {
    child: Child,
    parent: u32,
}

impl Running {
    pub fn start(command: &str, input: Stdio, output: Stdio) -> io::Result<Running> {
        let child = shell(command).stdin(input).stdout(output).spawn()?;
        Ok(Running { child, parent: std::process::id() })
    }

    /// Whether this is the process that started it, and not a fork of that.
    pub fn is_ours(&self) -> bool {
        self.parent == std::process::id()
    }

    /// Fails if the command does.
    pub fn wait(&mut self, url: &Arc<str>, interrupt: &Interrupt) -> Result<()> {
        let mut pause = Duration::from_micros(50);
        loop {
            match self.child.try_wait().map_err(|error| Error::read(url, &error))? {
                Some(status) if status.success() => return Ok(()),
                Some(status) => {
                    let cause = format!("the command failed ({status}); see its error output");
                    return Err(Error::cannot_read(url, cause));
                }
                None => interrupt.check()?,
            }
            std::thread::sleep(pause);
            pause = Interrupt::PERIOD.min(pause * 2);
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if self.is_ours() && matches!(self.child.try_wait(), Ok(None)) {
            kill_pipeline(&mut self.child);
            let _ = self.child.wait();
        }
    }
}

/// The command gets a process group, so that a whole pipeline can be ended.
#[cfg(unix)]
fn shell(command: &str) -> Command {
    use std::os::unix::process::CommandExt;
    let mut shell = Command::new("/bin/sh");
    shell.arg("-c").arg(command).process_group(0);
    shell
}

#[cfg(unix)]
fn kill_pipeline(shell: &mut Child) {
    use rustix::process::{Pid, Signal, kill_process_group};
    let _ = kill_process_group(Pid::from_child(shell), Signal::KILL);
}

/// With `/S`, cmd takes off just the outer quotes.
#[cfg(windows)]
fn shell(command: &str) -> Command {
    use std::os::windows::process::CommandExt;
    let mut shell = Command::new("cmd");
    shell.raw_arg(format!("/S /C \"{command}\""));
    shell
}

/// An upload that outlived its shell would take the end of its input for the end of the shard.
#[cfg(windows)]
fn kill_pipeline(shell: &mut Child) {
    let _ = Command::new("taskkill").args(["/T", "/F", "/PID", &shell.id().to_string()]).output();
    let _ = shell.kill();
}
