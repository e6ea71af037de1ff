//! One module for each subcommand.

pub mod adopt;
pub mod approve;
pub mod crds;
pub mod install;
pub mod kustomize;
pub mod migrate;
mod place;
pub mod run;
pub mod sandbox;
pub mod template;
pub mod uninstall;
