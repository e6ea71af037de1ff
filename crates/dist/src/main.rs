//! `cargo xtask dist`: packs a built `weir` into a folder.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use weir_dist::image::Image;
use weir_dist::{Entry, VERSION, architecture, chart, gzip, sha256, tar};

fn main() -> Result<()> {
    let arguments: Vec<PathBuf> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    let [weir, folder] = &arguments[..] else { bail!("usage: weir-dist PROGRAM FOLDER") };
    let program = fs::read(weir).with_context(|| format!("cannot read {}", weir.display()))?;
    fs::create_dir_all(folder)?;

    let system = std::env::consts::OS;
    let archive = tar(&[
        Entry { path: "weir", mode: 0o755, content: &program },
        Entry::text("LICENSE", include_str!("../../../LICENSE")),
    ])?;
    let files = [
        (format!("weir-{VERSION}-{system}-{}.tar.gz", architecture()), gzip(&archive)?),
        (format!("weir-{VERSION}.tgz"), chart::archive()?),
    ];
    let mut sums = String::new();
    for (name, bytes) in files {
        fs::write(folder.join(&name), &bytes)?;
        sums += &format!("{}  {name}\n", sha256(&bytes));
        println!("{}", folder.join(name).display());
    }
    fs::write(folder.join("SHA256SUMS"), sums)?;
    if system == "linux" {
        let layout = folder.join("image");
        let digest =
            Image { name: "weir", program: &program, tag: &format!("v{VERSION}"), libraries: &[] }
                .write(&layout)?;
        println!("{} ({digest})", layout.display());
    }
    Ok(())
}
