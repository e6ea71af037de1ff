//! One module for each subcommand.

pub mod approve;
pub mod crds;
pub mod kustomize;
pub mod migrate;
pub mod run;
pub mod sandbox;
pub mod template;
