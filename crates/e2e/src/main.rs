//! `cargo xtask e2e`: Weir's image on a real kubelet, from its install to its removal.

mod cluster;
mod life;
mod node;
mod takeover;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use self::cluster::Cluster;

/// Installs Weir's image on a real kubelet. It needs root, containerd, runc and the CNI plugins.
#[derive(Parser)]
#[command(name = "cargo xtask e2e")]
struct Settings {
    /// The weir to put in the image [default: a new static build]
    #[arg(long, value_name = "PATH")]
    weir: PathBuf,
    /// Take a cluster over from Flux and hand it back, in place of the other stories. The directory
    /// has Flux's source, kustomize and helm controllers, and their gotk-components.yaml
    #[arg(long, value_name = "DIR")]
    flux_bin: Option<PathBuf>,
    /// This is the second run of the program, inside the namespaces
    #[arg(long, hide = true)]
    confined: bool,
}

#[tokio::main]
async fn main() -> Result<ExitCode> {
    let settings = Settings::parse();
    if !settings.confined {
        node::prepare()?;
        let status = node::confine(std::env::args().skip(1).chain(["--confined".into()]))?;
        return Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE });
    }
    let mut cluster = Cluster::start(&settings.weir).await?;
    let told = match &settings.flux_bin {
        Some(flux) => takeover::run(&cluster, flux).await,
        None => {
            async {
                life::by_command(&cluster).await?;
                life::by_chart(&cluster).await
            }
            .await
        }
    };
    told.inspect_err(|_| eprintln!("{}", cluster.describe())).map(|()| ExitCode::SUCCESS)
}
