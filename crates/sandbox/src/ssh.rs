//! OpenSSH's server on loopback, which lets one new key in as the user who runs it.

use std::process::Command;

use crate::vendors::output;
use crate::{During, Error, Process, Scratch, free_port, suite};

/// As root, sshd insists on an account and a directory of its own. They exist only in this
/// private view of the file system.
const AS_ROOT: &str =
    r#"mount --bind passwd /etc/passwd; mount -t tmpfs none /var; mkdir /var/empty; exec "$@""#;
const ACCOUNTS: &str =
    "root:x:0:0::/:/bin/sh\ntester:*:0:0::/:/bin/sh\nsshd:*:74:74::/:/bin/false\n";

pub struct SshServer {
    /// To go before an absolute path.
    pub url: String,
    pub identity: String,
    pub known_hosts: String,
    _process: Process,
    scratch: Scratch,
}

impl SshServer {
    /// Lets this key in, in place of [`Self::identity`].
    pub fn authorize(&self, public_key: &str) -> Result<(), Error> {
        self.scratch.write("user.pub", public_key).map(drop)
    }

    /// `algorithm` is ssh-keygen's name for the type of both keys.
    pub fn start(algorithm: &str) -> Result<Self, Error> {
        let (scratch, port, programs) = (Scratch::new()?, free_port()?, suite()?);
        let file = |name: &str| scratch.path().join(name);
        for key in ["host", "user"] {
            output(
                Command::new(programs.join("ssh-keygen"))
                    .args(["-q", "-N", "", "-t", algorithm, "-f"])
                    .arg(file(key)),
            )?;
        }
        let id = |flag| {
            output(Command::new("id").arg(flag))
                .map(|text| String::from_utf8_lossy(&text).trim().to_owned())
        };
        let (user, mut command) = if id("-u")? == "0" {
            scratch.write("passwd", ACCOUNTS)?;
            let mut command = Command::new("unshare");
            command.args(["--mount", "sh", "-ec", AS_ROOT, "sh"]).arg(programs.join("sshd"));
            ("tester".to_owned(), command)
        } else {
            (id("-un")?, Command::new(programs.join("sshd")))
        };
        let address = format!("127.0.0.1:{port}");
        command.args(["-D", "-e", "-f", "/dev/null", "-h"]).arg(file("host"));
        let settings = [
            format!("ListenAddress={address}"),
            format!("AuthorizedKeysFile={}", file("user.pub").display()),
        ];
        let fixed = [
            "StrictModes=no",
            "PidFile=none",
            "PerSourcePenalties=no",
            "PasswordAuthentication=no",
            "AcceptEnv=GIT_PROTOCOL",
        ];
        command.args(
            settings.iter().map(String::as_str).chain(fixed).flat_map(|setting| ["-o", setting]),
        );
        let mut process = scratch.spawn("sshd", &command)?;
        process.wait_for_port(&address)?;
        let read = |name| std::fs::read_to_string(file(name)).during("read an SSH key");
        let (identity, known_hosts) =
            (read("user")?, format!("[127.0.0.1]:{port} {}", read("host.pub")?));
        Ok(Self {
            url: format!("ssh://{user}@{address}"),
            identity,
            known_hosts,
            _process: process,
            scratch,
        })
    }
}
