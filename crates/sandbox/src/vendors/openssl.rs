//! The real openssl, in a folder of its own.

use std::path::PathBuf;
use std::process::Command;

use super::output;
use crate::{During, Error, Scratch, suite};

pub struct Openssl {
    program: PathBuf,
    pub folder: Scratch,
}

impl Openssl {
    /// `configuration` takes the place of `openssl.cnf`.
    pub fn new(configuration: &str) -> Result<Self, Error> {
        let folder = Scratch::new()?;
        folder.write("openssl.cnf", configuration)?;
        Ok(Self { program: suite()?.join("openssl"), folder })
    }

    /// What it prints. The arguments are parted by spaces.
    pub fn run(&self, arguments: &str) -> Result<Vec<u8>, Error> {
        let mut command = Command::new(&self.program);
        command.current_dir(self.folder.path()).env("OPENSSL_CONF", "openssl.cnf");
        output(command.args(arguments.split_whitespace()))
    }

    pub fn read(&self, name: &str) -> Result<Vec<u8>, Error> {
        std::fs::read(self.folder.path().join(name)).during(format!("read {name}"))
    }

    /// A PKCS #12 file that holds this key, in PEM, and a certificate for it.
    pub fn pkcs12(&self, key: &str, options: &str) -> Result<Vec<u8>, Error> {
        self.folder.write("client.key", key)?;
        self.run("req -x509 -key client.key -subj /CN=client -out client.crt")?;
        self.run(&format!("pkcs12 -export -inkey client.key -in client.crt {options}"))
    }
}
